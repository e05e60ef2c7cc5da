"""What a gradient or a Jacobian means where there are complex numbers.

Where one side is real, an entry holds the derivatives of or by both parts, as `d/dx + i d/dy`. Between complex numbers
there are four, and one number holds them only if the function is holomorphic. Then it is `f'(z)`.
"""

from collections.abc import Callable, Sequence

from wengert.dialects.ir import Value
from wengert.dialects.primitives import conjugate, from_parts, imag, real
from wengert.dialects.shapes import zeros_like

Apply = Callable[[Sequence[Value]], Sequence[Value]]


def has_complex(values: Sequence[Value]) -> bool:
    return any(value.dtype.kind == "c" for value in values)


def require_one_number(inputs: Sequence[Value], outputs: Sequence[Value], holomorphic: bool) -> None:
    """Each derivative of an output by an input must fit one number."""
    if holomorphic:
        for values, side in ((inputs, "arguments"), (outputs, "results")):
            if real_ones := [value for value in values if value.dtype.kind != "c"]:
                raise TypeError(f"holomorphic=True needs complex {side}, but one is {real_ones[0].dtype}")
    elif has_complex(inputs) and has_complex(outputs):
        raise TypeError(
            "the derivative of a complex value by a complex argument is one number only if the function is "
            "holomorphic: pass holomorphic=True if it is, and otherwise differentiate by the real and imaginary "
            "parts, or use jvp, vjp or hvp"
        )


def along_both_parts(apply: Apply) -> Apply:
    """A linear map with real results, applied to real seeds and to `i` times those that have a complex dtype."""

    def turned(seed: Value) -> Value:
        return from_parts(imag(seed), real(seed)) if seed.dtype.kind == "c" else zeros_like(seed)

    return lambda seeds: list(map(from_parts, apply(seeds), apply(list(map(turned, seeds)))))


def conjugated(pull: Apply) -> Apply:
    """The transpose of a holomorphic function's derivative multiplies by the conjugate of `f'(z)`."""
    return lambda seeds: list(map(conjugate, pull(seeds)))
