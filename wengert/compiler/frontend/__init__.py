"""The frontend: a partial evaluator over Python's syntax trees, which stages a call as tensor IR.

It runs the function on values that are either known at compile time or stand for SSA values. What it can compute,
it computes. The rest it emits, along with a signature that says which calls the result is valid for.

    calls, results               calling anything, and what a call leaves behind
    overloads                    which stand-in the user has registered for a function
    resolution                   which entry of the registry a function has
    intrinsics/, transforms/     the functions that build IR themselves
    interpreter/                 running a function's syntax
    datamodel/                   attributes, subscripts and operators
    control/                     run-time branches and loops, and unwinding
    arrays/                      NumPy's arrays, and Python's numbers
    core/                        values, variables, inputs, and the state of one staging

Each imports only from those below it.
"""

import os
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from wengert.compiler import signature as sig
from wengert.compiler.frontend import arrays, intrinsics  # noqa: F401 (they register their functions)
from wengert.compiler.frontend.calls import call_anything
from wengert.compiler.frontend.control.regions import among
from wengert.compiler.frontend.core.exceptions import RaisedError, emit_failure, is_the_programs
from wengert.compiler.frontend.core.groups import (
    MOST_GROUPS,
    MOST_LARGE_ARRAYS,
    ItemByItemError,
    LongList,
    Partitions,
    key_of,
)
from wengert.compiler.frontend.core.inputs import MOST_INPUTS, Inputs, TooManyInputsError
from wengert.compiler.frontend.core.journal import JoinError, UnboundError
from wengert.compiler.frontend.core.placement import Placement, find_placement
from wengert.compiler.frontend.core.refusals import with_others
from wengert.compiler.frontend.core.session import LimitError, RetryMode, Session, active
from wengert.compiler.frontend.core.symbols import Symbols
from wengert.compiler.frontend.core.values import Arguments, Keywords
from wengert.compiler.frontend.core.world import OverlapError, World
from wengert.compiler.frontend.interpreter.loops import UnboundedRecursionError
from wengert.compiler.frontend.overloads import guard_overloads
from wengert.compiler.frontend.results import Results, guard_memory, writes_so_far
from wengert.compiler.frontend.transforms import apply_transforms
from wengert.compiler.frontend.transforms.regions import parameter_names
from wengert.compiler.frontend.transforms.vmap import batch_axes
from wengert.compiler.function import Function, staged_call
from wengert.compiler.lengths import History
from wengert.compiler.progress import activity
from wengert.dialects.builder import Builder, Scope, index
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Value
from wengert.dialects.locations import location_of
from wengert.dialects.rewriter import Rewriter
from wengert.errors import CompileError, Site, locate
from wengert.passes.analysis.cost import op_count
from wengert.passes.base import rebuilt
from wengert.passes.common.specialise import specialised
from wengert.passes.dce import eliminate_dead_code

MOST_REPLANNED = 16
"""Once this many long lists have each cost a try, the rest are read item by item too."""
WORTH_RESTAGING = 100
"""Staging costs far less than the passes do, so a second try repays leaving out this many ops of first iterations."""


@dataclass
class StagedFunction:
    function: FuncOp
    signature: sig.Signature
    results: Results
    placement: Placement = Placement.CPU
    examples: Sequence[object] = ()
    """The function's arguments in the call that was staged, where they are NumPy's data, and otherwise `None`."""

    def export(self, differentiated: FuncOp) -> FuncOp:
        """Return the residuals of each linear map among the results, in its place."""
        if not self.results.maps:
            return differentiated
        body = differentiated.body
        values = list(body.yielded)
        for position, (exported, recipe) in self.results.maps.items():
            linear = values[position].producer
            assert linear is not None
            residuals = exported.close_over(linear)
            exported.placement = self.placement
            recipe.parts += tuple(sig.Output(len(values) + k, stays=True) for k in range(len(residuals)))
            values += residuals

        def build(arguments: Sequence[Value]) -> list[Value]:
            rewriter = Rewriter()
            rewriter.inline(body, arguments)
            return [index(0) if k in self.results.maps else rewriter[value] for k, value in enumerate(values)]

        return rebuilt(differentiated, build)


