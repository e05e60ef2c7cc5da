"""Staging a branch or a loop around Python code: run it speculatively, see what it changes, and carry that across."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial, reduce, wraps
from typing import Any, TypeVar, cast

from wengert.compiler.frontend.control.drafts import Draft
from wengert.compiler.frontend.control.join import Aliasing, Join
from wengert.compiler.frontend.control.lattice import (
    AbstractList,
    AbstractValue,
    Fixed,
    Lattice,
    is_unusable,
    parts,
    simplified,
)
from wengert.compiler.frontend.core.choices import Choice, labels_of
from wengert.compiler.frontend.core.entries import entry_at
from wengert.compiler.frontend.core.exceptions import RaisedError, Thrown, emit_failure, is_the_programs
from wengert.compiler.frontend.core.groups import MOST_GROUPS
from wengert.compiler.frontend.core.guesses import condition_behind, refuse_shortcut
from wengert.compiler.frontend.core.journal import IRRELEVANT, Changes, JoinError, Slot, Variable
from wengert.compiler.frontend.core.refusals import in_source_of
from wengert.compiler.frontend.core.scopes import Frame, Split, overall, running, usable
from wengert.compiler.frontend.core.sequences import rows_of
from wengert.compiler.frontend.core.session import RetryMode, changed, session
from wengert.compiler.frontend.core.values import Arguments, Cell, Flag, Keywords, NotConstantError, Scalar, as_flag
from wengert.dialects import builder, ranges
from wengert.dialects.builder import Nesting, Scope, constant, emit, index
from wengert.dialects.control import For, If, While
from wengert.dialects.ir import Body, Op, Size, Value, types_of
from wengert.dialects.primitives import equal, where
from wengert.dialects.types import FLAG, INDEX
from wengert.errors import CompileError, is_installed, locate
from wengert.passes.analysis.cost import op_count

F = TypeVar("F", bound=Callable[..., object])

MOST_ROUNDS = 12
MOST_OPTIONS = 256
"""The most branches for one use of a choice."""
SHORT_LIST, SHORT_LIST_OPS = 32, 400
"""A loop of up to this many iterations, and ops in all, is unrolled rather than have it grow a list at run time."""


def _new_lattice(repeats: bool = False) -> Lattice:
    return Lattice(session().journal.tick(), len(builder.current().scopes), repeats)


@contextmanager
def _path(failures: list[Exception]) -> Iterator[None]:
    """An exception inside ends this path only: it is raised if the program takes the path."""
    sites = session().sites
    try:
        yield
    except Exception as error:
        if not is_the_programs(error):
            raise
        locate(error, session().sites)
        emit_failure(error)
        failures.append(error)
    session().move_to(sites)


def _in_try_region(run: Callable[[], object], instead: object = IRRELEVANT) -> object:
    """What `run()` gives as the whole of a region, or `instead` on the paths that raise for a `try` outside it."""
    handler_context = session().handler_context
    return run() if handler_context is None else handler_context.run(run, instead)


def _propagate(since: int) -> None:
    if (handler_context := session().handler_context) is not None:
        handler_context.propagate(since)


@contextmanager
def _deferring(failures: list[Exception]) -> Iterator[None]:
    """The user cannot take out a package's rare paths, so one that is refused is an error only when it is taken."""
    state = session()
    sites = state.sites
    try:
        yield
    except CompileError as error:
        can_mend = isinstance(error, JoinError) or (isinstance(error, NotConstantError) and state.can_unroll)
        if can_mend or not (sites and is_installed(sites[-1].file)):
            raise
        state.could_defer = True
        if RetryMode.DEFER_REFUSALS not in state.retry_modes:
            raise
        state.move_to(error.sites or state.sites)
        emit_failure(RaisedError(Thrown(CompileError, (in_source_of(state.dependency, error.cause), error.remedy))))
        failures.append(error)
        state.move_to(sites)


