"""What a function with no source has in place of a value of the evaluator's. Every operation goes to its tracer."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from wengert.compiler.frontend.core.session import call
from wengert.compiler.frontend.core.values import Array
from wengert.compiler.frontend.datamodel import containers, objects
from wengert.compiler.frontend.datamodel.operators import UFUNCS, operate, operate_in_place, truth

if TYPE_CHECKING:
    from wengert.compiler.frontend.interpreter.tracer import Tracer

T = TypeVar("T")

END = object()
"""Follows the last item of a sequence."""


def inside(proxy: "Proxy") -> tuple["Tracer", object]:
    return object.__getattribute__(proxy, "_inside")


def _forwarding(operation: Callable[..., object]) -> Callable[..., Any]:
    return lambda proxy, *others: inside(proxy)[0].perform(operation, proxy, *others)


def _reflected(name: str) -> Callable[..., object]:
    def method(proxy: "Proxy", left: object) -> object:
        tracer, right = inside(proxy)
        frame = tracer.frame()
        # Python asks the right operand first, even for `items += more`, which must change the list itself.
        changes_a_list = isinstance(left, list) and (frame.f_code, frame.f_lasti) in tracer.augmenting
        if changes_a_list and not isinstance(right, Array):
            return NotImplemented
        return tracer.perform(partial(operate, name), left, proxy)

    return method


def _answering(operation: Callable[[object], object], what: str, convert: Callable[..., T]) -> Callable[..., T]:
    def method(proxy: "Proxy", *rest: object) -> T:
        tracer = inside(proxy)[0]
        return convert(tracer.needed(tracer.evaluated(tracer.perform(operation, proxy)), what), *rest)

    return method


class Proxy:
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    def __init__(self, tracer: "Tracer", thing: object) -> None:
        object.__setattr__(self, "_inside", (tracer, thing))

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        operands = self, args, tuple(kwargs.items())
        return inside(self)[0].perform(lambda f, given, named: call(f, *given, **dict(named)), *operands)

    def __iter__(self) -> Iterator[object]:
        tracer = inside(self)[0]
        items = inside(tracer.perform(lambda thing: iter(containers.items_of(thing)), self))[1]
        while (item := tracer.perform(partial(next, items, END))) is not END:
            yield item

    def __contains__(self, item: object) -> bool:
        return bool(inside(self)[0].perform(partial(call, operator.contains), self, item))

    def __hash__(self) -> int:
        tracer, thing = inside(self)
        return hash(tracer.needed(thing, "uses as a key"))

    __getattr__ = _forwarding(objects.get_attribute)
    __setattr__ = _forwarding(objects.set_attribute)
    __getitem__ = _forwarding(containers.get_item)
    __setitem__ = _forwarding(containers.set_item)
    __delitem__ = _forwarding(containers.delete_item)
    __bool__ = _answering(truth, "branches on", bool)
    __index__ = _answering(partial(call, operator.index), "counts with", int)
    __format__ = _answering(lambda thing: thing, "formats", format)
    __str__ = _answering(lambda thing: thing, "formats", str)
    __repr__ = _answering(lambda thing: thing, "formats", repr)


for _name in UFUNCS:
    setattr(Proxy, f"__{_name}__", _forwarding(partial(operate, _name)))
    if hasattr(int, f"__r{_name}__") or _name == "matmul":
        setattr(Proxy, f"__r{_name}__", _reflected(_name))
        setattr(Proxy, f"__i{_name}__", _forwarding(partial(operate_in_place, _name)))
