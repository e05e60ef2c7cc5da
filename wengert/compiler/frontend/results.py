"""What a call leaves behind: its result, and its writes to the caller's arrays."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from wengert.arrays import Mirror, are_apart, as_array, assign, is_array, on_host
from wengert.compiler import columns, trees
from wengert.compiler import signature as sig
from wengert.compiler.frontend.core.choices import Choice, pinned_options
from wengert.compiler.frontend.core.deferred import Deferred
from wengert.compiler.frontend.core.entries import whole_long_list
from wengert.compiler.frontend.core.groups import LongList, Unopened, guard_apart, is_of_long_list, require_outside_rows
from wengert.compiler.frontend.core.inputs import leaf_sources
from wengert.compiler.frontend.core.placement import is_for_gpu
from wengert.compiler.frontend.core.pytrees import opened
from wengert.compiler.frontend.core.scopes import Closure, usable
from wengert.compiler.frontend.core.sequences import rows_of
from wengert.compiler.frontend.core.session import PendingWrites, call, session
from wengert.compiler.frontend.core.values import Array, Cell, Maybe, Scalar, Staged, is_numeric
from wengert.compiler.frontend.core.world import OverlapError, guard_identities
from wengert.compiler.frontend.transforms.closures import ExportedMap, run_time_lengths
from wengert.compiler.frontend.transforms.derivatives import LinearMap
from wengert.compiler.frontend.views import view_of
from wengert.compiler.function import Function
from wengert.compiler.recipes import OWN, chosen, last, list_of, optional
from wengert.compiler.replay import Write
from wengert.dialects.builder import index, known
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import sizes
from wengert.errors import CompileError
from wengert.library.support.records import Record
from wengert.library.support.stand_ins import StandIn, Structure

_LEAVES = "a part of an item of a long list is returned, or stored outside"


class Results:
    """Finds the values that the function must give, and the recipe that makes Python objects of them."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.maps: dict[int, tuple[ExportedMap, sig.Build]] = {}
        """The linear maps among the values, by position."""
        self._bases: dict[Cell, sig.Recipe] = {}
        """The arrays that results may be views of."""
        self._recipes: dict[int, tuple[object, sig.Recipe]] = {}

    def output(self, value: Value, python: bool = False) -> sig.Output:
        self.values.append(value)
        return sig.Output(len(self.values) - 1, python)

    def recipe(self, thing: object) -> sig.Recipe:
        if id(thing) not in self._recipes:
            self._recipes[id(thing)] = thing, self._recipe(usable(thing, "part of the result"))
        return self._recipes[id(thing)][1]

    def _recipe(self, thing: object) -> sig.Recipe:
        if (origin := session().inputs.origin(thing)) is not None:
            session().gives_views |= isinstance(thing, Array)
            return require_outside_rows(origin[0], _LEAVES)
        if session().inputs.long_lists and is_of_long_list(thing):
            raise CompileError(_LEAVES, "return a copy of it")
        if (long := whole_long_list(thing)) is not None and long.is_derivative:
            return self._derivatives(thing, long)
        match thing:
            case Scalar():
                return self.output(thing.value, thing.weak)
            case Array():
                return self._array(thing)
            case Maybe():
                return sig.Build(optional, (self.output(thing.present), self.recipe(thing.payload)))
            case Choice():
                options = sig.Object(pinned_options(thing.options))
                return sig.Build(operator.getitem, (options, self.output(thing.number, python=True)))
            case LinearMap():
                exported = ExportedMap(thing)
                recipe = sig.Build(exported.bind, tuple(self.output(n, python=True) for n in run_time_lengths(thing)))
                self.maps[self.output(thing.value).position] = exported, recipe
                return recipe
            case Deferred():
                run = thing.run
                return sig.Build(lambda *values: run(iter(values)), tuple(map(self.output, thing.operands)))
        if (rows := rows_of(thing)) is not None:
            return sig.Build(partial(list_of, rows.tree.outside(), rows.forms()), tuple(map(self.recipe, rows.columns)))
        if isinstance(thing, Record):
            return sig.Build(type(thing).original, (self.recipe(thing.fields),))
        if isinstance(thing, Structure):
            return sig.Build(thing._real, tuple(map(self._on_host, vars(thing).values())))
        if isinstance(thing, StandIn) and (making := call(type(thing)._as_real, thing)) is not None:
            return sig.Build(making[0], tuple(map(self._on_host, making[1:])))
        if (found := opened(thing)) is not None and not isinstance(thing, StandIn | np.ndarray):
            self.recipe(found[0].factory)  # which refuses a function that was made inside
            node = found[0]._replace(keys=trees.map_leaves(session().inputs.pin_identity, found[0].keys))
            return sig.Build(None if type(thing) is tuple else node.build, tuple(map(self.recipe, found[1])))
        if isinstance(thing, Staged | Closure | Function | MethodType) or session().journal.birth(thing):
            raise CompileError(
                f"compiled code cannot return a {call(type, thing).__name__}, or store one outside",
                "return arrays and numbers, or containers of them",
            )
        return sig.Object(thing)

    def _derivatives(self, container: object, long: LongList) -> sig.Recipe:
        templates, parts = [], list[sig.Recipe]()
        for group in long.groups:
            leaves, tree = trees.flatten(real := group.found(columns.ITEM)[0])
            plan: list[tuple[sig.Source, bool | None]] = []
            for path, leaf in zip(leaf_sources(columns.ITEM, real), leaves, strict=True):
                if (column := long.replaced.get((group, path))) is not None:
                    parts.append(self.recipe(column))
                plan.append((path, column is not None or (None if is_numeric(leaf) or is_array(leaf) else False)))
            templates.append(columns.Template(group.reading, tree, plan))
        node = trees.Node(type(container), tuple(container) if isinstance(container, dict) else ())
        return sig.Build(partial(columns.derivatives, node, templates), (long.source, *parts))

    def _on_host(self, part: object) -> sig.Recipe:
        """SciPy's objects hold NumPy's arrays, wherever those were computed."""
        recipe = self.recipe(part)
        return sig.Build(partial(trees.map_leaves, on_host), (recipe,)) if is_for_gpu() else recipe

    def _array(self, array: Array) -> sig.Recipe:
        """As in NumPy, it may share its memory with an array from outside or with another result."""
        cell = array.cell
        if cell not in self._bases and cell.provenance != OWN:
            self._bases[cell] = self._chosen(cell)
        if cell.reshapes is not None and not cell.was_written and cell not in self._bases:
            source, function = cell.reshapes
            shape = [sig.Build(None, tuple(map(self._number, sizes(cell.read()))))] * (function is np.reshape)
            self._bases[cell] = sig.Build(function, (self._array(source), *shape))
        if cell not in self._bases:
            return self._whole(array.value)
        session().gives_views = True
        return view_of(self._bases[cell], array.steps, self._number)

    def _number(self, size: Size) -> sig.Recipe:
        return self.output(size, python=True) if isinstance(size := known(size), Value) else sig.Object(size)

    def _chosen(self, cell: Cell) -> sig.Recipe:
        """An array that may be one of the caller's, as a run-time branch or loop has decided."""
        arguments = enumerate(session().inputs.arrays, 1)
        sources = {number: each.source for number, each in arguments if each.array.cell in cell.aliases}
        provenance = self.output(index(cell.provenance), python=True)
        return sig.Build(chosen, (self._whole(cell.read()), provenance, sig.Object(tuple(sources)), *sources.values()))

    def _whole(self, value: Value) -> sig.Recipe:
        return self.output(value) if value.ndim else sig.Build(as_array, (self.output(value),))

    def finish(self, result: object) -> sig.Recipe:
        """The recipe for the whole call, which first changes the caller's arrays and objects."""
        writes = [sig.Build(assign, (source, self.output(value))) for source, value in session().inputs.written()]
        self._bases = {argument.array.cell: argument.source for argument in session().inputs.arrays}
        changes = list(session().world.changes())
        kept = (result, *(change.value for change in changes))
        for cell, count in Counter(array.cell for array in _arrays_in(kept, set())).items():
            if count > 1 and cell.provenance == OWN and cell.reshapes is None:
                self._bases[cell] = self._whole(cell.read())
        recipe = self.recipe(result)
        for target, make, value in changes:
            writes.append(sig.Build(make, (target, self.recipe(usable(value, "a value that is stored outside")))))
        guard_memory()
        return sig.Build(last, (*writes, recipe)) if writes else recipe


