"""Python's loops. One stays a loop unless it is tiny, or its body needs its element at compile time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from wengert.compiler.frontend.containers import items_of, require_fresh
from wengert.compiler.frontend.control import Flag, branch, repeat
from wengert.compiler.frontend.operators import negate
from wengert.compiler.frontend.scopes import Frame, Split
from wengert.compiler.frontend.sequences import indexed
from wengert.compiler.frontend.session import session
from wengert.compiler.frontend.values import NotConstantError, unwrapped
from wengert.dialects import builder
from wengert.dialects.control import UNBOUNDED
from wengert.dialects.ir import Size, Value
from wengert.errors import CompileError, locate

TINY_TRIPS, TINY_NEST = 8, 16
"""A loop of up to this many trips is unrolled, unless the nest of unrolled loops would pass the second figure."""
TINY_OPS = 120
"""Even then it stays a loop if its later trips would make more ops than this."""
MOST_UNROLLED = 4096
MOST_RETRIED = 256
"""The longest loop that is unrolled because, as a loop, its variables change type."""


def set_exit(frame: Frame, stopped: Flag, broke: Flag, returned: Flag) -> None:
    for variable, flag in ((frame.stopped, stopped), (frame.broke, broke), (frame.returned, returned)):
        session().journal.assign(variable, flag)


def unless_stopped(frame: Frame, run: Callable[[], Any]) -> Any:
    """Run code on the paths that have met no `break`, `continue` or `return`. On the others it gives `False`."""

    def skip() -> bool:
        set_exit(frame, True, frame.broke.value, frame.returned.value if frame.loops else True)
        return False

    def go_on() -> Any:
        set_exit(frame, False, False, False)
        return run()

    stopped = frame.stopped.value
    return (not stopped and run()) if isinstance(stopped, bool) else branch(stopped, skip, go_on, frame, skips=True)


def rejoin(frame: Frame, since: int) -> None:
    """The paths that stopped since then meet the others again."""
    for variable in frame.variables.values():
        if isinstance(variable.value, Split) and variable.value.born >= since:
            session().journal.assign(variable, variable.value.overall)


@contextmanager
def _changed(**settings: Any) -> Iterator[None]:
    state = vars(session())
    before = {name: state[name] for name in settings}
    state.update(settings)
    try:
        yield
    finally:
        state.update(before)


def _trip(frame: Frame, body: Callable[[], None]) -> None:
    start = session().journal.tick()
    body()
    rejoin(frame, start)
    session().journal.assign(frame.stopped, frame.broke.value)


def _unrolled(frame: Frame, items: Iterable[Any], visit: Callable[[Any], None], count: int) -> None:
    start = session().journal.tick()
    with _changed(unrolled=session().unrolled * max(count, 1)):
        for number, item in enumerate(items if frame.stopped.value is not True else ()):
            if number >= MOST_UNROLLED:
                raise CompileError(
                    f"this loop would be unrolled over {MOST_UNROLLED} times", "loop over an array or a range"
                )
            unless_stopped(frame, lambda: _trip(frame, lambda: visit(item)))  # noqa: B023 (it runs at once)
            if frame.stopped.value is True:
                break
    rejoin(frame, start)


def _attempt(run: Callable[[], None], can_unroll: bool) -> CompileError | None:
    """Stage a run-time loop, or give the reason why it cannot be one."""
    sites = session().sites
    try:
        with _changed(can_unroll=session().can_unroll or can_unroll):
            run()
    except CompileError as error:
        locate(error, session().sites)
        session().move_to(sites)
        return error
    return None


def for_each(frame: Frame, iterable: Any, visit: Callable[[Any], None]) -> None:
    sequence = indexed(unwrapped(iterable))
    if sequence is None:
        _unrolled(frame, items_of(iterable), visit, len(iterable) if isinstance(iterable, list | tuple | dict) else 2)
        return
    require_fresh(sequence)
    count, item, state = sequence.count, sequence.item, session()
    if isinstance(count, Value) or not _is_tiny(count):
        _as_loop(frame, count, item, visit)
    elif count:
        # Only staging a trip tells how large the body is.
        before = builder.current().emitted
        _unrolled(frame, [item(0)], visit, count)
        if count < 3 or (count - 1) * (builder.current().emitted - before) <= TINY_OPS or state.unrolls_eagerly:
            _unrolled(frame, map(item, range(1, count)), visit, count)
        else:
            start = state.journal.tick()
            unless_stopped(frame, lambda: _as_loop(frame, count - 1, lambda k: item(k + 1), visit))
            rejoin(frame, start)
    sequence.use_up()


def _is_tiny(count: int) -> bool:
    state = session()
    if state.unrolls_eagerly:
        return count * state.unrolled <= MOST_RETRIED
    return count <= 1 or (count <= TINY_TRIPS and count * state.unrolled <= TINY_NEST)


def _as_loop(frame: Frame, count: Size, item: Callable[[Size], Any], visit: Callable[[Any], None]) -> None:
    """A run-time loop, or if the body does not allow that, an unrolled one after all."""

    def trip(position: Any) -> Flag:
        set_exit(frame, False, False, False)
        _trip(frame, lambda: visit(item(position.value)))
        return negate(frame.broke.value)

    session().kept_short_loop |= isinstance(count, int) and count <= MOST_RETRIED
    cause = _attempt(lambda: repeat(count, trip), isinstance(count, int) and count <= MOST_UNROLLED)
    if cause is not None:
        needs_element = isinstance(cause, NotConstantError)
        found = session().inputs.evaluate(count, pins="biu" * needs_element) if isinstance(count, Value) else count
        if found is None or found > (MOST_UNROLLED if needs_element else MOST_RETRIED):
            raise cause
        _unrolled(frame, map(item, range(found)), visit, int(found))


def while_true(frame: Frame, test: Callable[[], Flag], body: Callable[[], None]) -> None:
    def trip(_: Any) -> Flag:
        set_exit(frame, False, False, False)
        start = session().journal.tick()
        _trip(frame, body)
        goes_on = unless_stopped(frame, test)
        rejoin(frame, start)
        return goes_on

    goes_on, start = test(), session().journal.tick()
    cause = None if goes_on is False else _attempt(lambda: repeat(UNBOUNDED, trip, goes_on), False)
    if cause is None:
        return
    for _ in range(MOST_RETRIED):
        if goes_on is False:
            rejoin(frame, start)
            return
        if goes_on is not True:
            break
        goes_on = trip(None)
    raise cause
