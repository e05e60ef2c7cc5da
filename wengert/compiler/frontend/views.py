"""The recipe for a result that is a view: NumPy makes it, of the array that it looks into, when the call returns."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.frontend.core.values import ComplexPart, Permutation, Reshaping, Step, Window
from wengert.dialects.ir import Size


def view_of(base: sig.Recipe, steps: Sequence[Step], number: Callable[[Size], sig.Recipe]) -> sig.Recipe:
    """`number` gives the recipe for a length or a position."""

    def part(of: sig.Recipe, key: Sequence[sig.Recipe]) -> sig.Recipe:
        return sig.Build(operator.getitem, (of, sig.Build(None, (*key, sig.Object(...)))))

    for step in steps:
        match step:
            case Window(spans):
                starts = [
                    sig.Build(slice, (number(start), sig.Object(None), sig.Object(stride))) if stride else number(start)
                    for start, stride, _ in spans
                ]
                base = part(part(base, starts), [sig.Build(slice, (number(s.length),)) for s in spans if s.step])
            case Permutation(order):
                base = sig.Build(np.transpose, (base, sig.Object(order)))
            case Reshaping(lengths):
                base = sig.Build(np.reshape, (base, sig.Build(None, tuple(map(number, lengths)))))
            case ComplexPart(is_imaginary):
                base = sig.Build(np.imag if is_imaginary else np.real, (base,))
    return base