def _arrays_in(thing: object, seen: set[int]) -> Iterator[Array]:
    if id(thing) not in seen and session().inputs.origin(thing) is None:
        if isinstance(thing, Unopened) and thing.long.is_derivative:
            yield from thing.long.replaced.values() if thing.position == 0 else ()
            return
        seen.add(id(thing))
        if isinstance(thing, Array):
            yield thing
        found = opened(thing)
        for child in [thing.payload] if isinstance(thing, Maybe) else found[1] if found else ():
            yield from _arrays_in(child, seen)


def writes_so_far() -> PendingWrites:
    """Only a replay needs the values of the changes. Any other staging asks just whether there are some."""
    state = session()
    arrays = state.inputs.written() if state.has_writes else []
    writes: PendingWrites = [(Write(source, assign), [value]) for source, value in arrays]
    for target, make, value in state.world.changes():
        shown = Deferred(last, [value if state.is_replay else None])
        writes.append((Write(target, partial(_make_change, make, shown.run)), shown.operands))
    return writes


def _make_change(make: Callable[..., object], run: Callable[..., object], target: object, *values: object) -> None:
    make(target, run(iter(values)))


def guard_memory() -> None:
    """Code that writes or gives views was staged as if the arrays from outside were apart, and laid out as now."""
    state = session()
    guard_identities()
    arrays = state.inputs.arrays
    written = {each.source: each.original for each in arrays if each.array.cell.was_written}
    groups = [group for long in state.inputs.long_lists for group in long.groups]
    guard_apart(are_apart, written, ((group, path) for group in groups for path in group.arrays))
    for are_mirrors in (False, True) if state.has_writes else ():
        alike = [each for each in arrays if isinstance(each.original, Mirror) == are_mirrors]
        alike.sort(key=lambda each: not each.array.cell.was_written)
        if len(alike) > 1 and (count := sum(each.array.cell.was_written for each in alike)):
            if not are_apart(count, *(each.original for each in alike)):
                raise OverlapError(
                    "two arrays from outside overlap in memory, and one is written to",
                    "pass a copy of one of them",
                )
            state.inputs.guard(sig.Holds(partial(are_apart, count), tuple(each.source for each in alike)))
    if (state.has_writes or state.gives_views) and state.trusts_layout:
        contiguous = tuple(
            a.source for a in arrays if a.array.ndim and (not is_array(a.original) or a.original.flags.c_contiguous)
        )
        state.inputs.guard(sig.Holds(_are_contiguous, contiguous))


def _are_contiguous(*arrays: Any) -> bool:
    return all(array.flags.c_contiguous for array in arrays)