@dataclass(frozen=True)
class _Plan:
    """What earlier tries have learnt of how to stage a function."""

    retry_modes: RetryMode = RetryMode.NONE
    unread: frozenset[sig.Source] = frozenset()
    """The lists from outside that the program is taken only to append to."""
    to_guess: frozenset[Hashable] = frozenset()
    large_loops: Collection[Hashable] = ()
    partitions: Partitions | None = field(default_factory=dict)
    """With `None`, every long list is read item by item."""

    def session(self) -> Session:
        session = Session(self.retry_modes, self.large_loops)
        session.to_guess, session.world, session.partitions = self.to_guess, World(self.unread), self.partitions
        return session

    def after(self, error: CompileError, session: Session) -> "_Plan":
        """The plan for the next try. It is the same if there is nothing left to try."""
        if isinstance(error, TooManyInputsError):
            return replace(self, unread=self.unread.union(session.world.grown))
        if isinstance(error, JoinError) and error.condition not in self.to_guess:
            return replace(self, to_guess=self.to_guess | {error.condition})
        is_final = isinstance(error, LimitError) and error.is_final
        modes = self.retry_modes | (RetryMode.NONE if is_final else _retry_mode_for(error, session))
        if modes == self.retry_modes and session.could_defer and RetryMode.DEFER_REFUSALS not in modes:
            modes = modes & ~RetryMode.UNROLL | RetryMode.DEFER_REFUSALS
        return replace(self, retry_modes=modes)

    def for_long_lists(self, error: Exception, session: Session) -> "_Plan | None":
        """The next plan, if it should read long lists in another way.

        A guess or a deferred refusal would hide until run time what reading item by item may well compile.
        """
        lists = session.inputs.long_lists
        if self.partitions is None or not lists:
            return None
        if finer := {key_of(long.items): groups for long in lists if (groups := long.finer_partition()) is not None}:
            partitions: Partitions = {
                key: groups if len(groups) <= MOST_GROUPS else None for key, groups in finer.items()
            }
        elif finer := {
            key_of(long.items): groups for long in lists if (groups := long.partition_by_ints()) is not None
        }:
            partitions = finer
        elif isinstance(error, ItemByItemError):
            partitions = {error.key: None}
        else:
            other = self.after(error, session) if isinstance(error, CompileError) else self
            if other != self and not (other.to_guess or RetryMode.DEFER_REFUSALS in other.retry_modes):
                return None
            shortest = min(len(long.items) for long in lists)
            partitions = {key_of(long.items): None for long in lists if len(long.items) <= 2 * shortest}
        is_endless = len(self.partitions) >= MOST_REPLANNED
        return _Plan(unread=self.unread, partitions=None if is_endless else {**self.partitions, **partitions})


