"""Floating-point errors, where `np.seterr` or `np.errstate` says that they raise.

Compiled code does not read the processor's flags. It finds an error from the operands and the result of each NumPy
call that the user makes. It never warns, so by default nothing here emits anything.
"""

import contextvars
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from types import FunctionType
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.core.journal import Variable
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.scopes import Outside, usable
from wengert.compiler.frontend.core.session import Settings, ensure, session
from wengert.compiler.frontend.core.values import Numeric, Staged, is_numeric, value_of
from wengert.compiler.frontend.core.warning_filters import is_error
from wengert.compiler.frontend.core.world import Place, Tracked
from wengert.dialects import contraction
from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.ir import Value
from wengert.dialects.shapes import Empty
from wengert.dialects.types import BOOL
from wengert.errors import CompileError

Modes = dict[str, object]
"""What NumPy does at each kind of error."""

_MESSAGES = {"divide": "divide by zero", "over": "overflow", "under": "underflow", "invalid": "invalid value"}
_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
_LOGARITHMIC = (np.log, np.log2, np.log10, np.log1p, np.arctanh)
"""They are infinite only at their poles."""
_VANISHING = (np.multiply, np.divide, np.reciprocal, np.square, np.power, np.float_power, np.exp, np.exp2)
"""They can underflow."""


def _where_numpy_keeps_them() -> tuple[contextvars.ContextVar[object], object]:
    """The variable that holds NumPy's settings, and its default."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    (variable,) = context
    return variable, contextvars.Context().run(variable.get)


SETTINGS, DEFAULT_SETTINGS = _where_numpy_keeps_them()
_CURRENT = sig.Build(SETTINGS.get, ())


def _raising(modes: Mapping[str, object]) -> dict[str, bool]:
    if {"call", "log"} & set(modes.values()):
        raise CompileError(
            "NumPy is set to call a handler on floating-point errors, which compiled code cannot do",
            "use the mode 'raise', 'warn' or 'ignore', in an np.errstate around the call",
        )
    return {kind: mode == "raise" for kind, mode in modes.items()}


def _modes_of(keywords: Mapping[str, Any]) -> Modes:
    """Those that `np.seterr(**keywords)` decides on."""
    given = {kind: mode for kind, mode in keywords.items() if mode is not None}
    with np.errstate(**given):
        return {kind: mode for kind, mode in np.geterr().items() if kind in given or "all" in given}


def _held_by(variable: Variable | None) -> Modes:
    pairs: Any = () if variable is None else usable(variable.get(), "NumPy's setting for floating-point errors")
    if any(isinstance(mode, Staged) for _, mode in pairs):
        raise CompileError(
            "which floating-point errors raise here depends on a run-time branch or loop",
            "restore the setting on every path, or use `with np.errstate(...)`",
        )
    return dict(pairs)


def _outside() -> Place:
    """The modes of the caller, which `np.seterr` changes unless it is inside an `np.errstate`."""

    def load() -> object:
        modes = np.geterr()
        shortcut = sig.Same(_CURRENT, sig.Object(SETTINGS.get()))
        session().inputs.guard(sig.Holds(lambda: np.geterr() == modes, (), (shortcut,)))
        return tuple(modes.items())

    return session().world.new_place(np.seterr, "", load, None, Tracked(sig.Object(np.seterr), _set_modes))


def _set_modes(setter: Callable[..., object], pairs: Iterable[tuple[str, object]]) -> None:
    setter(**dict(pairs))


@intrinsic(np.geterr)
def _geterr() -> Modes:
    return session().journal.created(_held_by(_outside()) | _held_by(session().errstate))


@intrinsic(np.seterr)
def _seterr(all: object = None, **modes: object) -> Modes:
    before, variable = _geterr(), session().errstate or _outside()
    after = before | _modes_of({"all": all, **modes})
    pairs: object = tuple(after.items())
    if isinstance(variable, Place) and pairs == variable.first:
        pairs = variable.first  # which leaves nothing to do when the call ends
    session().journal.assign(variable, pairs)
    return before


@intrinsic(np.errstate)
def _errstate(**keywords: object) -> Settings:
    modes = _modes_of(keywords)

    def values() -> dict[str, object]:
        return {"errstate": Variable(session().journal.now, tuple((_held_by(session().errstate) | modes).items()))}

    return Settings(values)


@intrinsic(np.errstate()(abs).__code__)
def _decorated(wrapper: FunctionType, /, *args: object, **kwargs: object) -> object:
    """A function that has an `np.errstate` as its decorator."""
    outside = Outside(wrapper)
    cells = dict(zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True))
    modes = {kind: getattr(cells["self"].cell_contents, f"_{kind}") for kind in ("all", *_MESSAGES)}
    return _errstate(**modes).around(outside.lookup("func"), *args, **kwargs)


def _are_still(raising: Mapping[str, bool]) -> bool:
    modes: Mapping[str, object] = np.geterr()
    return all(
        modes[kind] in (("raise",) if raises else ("ignore", "warn", "print")) for kind, raises in raising.items()
    )


def _trapped() -> dict[str, type[Exception]]:
    """What each error raises here. The library's own arithmetic is left alone, as that inside NumPy's C code is."""
    state = session()
    if state.in_library:
        return {}
    if state.seterr is None:
        state.seterr = _raising(np.geterr())
        known = {SETTINGS.get()} if any(state.seterr.values()) else {SETTINGS.get(), DEFAULT_SETTINGS}
        shortcuts = tuple(sig.Same(_CURRENT, sig.Object(settings)) for settings in known)
        state.inputs.guard(sig.Holds(partial(_are_still, state.seterr), (), shortcuts))
    if not (state.world or state.errstate or state.warning_filters or any(state.seterr.values())):
        return {}
    modes = _held_by(state.world.place(np.seterr, "")) | _held_by(state.errstate)
    warned = [kind for kind, mode in _geterr().items() if mode == "warn"] if is_error(RuntimeWarning) else []
    raised = [kind for kind, raises in (state.seterr | _raising(modes)).items() if raises]
    return {**dict.fromkeys(warned, RuntimeWarning), **dict.fromkeys(raised, FloatingPointError)}


@contextmanager
def errstate(applies: bool = True) -> Iterator[None]:
    """For NumPy to compute under, at compile time."""
    trapped = _trapped() if applies else {}

    def fail(what: str, _: int) -> None:
        kind = next(kind for kind, text in _MESSAGES.items() if text == what)
        raise trapped[kind](f"{what} encountered")

    modes: dict[str, Any] = {kind: "raise" if cls is FloatingPointError else "call" for kind, cls in trapped.items()}
    with np.errstate(all="ignore", call=fail, **modes):
        yield


def checking(ufunc: np.ufunc, rule: Callable[..., Value]) -> Callable[..., Value]:
    """The rule of a ufunc, and then the checks that are due. SciPy's ufuncs have settings of their own."""
    if getattr(np, ufunc.__name__, None) is not ufunc or not (kinds := _trapped()):
        return rule

    def checked(*operands: Value) -> Value:
        result = rule(*operands)
        _raise_where(_elementwise_errors(ufunc, operands, result), kinds, ufunc.__name__)
        return result

    return checked


