"""`Generator` and `default_rng`."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.numpy.random.bit_generators import Stream, stream_of
from wengert.library.numpy.random.distributions import (
    Distributions,
    Drawn,
    Size,
    as_integers,
    not_negative,
    result,
    shape_of,
)
from wengert.library.registry import Folding, implements
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array


@implements(np.random.Generator, folding=Folding.NEVER)
class Generator(Distributions):
    bit_generator: Any = None

    def __init__(self, bit_generator: Any) -> None:
        self.bit_generator = bit_generator

    def _source(self) -> Stream:
        return stream_of(self.bit_generator)

    def _as_real(self) -> tuple[Any, ...]:
        return np.random.Generator, self.bit_generator

    def __copy__(self) -> "Generator":
        return Generator(self.bit_generator)

    def __deepcopy__(self, memo: object) -> "Generator":
        return Generator(self.bit_generator.__deepcopy__())

    def spawn(self, n_children: int) -> list["Generator"]:
        return [Generator(child) for child in self.bit_generator.spawn(n_children)]

    def _standard(self, name: str, size: Size, dtype: Any, out: Array | None, given: Any, **options: Any) -> Drawn:
        dtype = np.dtype(dtype)
        if dtype.name not in ("float32", "float64") or (out is not None and out.dtype != dtype):
            raise TypeError(f"Unsupported dtype {dtype!r} for {name}, or an output array of another")
        if out is not None and out.ndim > 1:
            raise CompileError("an `out` of several axes is filled in the order of its memory", "write `out[...] = `")
        if out is not None and size is not None and shape_of(size) != out.shape:
            raise ValueError("size must match out.shape when used together")
        shape = shape_of(size, *given.values()) if out is None else out.shape
        given = {key: x.astype(dtype) for key, x in given.items()}
        drawn = self._draw(name, shape, given, dtype, dtype=dtype.name, **options)
        if out is None:
            return result(drawn, size)
        out[...] = drawn
        return out

    def random(self, size: Size = None, dtype: Any = np.float64, out: Array | None = None) -> Drawn:
        return self._standard("random", size, dtype, out, {})

    def standard_normal(self, size: Size = None, dtype: Any = np.float64, out: Array | None = None) -> Drawn:
        return self._standard("standard_normal", size, dtype, out, {})

    def standard_exponential(
        self, size: Size = None, dtype: Any = np.float64, method: str = "zig", out: Array | None = None
    ) -> Drawn:
        options = {} if method == "zig" else {"method": method}
        return self._standard("standard_exponential", size, dtype, out, {}, **options)

    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: Any = np.float64, out: Array | None = None
    ) -> Drawn:
        return self._standard("standard_gamma", size, dtype, out, {"shape": not_negative("shape", shape)})

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._uniform(low, high, size, partial(not_negative, "high - low"))

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        return self._multivariate_normal(mean, cov, size, check_valid, tol, method)

    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: int, size: Size = None, method: str = "marginals"
    ) -> Array:
        require_among("method", method, ("marginals", "count"))
        colors = as_integers(colors)
        given = {"colors": colors, "nsample": nsample}
        return self._rows("multivariate_hypergeometric", size, len(colors), int, given, method=method)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Drawn:
        drawn = self._integers(low, high, size, dtype, endpoint)
        return result(drawn, size) if size is not None or dtype in (int, bool) else drawn[()]

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Drawn:
        return self._choice(a, size, replace, p, axis, shuffle=shuffle)

    def permutation(self, x: Any, axis: int = 0) -> Array:
        return self._permutation(x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        self._shuffle(x, axis)

    def permuted(self, x: ArrayLike, *, axis: int | None = None) -> Array:
        x = np.array(x)
        if axis is None:
            return self._permutation(x.ravel(), 0).reshape(x.shape)
        moved = np.moveaxis(x, axis, -1).copy()
        for line in moved.reshape(-1, moved.shape[-1]):
            self._shuffle(line, 0)
        return np.moveaxis(moved, -1, axis).copy()


@implements(np.random.default_rng, folding=Folding.NEVER)
def default_rng(seed: Any = None) -> Any:
    if isinstance(seed, np.random.Generator):
        return seed
    return Generator(seed if isinstance(seed, np.random.BitGenerator) else np.random.PCG64(seed))
