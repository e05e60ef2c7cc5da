"""Python's loops. One stays a loop unless it is tiny, or its body needs its element at compile time."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from wengert.compiler.frontend.control.regions import among, branch, repeat
from wengert.compiler.frontend.core.choices import Choice
from wengert.compiler.frontend.core.entries import Undecided
from wengert.compiler.frontend.core.groups import MOST_GROUPS, ItemByItemError
from wengert.compiler.frontend.core.inputs import is_own_constant
from wengert.compiler.frontend.core.scopes import Frame, usable
from wengert.compiler.frontend.core.sequences import USED, Visit, can_drive, indexed, rows_of
from wengert.compiler.frontend.core.session import LimitError, RetryMode, changed, counted, session
from wengert.compiler.frontend.core.values import (
    Flag,
    NotConstantError,
    Scalar,
    dtype_of,
    is_number,
    is_weak,
    python_int,
    unwrapped,
)
from wengert.compiler.frontend.datamodel import objects
from wengert.compiler.frontend.datamodel.containers import (
    get_item,
    grows_in_its_loop,
    items_of,
    iterator_of,
    known_count,
    require_fresh,
)
from wengert.compiler.frontend.datamodel.operators import negate
from wengert.dialects import builder
from wengert.dialects.control import UNBOUNDED
from wengert.dialects.ir import Size, Value
from wengert.errors import CompileError, locate
from wengert.passes.thresholds import thresholds

TINY_LOOP_NEST = 16
"""A short loop is unrolled, unless it and the unrolled loops around it would have more iterations than this."""
DEEP_NEST = 5
"""Of a short loop that starts a nest of this many levels, only the innermost is unrolled, if the body allows."""
TINY_OPS = 120
"""Even then it stays a loop if its later iterations would make more ops than this."""
MOST_UNROLLED = 4096
MOST_RETRIED = 256
"""The longest loop that is unrolled because, as a loop, its variables change type."""
MOST_PEELED = 2
"""How many first iterations of a longer loop are staged apart, in the hope that the types then settle."""

_TRIED = 16
"""A loop that is bound to pass the limit is refused after this many iterations, which show any mistake in its body."""
_END = object()


class UnboundedRecursionError(CompileError):
    """Unrolling a loop around the recursion may bound it. Trying that with those inside it would take for ever."""


def set_exit(frame: Frame, stopped: Flag, broke: Flag, returned: Flag) -> None:
    for variable, flag in ((frame.stopped, stopped), (frame.broke, broke), (frame.returned, returned)):
        session().journal.assign(variable, flag)


def unless_stopped(frame: Frame, run: Callable[[], object]) -> Any:
    """Run code on the paths that have met no `break`, `continue` or `return`. On the others it gives `False`."""

    def skip() -> bool:
        set_exit(frame, True, frame.broke.value, frame.returned.value if frame.loops else True)
        return False

    def go_on() -> object:
        set_exit(frame, False, False, False)
        return run()

    stopped = frame.stopped.value
    return (not stopped and run()) if isinstance(stopped, bool) else branch(stopped, skip, go_on, frame, skips=True)


def rejoin(frame: Frame, since: int) -> None:
    """The paths that stopped since then join the others again."""
    session().journal.assign_all(frame.rejoined(since))


def run_iteration(frame: Frame, body: Callable[[], None]) -> None:
    start = session().journal.tick()
    body()
    rejoin(frame, start)
    session().journal.assign(frame.stopped, frame.broke.value)


def _until_stopped(frame: Frame, items: Iterable[object]) -> Iterator[object]:
    """An item is made on every path, even one that has left the loop, so making it must then change nothing."""
    rest, journal = iter(items), session().journal
    while frame.stopped.value is not True:
        start, earlier = journal.tick(), len(journal.written)
        item = next(rest, _END)
        if frame.stopped.value is not False and any(born < start for born in journal.written[earlier:]):
            raise CompileError(
                "this iterator changes something as it runs, and the loop may leave it at run time",
                "make the change in the loop's body",
            )
        if item is _END:
            return
        yield item


def _unrolled(frame: Frame, items: Iterable[object], visit: Visit, count: int, total: int = 0) -> None:
    """`count` is about how many copies of the body there will be. `total` is the number of items, if that is known."""
    start = session().journal.tick()
    runs_to_end = not frame.may_leave_loop and session().handler_context is None
    limit = _TRIED if runs_to_end and max(count, total) > MOST_UNROLLED else MOST_UNROLLED
    with changed(unrolled=session().unrolled * max(count, 1)):
        for number, item in enumerate(counted(_until_stopped(frame, items), count if count <= MOST_UNROLLED else 0)):
            if number >= limit:
                error = LimitError(
                    f"this loop would be unrolled over {MOST_UNROLLED} times", "loop over an array or a range"
                )
                error.is_final = runs_to_end
                raise error
            unless_stopped(frame, lambda: run_iteration(frame, lambda: visit(item)))  # noqa: B023 (it runs at once)
    rejoin(frame, start)


def _is_recursive(sites: Sequence[Hashable]) -> bool:
    return len(set(sites)) < len(sites)


def _attempt(run: Callable[[], None], can_unroll: bool) -> CompileError | None:
    """Stage a run-time loop, or give the reason why it cannot be one."""
    sites = session().sites
    try:
        with changed(can_unroll=session().can_unroll or can_unroll):
            run()
    except CompileError as error:
        is_recursive = isinstance(error, UnboundedRecursionError) and _is_recursive(sites)
        if is_recursive or isinstance(error, ItemByItemError) or (isinstance(error, LimitError) and error.is_final):
            raise
        locate(error, session().sites)
        session().move_to(sites)
        return error
    return None


def for_each(frame: Frame, iterable: Any, visit: Visit, loops_inside: int = 0) -> None:
    iterable = unwrapped(iterable)
    is_deep = loops_inside + 1 >= DEEP_NEST or (session().in_deep_nest and loops_inside > 0)
    is_outer = is_deep and RetryMode.UNROLL not in session().retry_modes
    if objects.special(iterable, "__iter__"):
        iterable = iterator_of(iterable)
    if can_drive(iterable):
        iterable.drive(frame, visit)
    elif (sequence := indexed(iterable)) is not None:
        require_fresh(sequence)
        sequence.use_up()
        rows = rows_of(iterable)
        _counted(frame, sequence.count, sequence.item, visit, is_outer)
        if rows_of(iterable) is not rows:
            raise grows_in_its_loop()
    elif is_outer and type(iterable) in (list, tuple) and _are_alike(items := list(iterable)):
        _counted(frame, len(items), partial(_item_at, items), visit, is_outer)
        if list(map(id, iterable)) != list(map(id, items)):
            raise grows_in_its_loop()
    else:
        scope = builder.current().scopes[-1]
        count = len(iterable) if isinstance(iterable, list | tuple | dict | str) else 2
        _unrolled(frame, items_of(iterable), visit, count, known_count(iterable))
        may_have_raised = builder.current().scopes[-1] is not scope
        if hasattr(type(iterable), "__next__") and (may_have_raised or not isinstance(frame.stopped.value, bool)):
            session().journal.freeze(iterable, USED)


def _are_alike(items: Sequence[Any]) -> bool:
    """Whether they are a few numbers of one type, or tuples of such."""
    if all(type(item) is tuple for item in items):
        return len(set(map(len, items))) == 1 and all(map(_are_alike, zip(*items, strict=True)))
    are_numbers = all(is_number(x) and not is_own_constant(x) and not getattr(x, "traits", None) for x in items)
    return are_numbers and len(items) <= MOST_RETRIED and len({(dtype_of(x), is_weak(x)) for x in items}) == 1


def _item_at(items: Sequence[Any], position: Size) -> object:
    if isinstance(position, Value) and type(items[0]) is tuple:
        return tuple(_item_at(column, position) for column in zip(*items, strict=True))
    return get_item(items, python_int(position))


def _counted(frame: Frame, count: Size, item: Callable[[Size], object], visit: Visit, is_outer: bool) -> None:
    if isinstance(count, Value) or not _is_tiny(count) or (is_outer and count > 1):
        with changed(in_deep_nest=is_outer and isinstance(count, int) and count <= thresholds().staged_iterations):
            _as_loop(frame, count, item, visit, MOST_PEELED)
        return
    state, place = session(), (session().sites, frame.name, count)
    # In a recursion, peeling the loop each time would double the work at each level.
    is_large = place in state.large_loops or (place in state.peeled and _is_recursive(state.sites))
    if count == 0 or (is_large and _attempt_iterations(frame, count, item, visit) is None):
        return
    # Only staging an iteration tells how large the body is.
    before = builder.current().emitted
    _unrolled(frame, [item(0)], visit, count)
    size = builder.current().emitted - before
    if count < 3 or (count - 1) * size <= TINY_OPS or RetryMode.UNROLL in state.retry_modes:
        _unrolled(frame, map(item, range(1, count)), visit, count)
    elif _after_first(frame, count, item, visit):
        state.peeled[place] += size


def _after_first(frame: Frame, count: int, item: Callable[[Size], object], visit: Visit, peels: int = 0) -> bool:
    """Stage the iterations that follow a peeled first one. Returns whether they became a loop."""
    start, stayed = session().journal.tick(), list[bool]()
    unless_stopped(frame, lambda: stayed.append(_as_loop(frame, count - 1, lambda k: item(k + 1), visit, peels)))
    rejoin(frame, start)
    return any(stayed)


def _is_tiny(count: int) -> bool:
    state = session()
    if RetryMode.UNROLL in state.retry_modes:
        return count * state.unrolled <= MOST_RETRIED
    return count <= 1 or (count <= thresholds().staged_iterations and count * state.unrolled <= TINY_LOOP_NEST)


def _can_unroll(count: int) -> bool:
    """An endless iterator may meet a `break` soon enough."""
    return count <= MOST_UNROLLED or count == UNBOUNDED


def _attempt_iterations(frame: Frame, count: Size, item: Callable[[Size], object], visit: Visit) -> CompileError | None:
    def iteration(position: Scalar) -> Flag:
        set_exit(frame, False, False, False)
        run_iteration(frame, lambda: _for_each_group(frame, item(position.value), visit))
        return negate(frame.broke.value)

    session().kept_short_loop |= isinstance(count, int) and count <= MOST_RETRIED
    return _attempt(lambda: repeat(count, iteration), isinstance(count, int) and _can_unroll(count))


def _for_each_group(frame: Frame, item: object, visit: Visit, copies: int = 1) -> None:
    """Stage the body once for each sort of item of a long list that `item` may be, or that a tuple may hold."""
    for leaf in _in_tuples(item) if session().inputs.long_lists else ():
        choice = leaf.choice if isinstance(leaf, Undecided) else leaf
        if isinstance(choice, Choice) and choice.has_families and copies * len(choice.options) <= MOST_GROUPS:
            break
    else:
        return visit(usable(item))

    def go_on(option: object) -> None:
        _for_each_group(frame, _with_leaf(item, leaf, option), visit, copies * len(choice.options))

    among(choice, go_on, frame)


def _in_tuples(item: object) -> Iterator[Any]:
    if type(item) is tuple:
        for part in item:
            yield from _in_tuples(part)
    elif type(item) in (Undecided, Choice):
        yield item


def _with_leaf(item: object, leaf: object, other: object) -> object:
    if type(item) is tuple and any(part is leaf for part in _in_tuples(item)):
        return tuple(_with_leaf(part, leaf, other) for part in item)
    return other if item is leaf else item


def _as_loop(frame: Frame, count: Size, item: Callable[[Size], object], visit: Visit, peels: int) -> bool:
    """A run-time loop, or an unrolled one if the body demands it. Returns whether it stayed a loop."""
    if (cause := _attempt_iterations(frame, count, item, visit)) is None:
        return True
    needs_element = isinstance(cause, NotConstantError)
    found = session().inputs.evaluate(count, pins="biu" if needs_element else "") if isinstance(count, Value) else count
    if found is None:
        raise cause
    iterations = int(found)
    if peels and not (needs_element or isinstance(cause, UnboundedRecursionError)) and iterations > TINY_LOOP_NEST:
        _unrolled(frame, [item(0)], visit, 1)  # it may be what changes a type, as in `total = 0 + row`
        _after_first(frame, iterations, item, visit, peels - 1)
    elif iterations <= MOST_RETRIED or (needs_element and _can_unroll(iterations)):
        _unrolled(frame, map(item, range(iterations)), visit, iterations)
    else:
        raise cause
    return False


def while_true(frame: Frame, test: Callable[[], Flag], body: Callable[[], None]) -> None:
    def iteration(_: object) -> Flag:
        set_exit(frame, False, False, False)
        start = session().journal.tick()
        run_iteration(frame, body)
        goes_on = unless_stopped(frame, test)
        rejoin(frame, start)
        return goes_on

    def unroll(goes_on: Flag) -> Flag:
        """Stage the iterations that are certain to run."""
        for _ in range(MOST_RETRIED):
            if goes_on is not True:
                break
            goes_on = iteration(None)
        return goes_on

    state, goes_on = session(), test()
    state.kept_short_loop |= goes_on is True
    if RetryMode.UNROLL in state.retry_modes:
        goes_on = unroll(goes_on)
    if goes_on is False or (cause := _attempt(lambda: repeat(UNBOUNDED, iteration, goes_on), False)) is None:
        return
    if goes_on is not True or (goes_on := unroll(goes_on)) is True:
        raise cause
    if goes_on is not False:
        repeat(UNBOUNDED, iteration, goes_on)
