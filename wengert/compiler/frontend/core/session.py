"""What the whole frontend shares while it stages one function."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from enum import Flag, auto
from functools import partial
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

from wengert.compiler.frontend.core.journal import Journal, Variable
from wengert.compiler.frontend.core.recursion import Recursion
from wengert.compiler.frontend.core.source import Definition
from wengert.compiler.replay import Write, raise_writes
from wengert.dialects import builder
from wengert.dialects.builder import constant
from wengert.dialects.control import branch
from wengert.dialects.effects import check, host_call
from wengert.dialects.ir import Body, Size, Value
from wengert.dialects.locations import location_of
from wengert.dialects.parameters import Host
from wengert.dialects.types import BOOL
from wengert.errors import CompileError, Site

if TYPE_CHECKING:
    from wengert.compiler.frontend.control.unwinding import HandlerContext
    from wengert.compiler.frontend.core.choices import Choice
    from wengert.compiler.frontend.core.groups import Partitions
    from wengert.compiler.frontend.core.inputs import Inputs
    from wengert.compiler.frontend.core.world import World
    from wengert.compiler.frontend.interpreter.outlining import Helper
    from wengert.compiler.frontend.interpreter.try_except import Caught

T = TypeVar("T")

MOST_STEPS = 2**17
"""How many calls and unrolled iterations one function may come to."""

PendingWrites = list[tuple[Write, Sequence[Value]]]


class LimitError(CompileError):
    """The program is too large."""

    is_final = True
    """Unless it is of a loop that may end sooner if more is known at compile time. No other try would do better."""


class RetryMode(Flag):
    """Other ways to stage, each for a program that is refused without it."""

    NONE = 0
    UNROLL = auto()
    """Unroll every short loop: what follows may need at compile time what a loop makes a run-time value."""
    MERGE_ALIASES = auto()
    """Make an array or a container that is found twice one input, so that a write shows under both names."""
    PIN_CONDITIONS = auto()
    """Decide now the conditions that depend only on ints from outside, which may bound a recursion."""
    FOLD_IN_SCIPY = auto()
    """Let SciPy compute the special functions of constants, where the library's loops leave them to run time."""
    FOLD_DRAWS = auto()
    """Specialise on the seeds of random generators, and make their draws now."""
    DEFER_REFUSALS = auto()
    """Refuse an arm of a run-time branch in an installed package only if the program takes it."""
    SURVEY = auto()
    """Go on past each unsupported function with a guess at its result, only to find the others."""
    TRACK_BINDINGS = auto()
    """Let the run tell whether each variable is bound, as one that a loop assigns is only if the loop runs."""


