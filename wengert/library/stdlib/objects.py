"""An object's `__dict__`, and iterators that are objects."""

from collections.abc import Iterator, MutableMapping

from wengert.library.registry import implements
from wengert.library.support.objects import delete_own, own_attribute, own_names, store_own

_ABSENT = object()


class Attributes(MutableMapping[str, object]):
    """The `__dict__` of an instance. What is stored in it is stored in the instance."""

    stands_for = dict

    def __init__(self, instance: object) -> None:
        self._instance = instance

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and own_attribute(self._instance, name, _ABSENT) is not _ABSENT

    def __getitem__(self, name: str) -> object:
        if name not in self:
            raise KeyError(name)
        return own_attribute(self._instance, name, None)

    def __setitem__(self, name: str, value: object) -> None:
        store_own(self._instance, name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delete_own(self._instance, name)

    def __iter__(self) -> Iterator[str]:
        return iter(own_names(self._instance))

    def __len__(self) -> int:
        return len(own_names(self._instance))

    def copy(self) -> dict[str, object]:
        return {name: self[name] for name in self}

    __copy__ = copy


@implements(vars)
def vars_(instance: object, /) -> object:
    if not hasattr(instance, "__dict__"):
        raise TypeError("vars() argument must have __dict__ attribute")
    return instance.__dict__


def until_stopped(iterator: Iterator[object]) -> Iterator[object]:
    """The items of an object that has `__next__`."""
    while True:
        try:
            item = type(iterator).__next__(iterator)
        except StopIteration:
            return
        yield item


def next_or(iterator: Iterator[object], default: object) -> object:
    try:
        return next(iterator)
    except StopIteration:
        return default
