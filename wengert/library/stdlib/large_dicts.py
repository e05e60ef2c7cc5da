"""A large dict of a package, such as a table of constants or `sys.modules`.

Looking a key up reads and guards that one entry. Any other use reads the whole dict, and goes on with that.
The functions that only raise `NotImplementedError` are intrinsics.
"""

import copy
from collections.abc import Iterator
from typing import Any

from wengert.library.support.stand_ins import StandIn


def entry(table: "LargeDict", key: object, default: object) -> object:
    """As `dict.get`."""
    raise NotImplementedError


def has(table: "LargeDict", key: object) -> bool:
    raise NotImplementedError


def whole(table: "LargeDict") -> Any:
    """The dict itself."""
    raise NotImplementedError


class LargeDict(StandIn):
    def get(self, key: object, default: object = None, /) -> object:
        return entry(self, key, default)

    def __contains__(self, key: object) -> bool:
        return has(self, key)

    def __getitem__(self, key: object) -> object:
        if not has(self, key):
            raise KeyError(key)
        return entry(self, key, None)

    def __setitem__(self, key: object, value: object) -> None:
        whole(self)[key] = value

    def __delitem__(self, key: object) -> None:
        del whole(self)[key]

    def __iter__(self) -> Iterator[object]:
        return iter(whole(self))

    def __len__(self) -> int:
        return len(whole(self))

    def __getattr__(self, name: str) -> object:
        return getattr(whole(self), name)

    def __or__(self, other: object) -> object:
        return whole(self) | other

    def __ror__(self, other: object) -> object:
        return other | whole(self)

    def __copy__(self) -> object:
        return copy.copy(whole(self))

    def __deepcopy__(self, memo: Any) -> object:
        return copy.deepcopy(whole(self), memo)