class Session:
    inputs: "Inputs"
    world: "World"
    partitions: "Partitions | None"
    writes_so_far: Callable[[], "PendingWrites"]
    call: Callable[..., Any]
    """Calls anything that the program can call, with staged arguments."""
    joined: Callable[["Choice"], object]
    """The join of the options of a choice, such as arrays, that cannot stay one."""

    def __init__(self, retry_modes: RetryMode, large_loops: Collection[Hashable] = ()) -> None:
        self.retry_modes = retry_modes
        self.large_loops = large_loops
        """The short loops whose bodies an earlier try found to be large."""
        self.peeled: Counter[Hashable] = Counter()
        """The ops of each first iteration that was staged apart, only to learn that its loop should stay one."""
        self.kept_short_loop = False
        """Whether a loop that could have been unrolled was not."""
        self.to_guess: Collection[Hashable] = ()
        """The conditions whose two sides an earlier try could not join."""
        self.false_guesses: Collection[Hashable] = ()
        """Those that earlier calls have found to be false."""
        self.conditions: dict[Value, Hashable] = {}
        """Where each run-time condition of an installed package was tested."""
        self.holding: tuple[Value, ...] = ()
        """The conditions of the branches whose first arms are around here."""
        self.could_defer = False
        """Whether a refusal has come from a run-time branch in an installed package."""
        self.unsupported: dict[str, CompileError] = {}
        """The refusals of unsupported functions, by their causes."""
        self.guess: object = None
        """What a survey has last given in place of a result."""
        self.dependency: object = None
        """The outermost function of NumPy's or SciPy's around here that is being compiled from its source."""
        self.left_constant_call = False
        """Whether a call that SciPy could have folded was left to run time."""
        self.has_draws = False
        self.journal = Journal()
        self.sites: tuple[Site, ...] = ()
        """The user's calls that led here, and then the place in the innermost."""
        self.in_library = False
        """Whether the code that is being staged is the library's, and not the user's."""
        self.seterr: dict[str, bool] | None = None
        """Whether each floating-point error raises where the function is called, once that has mattered."""
        self.errstate: Variable | None = None
        """Inside an `np.errstate`, the modes that it has set, as pairs."""
        self.warning_filters: Variable | None = None
        """Inside a `catch_warnings`, the calls that have added filters."""
        self.labels: dict[Hashable, tuple[int, object]] = {}
        """The constants that a run-time branch or loop may choose, with their numbers."""
        self.members: dict[int, tuple[object, int, Size]] = {}
        """By `id`, the objects that are in a family of such options: each, its option, and its number."""
        self.checks_indices = True
        """Unless the library has vouched for them."""
        self.depth = 0
        self.steps = 0
        self.unrolled = 1
        """The product of the trip counts of the unrolled loops around here."""
        self.in_deep_nest = False
        """Whether the innermost run-time loop around here is a short one that has been kept for its nest's depth."""
        self.item_counts: dict[int, tuple[object, int]] = {}
        """By `id`, the iterators whose number of items is known."""
        self.recursions: defaultdict[Definition, Recursion] = defaultdict(Recursion)
        self.can_unroll = False
        """Whether a run-time loop around here could be unrolled instead."""
        self.derivatives = 0
        """How many differentiating transforms are around here."""
        self.undifferentiated: Collection[Body] = ()
        """The regions around the outermost of them. Their arguments are constants to every derivative."""
        self.vectorized = 0
        """How many functions of a whole batch, whose samples must be told apart, are around here."""
        self.device: str | None = None
        """The one that a `jit` has asked for."""
        self.gives_device_arrays = False
        """Whether it must, whatever its arguments are."""
        self.has_writes = False
        self.writes_before_transform: PendingWrites | None = None
        """Inside a transform, whose own writes reach the caller only when it ends: those that were made before it."""
        self.is_replay = False
        """Whether this is a second run of a call that has raised, only to find its writes: see `compiler.replay`."""
        self.may_be_real = False
        """Whether some complex result, such as that of `eig`, is real in NumPy when its values are."""
        self.gives_views = False
        self.trusts_layout = False
        """Whether something was taken for a view because an array is contiguous."""
        self.instances: dict[int, object] = {}
        """The objects of the user's classes that the program has made, by `id`."""
        self.definitions: dict[int, tuple[CodeType, Definition]] = {}
        """By the `id` of each code object that has been called."""
        self.helpers: dict[FunctionType, Helper] = {}
        self.handler_context: HandlerContext | None = None
        """The innermost `try` whose body this is in."""
        self.is_raising = False
        """Whether this is inside the expression of a `raise`."""
        self.handled: Sequence[Caught] = ()
        """What a bare `raise` may raise."""

    def take_step(self, to_come: float = 0) -> None:
        self.steps += 1
        if max(self.steps, to_come) > MOST_STEPS:
            raise LimitError(
                f"this unrolls to more than {MOST_STEPS:,} iterations and calls",
                "loop over arrays or ranges, which need not be unrolled, and write deep recursion as a loop",
            )

    def catches(self, error: type[BaseException]) -> bool:
        return self.handler_context is not None and issubclass(error, self.handler_context.classes)

    def pending_writes(self) -> PendingWrites:
        """What must be done to the caller's arrays and objects if the call ends here."""
        return self.writes_so_far() if self.writes_before_transform is None else self.writes_before_transform

    def made(self, thing: T) -> T:
        """Note a container or an object that the program has just made."""
        if not isinstance(thing, tuple | list | dict):
            self.instances[id(thing)] = thing
        return thing if isinstance(thing, tuple) else self.journal.created(thing)

    def move_to(self, sites: tuple[Site, ...]) -> None:
        if sites is not self.sites:  # as it is throughout a call of the library
            self.sites = sites
            builder.current().location = location_of(sites)


active: ContextVar[Session] = ContextVar("session")
session = active.get