def stage(
    compiled: Function, args: Arguments, kwargs: Keywords, history: History | None = None, has_columns: bool = True
) -> StagedFunction:
    """The first try makes the most general code. If that is refused, a more specialised try may not be.

    With a `history`, the lengths that have varied are left open. Unless it `has_columns`, each item of a long list is
    an input of its own.
    """
    location_of.cache_clear()  # of those in other functions
    attempt, plan = partial(_stage, compiled=compiled, args=args, kwargs=kwargs, history=history), _Plan()
    plan, obstacle = plan if has_columns else replace(plan, partitions=None), None
    while True:
        try:
            staged = attempt(session := plan.session())
            break
        except Exception as error:
            if (other := plan.for_long_lists(error, session)) is not None:
                plan, obstacle = other, error
            elif not isinstance(error, CompileError):
                raise
            elif plan == (plan := plan.after(error, session)):
                if obstacle is not None and isinstance(error, LimitError):
                    raise _explained(obstacle, error) from None
                survey = replace(plan, retry_modes=plan.retry_modes | RetryMode.SURVEY).session()
                if session.unsupported and history is None:
                    with suppress(Exception):  # its guesses at results may lead to any error
                        attempt(survey)
                raise with_others(error, survey.unsupported.values()) from None
    logs = [long.source for long in session.inputs.long_lists if len(long.items) > MOST_INPUTS and not long.has_rows]
    for source in {*session.world.grown, *logs} - plan.unread:
        with suppress(CompileError, TypeError):  # the program reads the list too, or differentiates by it
            shorter = replace(plan, unread=plan.unread | {source})
            staged, plan = attempt(shorter.session()), shorter
    if session.peeled.total() > max(WORTH_RESTAGING, op_count(staged.function.body) // 4):
        with suppress(CompileError):  # what follows a loop may have needed its first iteration apart
            return attempt(replace(plan, large_loops=session.peeled).session())
    return staged


def _explained(obstacle: Exception, limit: CompileError) -> Exception:
    """What kept a long list from a loop, since it is too long to be read in any other way."""
    if isinstance(obstacle, CompileError):
        return CompileError(f"{obstacle.cause}; and item by item, {limit.cause}", obstacle.remedy, obstacle.sites)
    return obstacle


def _retry_mode_for(error: CompileError, session: Session) -> RetryMode:
    if isinstance(error, OverlapError):
        return RetryMode.MERGE_ALIASES
    if isinstance(error, UnboundedRecursionError) and RetryMode.PIN_CONDITIONS not in session.retry_modes:
        return RetryMode.PIN_CONDITIONS
    if isinstance(error, UnboundError) and RetryMode.TRACK_BINDINGS not in session.retry_modes:
        return RetryMode.TRACK_BINDINGS
    if session.left_constant_call and RetryMode.FOLD_IN_SCIPY not in session.retry_modes:
        return RetryMode.FOLD_IN_SCIPY
    if session.kept_short_loop and RetryMode.UNROLL not in session.retry_modes:
        return RetryMode.UNROLL
    return RetryMode.FOLD_DRAWS if session.has_draws else RetryMode.NONE


def _stage(
    session: Session, compiled: Function, args: Arguments, kwargs: Keywords, history: History | None
) -> StagedFunction:
    signature, results = sig.Signature(len(args), tuple(kwargs)), Results()
    session.call, session.writes_so_far = call_anything, writes_so_far
    session.joined = partial(among, use=lambda option: option)
    activity.describe = partial(_reading, weakref.ref(session))
    tokens = active.set(session), staged_call.set(call_anything)
    try:
        with Builder(), Scope(()) as scope:
            session.inputs = Inputs(signature, scope.body, Symbols(history))
            signature.result = _run(session, compiled, args, kwargs, results)
            _require_settled(session.inputs.long_lists)
            body, placement = scope.close(results.values), find_placement()
    finally:
        active.reset(tokens[0])
        staged_call.reset(tokens[1])
    signature.has_sets = session.journal.has_sets
    if session.inputs.symbols:
        _guard_lengths(session, placement)
    pinned = {value: guard.pinned for value, (guard, _) in session.inputs.scalars.items() if guard.pinned is not None}
    examples = list(map(session.inputs.example, body.arguments))
    name = getattr(compiled.target, "__name__", "main").strip("<>")
    eliminate_dead_code(body)
    staged = FuncOp.of(name, body)
    if pinned:
        staged = specialised(staged, pinned)
    staged.location = location_of(tuple(_definition(compiled.target))) or staged.location
    return StagedFunction(staged, signature, results, placement, examples)


def _require_settled(lists: Sequence[LongList]) -> None:
    for long in lists:
        if long.finer_partition() is not None:
            raise ItemByItemError(long, "the items of a long list differ in too many ways")
        if long.is_differentiated and not long.has_rows and len(long.items) <= MOST_LARGE_ARRAYS:
            raise ItemByItemError(long, "no loop goes through this long list")


def _guard_lengths(session: Session, placement: Placement) -> None:
    """A guess or a deferred refusal may be due to an open length, and would show only when the program runs."""
    inputs, is_tentative = session.inputs, session.to_guess or RetryMode.DEFER_REFUSALS in session.retry_modes
    if inputs.symbols.needs_fixed_lengths or is_tentative or placement is not Placement.CPU:
        raise CompileError("this function needs the lengths of its arrays at compile time", "leave none open")
    inputs.guard(inputs.symbols.guard())
    inputs.signature.is_open = True


def _reading(staging: Callable[[], Session | None]) -> str:
    site = next(reversed(session.sites), None) if (session := staging()) else None
    return "reading Python" if site is None else f"reading {site.function}, {os.path.basename(site.file)}:{site.line}"


def _run(session: Session, compiled: Function, args: Arguments, kwargs: Keywords, results: Results) -> sig.Recipe:
    inputs = session.inputs
    guard_overloads()
    inputs.batch_axes = batch_axes(compiled.transforms, args, list(kwargs.values()))
    names = [*(parameter_names(compiled.target) + [""] * len(args))[: len(args)], *kwargs]
    try:
        given = [inputs.load(sig.CallArgument(k), thing, names[k]) for k, thing in enumerate((*args, *kwargs.values()))]
        target = inputs.load(sig.Root(), compiled.target)
        result = apply_transforms(
            target, compiled.transforms, given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))
        )
        return results.finish(result)
    except Exception as error:
        is_mistake = is_the_programs(error)
        if isinstance(error, CompileError | TypeError | ValueError):  # a transform raises these for bad arguments
            locate(error, session.sites or _definition(compiled.target))
        # A mistake that every call would meet is raised now, unless a write or a guess comes before it.
        if not (
            isinstance(error, RaisedError)
            or (is_mistake and (session.pending_writes() or inputs.signature.has_guesses))
        ):
            raise
        emit_failure(error)
        guard_memory()
        return sig.Object(None)


def _definition(target: object) -> list[Site]:
    code = getattr(target, "__code__", None)
    return [] if code is None else [Site(code.co_filename, code.co_firstlineno, 1, code.co_name)]
