"""How an exception that a `try` may catch gets there. One that none may catch just ends the call, as a `wg.check`.

A *try region* is the body of a `try`, or an arm of a branch or an iteration of a loop inside it. Where an exception may
be raised, the program *forks*: the rest of the innermost try region is staged inside the surviving arm of a branch,
however many calls return meanwhile. So the path that survives loses nothing that was known. At the end of the region
its paths join, and a flag says whether one raised. After a branch or a loop, that flag forks the region around it.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from itertools import count
from typing import NamedTuple

from wengert.compiler.frontend.control.join import Aliasing, Join
from wengert.compiler.frontend.control.lattice import AbstractValue, Lattice, simplified
from wengert.compiler.frontend.core.deferred import text
from wengert.compiler.frontend.core.exceptions import Thrown, emit_failure, is_the_programs
from wengert.compiler.frontend.core.journal import IRRELEVANT, Changes, Slot, Variable
from wengert.compiler.frontend.core.scopes import Frame, running
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import Array, Cell, Numeric, Scalar, is_weak, value_of
from wengert.dialects import builder
from wengert.dialects.builder import Scope, emit
from wengert.dialects.control import If
from wengert.dialects.effects import Check
from wengert.dialects.ir import Value
from wengert.errors import CompileError, Site, locate

MOST_FORKS = 256
"""In one try region. Each nests the IR one level deeper."""


class UnwindingError(Exception):
    """Every path that comes here has raised, and the variables of the `HandlerContext` say what."""


class RaiseSite(NamedTuple):
    """A place that may raise."""

    exception: Thrown
    carriers: list[Variable]
    """The variables that take the exception's run-time values to the handler."""
    sites: tuple[Site, ...]


class HandlerContext:
    """A `try` whose body is being staged. It also catches what only an outer `try` handles, and re-raises it."""

    def __init__(self, frame: Frame, classes: tuple[type[BaseException], ...]) -> None:
        journal = session().journal
        self.frame = frame
        self.outer = session().handler_context
        self.classes: tuple[type[BaseException], ...] = classes + (self.outer.classes if self.outer else ())
        self.raised, self.raised_at = Variable(journal.now, False), Variable(journal.now, IRRELEVANT)
        """Whether this path has raised, and at which of the `raise_sites`."""
        self.raise_sites: list[RaiseSite] = []
        self.start = journal.tick()
        self.regions: list[TryRegion] = []
        self._carriers: dict[Hashable, Variable] = {}

    def forgets(self, slot: Slot) -> bool:
        """Whether the slot is dead on a path that has raised: its call has ended, or it records a jump."""
        frame = self.frame
        exits = frame.stopped, frame.broke, frame.returned, frame.result
        return type(slot) is Variable and (slot.born >= self.start or slot in exits)

    def marks(self, exception: Thrown) -> Changes:
        """The assignments that record that `exception` is raised here."""
        carried: Changes = {}
        positions = count()

        def carry(part: Value | Numeric) -> Value | Numeric:
            ty = part.ty if isinstance(part, Value) else value_of(part).ty
            key = next(positions), ty, isinstance(part, Value), isinstance(part, Array), is_weak(part)
            carried[self._carriers.setdefault(key, Variable(self.raised.born, IRRELEVANT))] = part
            return part

        exception = exception.with_parts(carry)
        self.raise_sites.append(RaiseSite(exception, [*carried], session().sites))  # type: ignore[list-item]
        return carried | {self.raised: True, self.raised_at: len(self.raise_sites) - 1}

    def ensure(self, holds: Value, error: type[Exception], template: str, details: list[Value]) -> None:
        if not builder.current().recall((Check, holds)):
            message = text(template.format, *map(Scalar, details))
            self._region().fork(~holds, self.marks(Thrown(error, [message])))
            builder.current().remember((Check, holds), True)

    def propagate(self, since: int) -> None:
        """After a branch or a loop that began then, go on with the paths through it that did not raise."""
        raised, journal = self.raised.value, session().journal
        if raised is False:
            return
        region, marks = self._region(), self.frame.rejoined(since) | {self.raised: True}
        if raised is True:
            journal.assign_all(marks)
            raise UnwindingError
        region.fork(raised.value, marks)
        journal.assign(self.raised, False)

    def _region(self) -> "TryRegion":
        region = self.regions[-1]
        if builder.current().scopes[-1] is not region.scope:
            raise CompileError(
                "this may raise an exception that a `try` would catch outside the transform or custom rule around it",
                "move the `try` into the transformed function, or let it name only the exceptions that you expect",
            )
        return region

    def run(self, body: Callable[[], object], instead: object = IRRELEVANT) -> object:
        """Stage an arm or an iteration. It gives what `body()` does, and `instead` on the paths that raise."""
        journal = session().journal
        result = Variable(journal.now, instead)
        journal.assign(self.raised, False)
        region = TryRegion(self, lambda: journal.assign(result, body()), result)
        if region.forks:
            journal.assign_all(region.join_paths(lambda slot: slot))
        return result.value


class _Fork(NamedTuple):
    fails: Value
    failing: Scope
    surviving: Scope
    marks: Changes
    originals: Changes
    """What the slots that have changed since held at the fork."""


class _Path(NamedTuple):
    scopes: list[Scope]
    given: Changes
    """What turns the state at the end of the region into this path's."""