def call(function: object, /, *args: object, **kwargs: object) -> Any:
    return session().call(function, *args, **kwargs)


def kind_of(thing: object) -> str:
    """For a message: the name of the class that Python's value has."""
    with suppress(CompileError):
        if isinstance(cls := call(type, thing), type):
            return cls.__name__
    return "value that depends on a run-time branch or loop"


def counted(items: Iterable[T], count: int = 0) -> Iterator[T]:
    """Items to go through at compile time. If `count` of them would be far too many steps, that is found early."""
    state, cheapest = session(), MOST_STEPS
    for number, item in enumerate(items):
        state.take_step(to_come=(count - number) * cheapest // 4 if number > 1 else 0)
        before = state.steps
        yield item
        cheapest = min(cheapest, state.steps - before)


@contextmanager
def changed(**settings: object) -> Iterator[None]:
    """Other values for some attributes of the session."""
    state = vars(session())
    before = {name: state[name] for name in settings}
    state.update(settings)
    try:
        yield
    finally:
        state.update(before)


def under_derivative() -> AbstractContextManager[None]:
    """For staging the function of a differentiating transform, before its region is opened."""
    state = session()
    around = state.undifferentiated if state.derivatives else [scope.body for scope in builder.current().scopes]
    return changed(derivatives=state.derivatives + 1, undifferentiated=around)


class Settings:
    """A context manager that only changes some attributes of the session, to the `values()` at its entry."""

    def __init__(self, values: Callable[[], dict[str, object]], target: object = None) -> None:
        self.values = values
        self.target = target
        """What `as` binds."""

    def __call__(self, function: object) -> object:
        return partial(self.around, function)

    def around(self, function: object, /, *args: object, **kwargs: object) -> object:
        with changed(**self.values()):
            return call(function, *args, **kwargs)


def ensure(condition: Value | bool, error: type[Exception], message: str, *details: Size) -> None:
    """Raise `error` unless `condition` holds: now if that is known, and otherwise when the program runs.

    `details` fill the `{}`s of `message`.
    """
    holds = condition.constant if isinstance(condition, Value) else condition
    if isinstance(condition, Value) and holds is None and session().inputs.symbols.ensures(condition):
        return
    values = [detail for detail in details if isinstance(detail, Value) and detail.constant is None]
    template = message.format(
        *("{}" if detail in values else getattr(detail, "constant", detail) for detail in details)
    )
    if holds is None or (not holds and values):
        flag = _as_value(condition)
        if (handler_context := session().handler_context) is not None and session().catches(error):
            handler_context.ensure(flag, error, template, values)
        else:
            fail_unless(flag, _failure(error, template), values)
    elif not holds:
        raise error(template)


def within_limits(condition: Value | bool, error: type[Exception], message: str, *details: Value) -> None:
    """As `ensure`, where Python would have gone on. So no `except` may take this for an error of the program's."""
    if session().handler_context is None:
        ensure(condition, error, message, *details)
    else:
        fail_unless(_as_value(condition), _failure(error, message), details)


def fail_unless(condition: Value, error: Host, details: Sequence[Value]) -> None:
    if session().inputs.symbols.ensures(condition):
        return
    if not condition.constant:
        keep_writes_unless(condition)
    check(condition, error, details)


def keep_writes_unless(condition: Value) -> None:
    """The call ends here unless `condition` holds. Its changes to the caller's data must not be lost."""
    state = session()
    if not (writes := state.pending_writes()):
        return
    state.inputs.signature.needs_replay = True

    def hand_over() -> Sequence[Value]:
        counts = [(write, len(values)) for write, values in writes]
        host_call(Host("writes", partial(raise_writes, counts)), [value for _, values in writes for value in values])
        return []

    if state.is_replay:
        branch(~condition, hand_over, list, rare=True)


def _as_value(condition: Value | bool) -> Value:
    return condition if isinstance(condition, Value) else constant(condition, BOOL)


def _failure(error: type[Exception], template: str) -> Host:
    return Host(f"{error.__name__}: {template}", lambda *found: error(template.format(*found)))


def shape_text(lengths: Sequence[Size | None]) -> str:
    """A shape for a message, as a template if its lengths are not ints."""
    return "(" + ", ".join("{}" for _ in lengths) + ("," if len(lengths) == 1 else "") + ")"
