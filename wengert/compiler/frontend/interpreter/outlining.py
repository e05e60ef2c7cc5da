"""Helpers as IR functions.

A helper is first staged in line, which keeps all that is known about its arguments. If that made a lot of code and it
is called again, it is staged once more for each abstract signature, as a function, provided that it proves pure.
An exception cannot leave a function, so one that may raise what a `try` around it catches stays in line.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeGuard

from wengert.compiler import trees
from wengert.compiler.frontend.core.folding import created
from wengert.compiler.frontend.core.groups import Unopened, row_of, row_of_staged
from wengert.compiler.frontend.core.scopes import Closure
from wengert.compiler.frontend.core.session import changed, session
from wengert.compiler.frontend.core.values import (
    Arguments,
    Array,
    Keywords,
    Numeric,
    Operand,
    Staged,
    is_weak,
    like,
    value_of,
)
from wengert.dialects import builder
from wengert.dialects.builder import Scope
from wengert.dialects.functions import FuncOp, call, function
from wengert.dialects.ir import Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.thresholds import thresholds

Run = Callable[[Closure, Arguments, Keywords], object]
_PLAIN = (type(None), bool, int, float, str)


class _Outline(NamedTuple):
    function: FuncOp
    captures: list[Value]
    tree: trees.Tree
    results: list[object]
    """The leaves of its result as they were staged, which give each call's results their types."""


@dataclass
class Helper:
    size: int = 0
    is_pure: bool = True
    outlines: dict[Hashable, _Outline] = field(default_factory=dict)


def call_helper(closure: Closure, args: Arguments, kwargs: Keywords, run: Run) -> object:
    state = session()
    if closure.parent is not None or closure.outside.is_library or row_of(closure.outside.source):
        return run(closure, args, kwargs)
    helper = state.helpers.setdefault(closure.outside.function, Helper())
    if helper.size >= thresholds().outlined_ops and helper.is_pure:
        leaves, tree = trees.flatten((tuple(args), dict(kwargs)))
        if (key := _signature(leaves, tree)) is not None:
            if key not in helper.outlines:
                helper.is_pure = False  # until that is proved, which also keeps its recursive calls in line
                raise_sites = state.handler_context.raise_sites if state.handler_context else []
                earlier, made = len(raise_sites), _outline(closure, leaves, tree, run)
                if made is not None and len(raise_sites) == earlier:
                    helper.outlines[key] = made
                del raise_sites[earlier:]
            helper.is_pure = key in helper.outlines
            if helper.is_pure:
                return _call(helper.outlines[key], leaves)
    before = builder.current().emitted
    result = run(closure, args, kwargs)
    helper.size = max(helper.size, builder.current().emitted - before)
    return result


def _is_passed(leaf: object) -> TypeGuard[Operand]:
    return isinstance(leaf, Numeric | float | complex)


def _signature(leaves: Sequence[object], tree: trees.Tree) -> Hashable | None:
    """All that staging could depend on, if that can be told. An array from outside must not have been written."""
    state = session()
    parts: list[object] = []
    for leaf in leaves:
        if isinstance(leaf, Unopened) or row_of_staged(leaf):  # a row's fields are read in the loop, when asked for
            return None
        if _is_passed(leaf) and None not in value_of(leaf).shape:
            parts.append((leaf.layout if isinstance(leaf, Array) else None, value_of(leaf).ty, is_weak(leaf)))
        elif isinstance(leaf, _PLAIN) or (state.inputs.origin(leaf) and not isinstance(leaf, Staged)):
            parts.append((type(leaf), leaf if isinstance(leaf, _PLAIN) else id(leaf)))
        else:
            return None
    if any(argument.array.cell.was_written for argument in state.inputs.arrays):
        return None
    caught = state.handler_context and state.handler_context.classes
    scoped = [variable and variable.value for variable in (state.errstate, state.warning_filters)]
    changes = list(state.world.changes())
    if not all(isinstance(leaf, _PLAIN) for leaf in trees.flatten([scoped, [change.value for change in changes]])[0]):
        return None
    return (
        tree,
        tuple(parts),
        state.derivatives,
        caught,
        repr(scoped),
        tuple(change._replace(value=repr(change.value)) for change in changes),
    )


def _outline(closure: Closure, leaves: Sequence[object], tree: trees.Tree, run: Run) -> _Outline | None:
    state, sites = session(), session().sites
    passed = [leaf for leaf in leaves if _is_passed(leaf)]
    types = types_of(map(value_of, passed))
    with builder.outermost(), changed(holding=()), Scope(types) as scope, state.journal.trial() as changes:
        parameters = [like(leaf, argument) for leaf, argument in zip(passed, scope.arguments, strict=True)]
        cells = {parameter.cell for parameter in parameters if isinstance(parameter, Array)}
        for cell in cells:
            cell.may_be(cells)
        rest = iter(parameters)
        args, kwargs = tree.build(next(rest) if _is_passed(leaf) else leaf for leaf in leaves)
        try:
            result = run(closure, args, kwargs)
        except Exception:  # staged in line, it may know more; if not, it will fail in the same way
            state.move_to(sites)
            return None
        results, result_tree = trees.flatten(result)
        if not _is_fresh(result, parameters) or not all(isinstance(x, (Numeric, *_PLAIN)) for x in results):
            return None
        body = scope.close([x.value for x in results if isinstance(x, Numeric)])
    if changes or any(isinstance(x, Array) and x.cell.was_written for x in parameters):
        return None
    eliminate_dead_code(body)
    captures = body.captures()
    passed_too = [value for value in captures if value.constant is None]

    def build(arguments: Sequence[Value]) -> list[Value]:
        rewriter = Rewriter(dict(zip(passed_too, arguments[len(passed) :], strict=True)))
        rewriter.walk(value.producer for value in captures if value.constant is not None and value.producer)
        return rewriter.inline(body, arguments[: len(passed)])

    made = function(
        closure.__name__.strip("<>"),
        types_of([*body.arguments, *passed_too]),
        build,
        builder.current().location,
    )
    return _Outline(made, passed_too, result_tree, results)


def _is_fresh(result: object, parameters: Sequence[object]) -> bool:
    """Whether the arrays and containers in `result` are new, and shared with nothing else."""
    journal = session().journal
    made = [x.cell for x in trees.flatten(result)[0] if isinstance(x, Array)]
    containers = list(trees.containers(result))
    everything = [*made, *containers, *(x.cell for x in parameters if isinstance(x, Array))]
    return (
        all(not cell.aliases and cell.born >= journal.region_start for cell in made)
        and all(journal.birth(x) >= journal.region_start and not journal.aliases(x) for x in containers)
        and len(set(map(id, everything))) == len(everything)
    )


def _call(outline: _Outline, leaves: Sequence[object]) -> object:
    values = iter(call(outline.function, [*(value_of(leaf) for leaf in leaves if _is_passed(leaf)), *outline.captures]))
    return created(outline.tree, (like(x, next(values)) if isinstance(x, Numeric) else x for x in outline.results))