class _Arm:
    def __init__(self, run: Callable[[], object], result: Variable, is_conditional: bool = True) -> None:
        journal, failures = session().journal, list[Exception]()
        self.scope = Scope(())
        deferring = _deferring(failures) if is_conditional else nullcontext()
        with self.scope, journal.trial() as self.changes, deferring, _path(failures):
            journal.assign(result, _in_try_region(run))
        self.is_dead = bool(failures)
        self.is_refused = any(isinstance(failure, CompileError) for failure in failures)

    def state(self, slots: Sequence[Slot], frame: Frame | None, skips: bool) -> Changes:
        """What the slots hold at its end. `skips` is for the arm of the paths that had already stopped."""
        if self.is_dead:
            return dict.fromkeys(slots, IRRELEVANT)
        before = overall if skips else running
        state = {slot: self.changes[slot] if slot in self.changes else before(slot.get()) for slot in slots}
        handler_context = session().handler_context
        raised = handler_context is not None and self.changes.get(handler_context.raised, False)
        if handler_context is not None and raised is True:
            return {slot: IRRELEVANT if handler_context.forgets(slot) else value for slot, value in state.items()}
        if frame is not None and self.changes.get(frame.stopped) is True:
            is_handled_here = handler_context is not None and raised is not False and frame is handler_context.frame
            is_seen_again = frame.is_captured or frame.finalizers or is_handled_here
            forgotten = self.changes.get(frame.returned) is True and not is_seen_again
            for slot in state.keys() & frame.variables.values():
                state[slot] = IRRELEVANT if forgotten else Split(IRRELEVANT, overall(state[slot]))
        return state


def branch(
    condition: Flag,
    then: Callable[[], object],
    otherwise: Callable[[], object],
    frame: Frame | None = None,
    skips: bool = False,
    rare: bool = False,
) -> Any:
    """What `then()` or `otherwise()` gives, as `condition` says. `frame` is given if they may leave it.

    With `skips`, `then` stands for the paths that have already stopped.
    """
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    result, lattice = Variable(session().journal.now), _new_lattice()
    lattice.condition = condition_behind(condition.value)
    with changed(holding=(*session().holding, condition.value)):
        arms = [_Arm(then, result)]
    arms.append(_Arm(otherwise, result))
    for arm, other_side in zip(arms, (False, True), strict=True):
        if arm.is_refused:
            refuse_shortcut(condition.value, other_side)
    return _emit_joined(If, [condition.value], {"rare": rare or arms[0].is_dead}, lattice, result, arms, frame, skips)


def for_each_option(function: F) -> F:
    """`function`, with a branch for each constant that a `Choice` among its arguments may be."""

    @wraps(function)
    def distributed(*args: object, **kwargs: object) -> object:
        for choice in (*args, *kwargs.values()):
            if isinstance(choice, Choice):
                return among(choice, partial(given, choice, args, kwargs))
        return function(*args, **kwargs)

    def given(choice: Choice, args: Arguments, kwargs: Keywords, label: object) -> object:
        keywords = {name: label if x is choice else x for name, x in kwargs.items()}
        return distributed(*(label if x is choice else x for x in args), **keywords)

    return cast(F, distributed)


def among(choice: Choice, use: Callable[[object], object], frame: Frame | None = None) -> object:
    """What `use` gives for the option that is chosen. `frame` is given if it may leave that."""
    labels, option = sorted(labels_of(choice.options).items()), choice.option
    if len(labels) > MOST_GROUPS and (answers := _answers([label for _, label in labels], use)) is not None:
        return entry_at(answers, choice.rank())
    if len(labels) > MOST_OPTIONS:
        raise NotConstantError(f"this may be any of {len(labels):,} constants", "use a number that stands for it")

    def from_here(k: int) -> object:
        own, label = labels[k]
        is_here = k == len(labels) - 1 or as_flag(equal(option, own))
        return branch(is_here, lambda: use(choice.given(label)), lambda: from_here(k + 1), frame)

    return from_here(0)


def _answers(labels: Sequence[object], use: Callable[[object], object]) -> list[object] | None:
    """What `use` gives for each of many labels, if it does nothing else, and gives bools, ints or strings."""
    state, answers = session(), list[object]()
    sites = state.sites
    with Scope(()) as scope, state.journal.trial() as changes, changed(handler_context=None), suppress(Exception):
        for label in labels:
            answer = use(label)
            if (
                type(answer) not in (bool, int, str)
                or scope.body.first_op
                or type(answer) is not type([*answers[:1], answer][0])
            ):
                break
            answers.append(answer)
    state.move_to(sites)
    return answers if len(answers) == len(labels) and not changes else None