class TryRegion:
    """Stages `body`. If it has `forks` then, its paths must be joined before anything else is staged."""

    def __init__(
        self, handler_context: HandlerContext, body: Callable[[], object], result: Variable | None = None
    ) -> None:
        state, scopes = session(), builder.current().scopes
        self.handler_context, self.scope, self._result = handler_context, scopes[-1], result
        self.forks: list[_Fork] = []
        self._lattice = Lattice(state.journal.tick(), len(scopes))
        self._is_dead = False
        sites = state.sites
        with ExitStack() as self._open:
            self.originals = self._open.enter_context(state.journal.recording(state.journal.region_start))
            handler_context.regions.append(self)
            self._open.callback(handler_context.regions.pop)
            try:
                body()
            except UnwindingError:
                pass
            except Exception as error:
                self._end_with(error)
        state.move_to(sites)

    def _end_with(self, error: Exception) -> None:
        if not is_the_programs(error):
            raise error
        exception = Thrown.of(error)
        if exception is not None and issubclass(exception.cls, self.handler_context.classes):
            session().journal.assign_all(self.handler_context.marks(exception))
        elif self.forks:
            locate(error, session().sites)
            emit_failure(error)
            self._is_dead = True
        else:
            raise error

    def fork(self, fails: Value, marks: Changes) -> None:
        if len(self.forks) >= MOST_FORKS:
            raise CompileError(
                f"over {MOST_FORKS} places in a row may raise an exception that this `try` catches",
                "let it name only the exceptions that you expect, or put less code in it",
            )
        journal = session().journal
        journal.written.append(self.handler_context.raised.born)
        failing, self.scope = Scope(()), Scope(())
        self._open.enter_context(self.scope)
        originals = self._open.enter_context(journal.recording(self._lattice.start))
        self.forks.append(_Fork(fails, failing, self.scope, marks, originals))

    def join_paths(self, when_raised: Callable[[Slot], Slot]) -> Changes:
        """Emit the forks, and say what the slots hold after them. A path that raised fills `when_raised(slot)`."""
        surviving = [fork.surviving for fork in self.forks]
        paths = [
            _Path([*surviving[:k], fork.failing], fork.originals | fork.marks) for k, fork in enumerate(self.forks)
        ]
        paths.append(_Path(surviving, {}))
        slots = list(self.originals | {slot: None for fork in self.forks for slot in fork.marks})
        states, avals = [], dict[Slot, list[AbstractValue]]()
        for path in paths:
            with _along(path):
                states.append({} if self._is_dead and path is paths[-1] else self._state(slots, when_raised))
                self._lattice.next_path(path.given)
                for slot, value in states[-1].items():
                    avals.setdefault(slot, []).append(self._lattice.of(value))
        join = Join(self._lattice, {slot: simplified(reduce(self._lattice.join, each)) for slot, each in avals.items()})
        yielded, aliasing = [], Aliasing()
        for path, state in zip(paths, states, strict=True):
            with _along(path):
                aliasing |= join.aliasing(state)
                yielded.append(join.values(state))
        values, types = yielded.pop(), join.types()
        for depth, fork in reversed(list(enumerate(self.forks))):
            bodies = [fork.failing.close(yielded.pop()), fork.surviving.close(values)]
            with _along(_Path(surviving[:depth], {})):
                values = list(emit(If, [fork.fails], types, {"rare": True}, bodies))
        session().journal.close(self._lattice.start)
        return join.rebuild(values, aliasing)

    def _state(self, slots: list[Slot], when_raised: Callable[[Slot], Slot]) -> Changes:
        handler_context = self.handler_context
        if handler_context.raised.value is False:
            return {slot: slot.get() for slot in slots}
        kept = {slot for slot in slots if slot is self._result or not handler_context.forgets(slot)}
        return {when_raised(slot): running(slot.get()) if slot in kept else IRRELEVANT for slot in slots}

    def outcomes(self) -> tuple[Changes, Changes]:
        """End the body of the `try`: what to assign on the paths that raised, and what on the others.

        The two sides are not joined, so each keeps its types. Only arrays' contents are, to avoid copying them.
        """
        journal, handler_context = session().journal, self.handler_context
        if not self.forks:
            return {}, {}
        stand_ins: dict[Slot, Slot] = {}

        def is_shared(slot: Slot) -> bool:
            return isinstance(slot, Cell) or slot is handler_context.raised

        state = self.join_paths(
            lambda slot: slot if is_shared(slot) else stand_ins.setdefault(slot, Variable(journal.now))
        )
        raising = {slot: state.pop(stand_in) for slot, stand_in in stand_ins.items()}
        journal.assign_all(self.originals | {slot: value for slot, value in state.items() if is_shared(slot)})
        return raising, {slot: value for slot, value in state.items() if not is_shared(slot)}


@contextmanager
def _along(path: _Path) -> Iterator[None]:
    """Go back to the end of a path."""
    with ExitStack() as stack:
        for scope in path.scopes:
            stack.enter_context(scope)
        with session().journal.trial(path.given):
            yield


def arriving(site: RaiseSite) -> Thrown | None:
    """The exception of a raise site, as the handler sees it, or `None` if no path from there reaches the handler."""
    parts = [carrier.value for carrier in site.carriers]
    if any(part is IRRELEVANT for part in parts):
        return None
    rest = iter(parts)
    return site.exception.with_parts(lambda _: next(rest))
