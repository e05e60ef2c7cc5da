"""Staging `library.derivatives.operators`."""

from collections.abc import Callable, Sequence

from wengert.compiler import trees
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import value_of
from wengert.compiler.frontend.transforms.regions import Pytree, forbid_changes, results_of, scope_on
from wengert.compiler.function import Outline, Spec
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import sizes
from wengert.errors import CompileError
from wengert.library.derivatives import operators


@intrinsic(operators.filled)
def _filled(template: object, operands: Sequence[object]) -> object:
    return Pytree(template, lambda leaf: leaf is operators.Slot.OPERAND).holding(operands)


@intrinsic(operators.described)
def _described(compute: Callable[[], object]) -> Outline:
    state = session()

    def length(size: Size) -> int | None:
        found = state.inputs.evaluate(size, pins="biu") if isinstance(size, Value) else size
        return None if found is None else int(found)

    with scope_on([]), state.journal.trial() as changes:
        results = results_of(call(compute))
        specs = iter([Spec(tuple(map(length, sizes(x))), x.dtype) for x in map(value_of, results.leaves)])
    state.inputs.symbols.needs_fixed_lengths = True
    forbid_changes(changes, "a function that JAX or torch.func may run again")
    for cls in filter(trees.is_structure, results.tree.classes()):
        raise CompileError(f"a {cls.__name__} cannot hold another framework's arrays", "return its `.as_matrix()`")
    pairs = zip(results.all_leaves, results.flags, strict=True)
    return Outline(results.tree, [next(specs) if flag else state.inputs.pin_identity(leaf) for leaf, flag in pairs])