def _emit_joined(
    kind: type[Op],
    inputs: Sequence[Value],
    parameters: dict[str, object],
    lattice: Lattice,
    result: Variable,
    arms: Sequence[_Arm],
    frame: Frame | None,
    skips: bool,
) -> Any:
    """Emit the op whose regions are `arms`, and go on from the join of their paths."""
    journal = session().journal
    slots = list({slot: None for arm in arms if not arm.is_dead for slot in arm.changes})
    states = [arm.state(slots, frame, skips and arm is arms[0]) for arm in arms]
    found = []
    for arm, state in zip(arms, states, strict=True):
        lattice.next_path(arm.changes)
        with arm.scope:
            found.append([lattice.of(state[slot]) for slot in slots])
    join = Join(
        lattice, {slot: simplified(reduce(lattice.join, each)) for slot, *each in zip(slots, *found, strict=True)}
    )
    bodies, aliasing = [], Aliasing()
    for arm, state in zip(arms, states, strict=True):
        with arm.scope, journal.trial(arm.changes):
            aliasing |= join.aliasing(state)
            bodies.append(arm.scope.close(join.values(state)))
    values = emit(kind, inputs, join.types(), parameters, bodies)
    if all(arm.is_dead for arm in arms):
        raise RaisedError(None)
    journal.assign_all(join.rebuild(values, aliasing))
    _propagate(lattice.start)
    return usable(result.value, "this expression")


def enclose(kind: type[Op], run: Callable[[], object], **parameters: object) -> Any:
    """What `run()` gives, staged as the only region of an op."""
    result, lattice = Variable(session().journal.now), _new_lattice()
    return _emit_joined(kind, [], parameters, lattice, result, [_Arm(run, result, is_conditional=False)], None, False)