def _elementwise_errors(ufunc: np.ufunc, operands: tuple[Value, ...], result: Value) -> dict[str, Value]:
    if result.dtype.kind not in "fc":
        return {"divide": p.equal(operands[1], 0)} if ufunc in _DIVISIONS else {}
    finite = _all(map(_is_finite, operands))
    infinite = ~_is_finite(result) & ~p.is_nan(result) & finite
    at_pole = _all([]) if ufunc in _LOGARITHMIC else ~_all(p.not_equal(x, 0) for x in operands)
    errors = {
        "divide": infinite & at_pole,
        "over": infinite & ~at_pole,
        "invalid": p.is_nan(result) & _all(~p.is_nan(x) for x in operands),
    }
    if ufunc in _VANISHING:
        errors["under"] = (abs(result) < float(np.finfo(result.dtype).smallest_normal)) & finite & ~at_pole
    return errors


def check_function(function: Callable[..., object], operands: object, result: object) -> None:
    """Any other function of NumPy's is judged as a whole. Those of `np.linalg` have settings of their own."""
    is_method = getattr(function, "__objclass__", None) is np.ndarray
    is_numpys = is_method or getattr(function, "__module__", None) == "numpy"
    if not is_numpys or isinstance(function, np.ufunc) or not (kinds := _trapped()):
        return
    given = [x for x in trees.flatten(operands)[0] if is_numeric(x) and not isinstance(x, int)]
    if not (inexact := [value for value in map(value_of, given) if value.dtype.kind in "fc"]):
        return
    clean, finite = _all(_every(~p.is_nan(x)) for x in inexact), _all(_every(_is_finite(x)) for x in inexact)
    for y in (leaf.value for leaf in trees.flatten(result)[0] if isinstance(leaf, Numeric)):
        if y.dtype.kind in "fc" and not isinstance(y.producer, Empty):
            errors = {"over": ~_is_finite(y) & ~p.is_nan(y) & finite, "invalid": p.is_nan(y) & clean}
            _raise_where(errors, kinds, function.__name__)
        elif y.dtype.kind in "iu" and function.__name__ == "astype":
            _raise_where({"invalid": ~finite}, kinds, "cast")


def _raise_where(errors: Mapping[str, Value], kinds: Mapping[str, type[Exception]], name: str) -> None:
    for kind in kinds:
        if kind in errors:
            ensure(_every(~errors[kind]), kinds[kind], f"{_MESSAGES[kind]} encountered in {name}")


def _is_finite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return _is_finite(p.real(x)) & _is_finite(p.imag(x))
    return abs(x) < math.inf if x.dtype.kind == "f" else _all([])


def _all(flags: Iterable[Value]) -> Value:
    return reduce(p.bitwise_and, flags, constant(True, BOOL))


def _every(flags: Value) -> Value:
    return contraction.reduce(flags, combiner="bitwise_and")