def repeat(count: Size, iteration: Callable[[Scalar], Flag], goes_on: Flag = True) -> None:
    """A run-time loop. `iteration(i)` stages one iteration, and says whether to go on. `goes_on` says whether to start.

    The body is staged again until the abstract values of what it changes reach a fixpoint. The first round is a
    *draft*, which only finds what changes. A loop inside a draft is staged once and leaves a stand-in, so that time
    does not double with each level of a nest.
    """
    journal = session().journal
    around = Draft.around()
    flag = Variable(journal.now, goes_on)
    lattice = _new_lattice(repeats=True)
    runs_once = goes_on is True and ranges.interval(count)[0] > 0
    avals: dict[Slot, AbstractValue] = {flag: lattice.general(goes_on)}
    hidden: dict[Slot, object] = {}
    """Slots whose first value has no join with the later ones: harmless, if the loop runs and never reads it."""
    aliasing, begun = Aliasing(), journal.tick()
    raise_sites = handler_context.raise_sites if (handler_context := session().handler_context) else []
    earlier = len(raise_sites)
    for number in range(MOST_ROUNDS):
        del raise_sites[earlier:]  # so that each round numbers the places that raise alike
        join, failures, draft = Join(lattice, avals), list[Exception](), Draft()
        scope = Scope([INDEX, *join.types()], Nesting.LOOP)
        with draft.of(None if number or around else scope), scope, journal.trial() as changes:
            For.describe_arguments([index(count)], scope.arguments)
            journal.assign_all(join.rebuild(scope.arguments[1:], aliasing) | hidden)
            with _path(failures):
                journal.assign(
                    flag, _in_try_region(partial(iteration, Scalar(scope.arguments[0], weak=True)), instead=False)
                )
        if draft.has_failed:
            continue
        for slot in [slot for slot in changes if isinstance(slot, Cell) and slot.born >= begun]:
            del changes[slot]  # an alias from an earlier round: carrying it would add one more on each round
        slots = list({**avals, **({} if failures else changes)})
        first = {slot: running(slot.get()) for slot in slots}
        last = {slot: IRRELEVANT if failures else changes.get(slot, first[slot]) for slot in slots}
        had_aliases = lattice.has_aliases
        with scope:
            widened, newly_hidden = _widen(lattice, avals, first, last, changes, runs_once and not failures)
        newly_hidden = {slot: value for slot, value in newly_hidden.items() if slot not in hidden}
        hidden |= newly_hidden
        first = {slot: IRRELEVANT if slot in hidden else value for slot, value in first.items()}
        last = {slot: IRRELEVANT if slot in hidden and value is hidden[slot] else value for slot, value in last.items()}
        _prefer_unrolling(count, scope.body, widened)
        following = Join(lattice, widened)
        aliased = following.aliasing(first) | (aliasing if widened == avals else Aliasing())
        with journal.trial(changes):
            aliased |= following.aliasing(last)
        is_settled = (widened, aliased, lattice.has_aliases) == (avals, aliasing, had_aliases) and not newly_hidden
        if is_settled and not draft.has_stand_ins:
            break
        if around:
            with scope, journal.trial(changes):
                body = scope.close(following.values(last))
            if runs_once:
                following = Join(lattice, {slot: _filled_as(aval, last[slot]) for slot, aval in widened.items()})
            journal.assign_all(following.rebuild(around.stand_in(following.values(first), body), aliased))
            return _propagate(begun)
        avals, aliasing = widened, aliased
    else:
        raise CompileError("the types of this loop's variables do not settle", "give each one dtype and rank")
    with scope, journal.trial(changes):
        body = scope.close(join.values(last))
    starts = join.values(first)
    kind = For if goes_on is True and last[flag] is True else While
    ends = list(body.yielded)

    def final(start: Value, end: Value, result: Value) -> Value:
        """A constant that every iteration sets is not carried, since a carry makes iterations depend on each other."""
        is_set = kind is For and end.ty in (FLAG, INDEX) and end.constant is not None
        return where(index(count) > 0, constant(end.constant, end.dtype), start) if is_set else result

    results = emit(kind, [index(count), *starts], types_of(starts), {"carried": len(starts)}, [body])
    if runs_once:
        join = Join(lattice, {slot: _filled_as(aval, last[slot]) for slot, aval in avals.items()})
    journal.assign_all(join.rebuild(list(map(final, starts, ends, results)), aliasing))
    _propagate(begun)


def _filled_as(aval: AbstractValue, last: object) -> AbstractValue:
    """After a loop that runs, a list has an item if it has one at the end of every iteration."""
    rows = rows_of(last) if isinstance(aval, AbstractList) else None
    return replace(aval, is_filled=True) if isinstance(aval, AbstractList) and rows and rows.is_filled else aval


def _widen(
    lattice: Lattice, avals: dict[Slot, AbstractValue], first: Changes, last: Changes, changes: Changes, runs_once: bool
) -> tuple[dict[Slot, AbstractValue], dict[Slot, object]]:
    """Abstract values that also cover the end of this iteration, and the first values that must be hidden for that."""
    lattice.next_path({})
    before = {slot: avals.get(slot) or lattice.of(first[slot]) for slot in last}
    lattice.next_path(changes)
    after = {slot: lattice.of(value) for slot, value in last.items()}
    widened = {slot: lattice.join(before[slot], after[slot]) for slot in last}
    hidden: dict[Slot, object] = {}
    for slot, aval in widened.items():
        can_hide = runs_once and slot not in avals and isinstance(slot, Variable)
        if can_hide and isinstance(aval, Fixed) and is_unusable(aval) and not is_unusable(after[slot]):
            widened[slot], hidden[slot] = after[slot], aval.value
    return widened, hidden


def _prefer_unrolling(count: Size, body: Body, avals: dict[Slot, AbstractValue]) -> None:
    grows = any(isinstance(part, AbstractList) for aval in avals.values() for part in parts(aval))
    if grows and isinstance(count, int) and count <= SHORT_LIST and count * op_count(body) <= SHORT_LIST_OPS:
        raise NotConstantError("this loop grows a list", "collect the items in an array")
