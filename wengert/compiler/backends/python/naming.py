"""Names for generated code. Each value gets one of its own, and then those that are never needed together share one."""

import ast
import keyword
import re
from collections import defaultdict
from collections.abc import Iterable


class Names:
    """Hands out names that are near the wanted ones, and differ from each other and from `taken`.

    A function's names have the module's as their `outer`, and neither ever hides one of the other.
    """

    def __init__(self, taken: Iterable[str] = (), outer: "Names | None" = None) -> None:
        self.taken, self.outer = set(taken), outer
        self.inner: set[str] = set()
        self.families: defaultdict[str, list[str]] = defaultdict(list)
        """The names that were given for each wanted one, in order."""
        self._next: dict[str, int] = {}

    def fresh(self, wanted: str | None) -> str:
        stem = re.sub(r"\W+|^(?=\d)", "_", wanted or "t")
        name = stem if wanted else ""
        others = self.outer.taken if self.outer else self.inner
        while not name or name in self.taken or name in others or keyword.iskeyword(name):
            self._next[stem] = self._next.get(stem, 0) + 1
            name = f"{stem}{'_' * bool(wanted)}{self._next[stem]}"
        self.taken.add(name)
        if self.outer:
            self.outer.inner.add(name)
        if wanted:
            self.families[stem].append(name)
        return name


def _lifetimes(function: ast.FunctionDef) -> dict[str, tuple[float, float]]:
    """The first and last line of each variable. What a line assigns is born half a line after what it reads."""
    spans: dict[str, tuple[float, float]] = {each.arg: (0, 0) for each in function.args.args}

    def visit(node: ast.AST, line: int, loops: tuple[ast.stmt, ...]) -> None:
        line = node.lineno if isinstance(node, ast.stmt) else line
        if isinstance(node, ast.Name):
            now = line + 0.5 * isinstance(node.ctx, ast.Store)
            first, last = spans.get(node.id, (now, now))
            # What was made before a loop is needed by all of its iterations.
            ends = [(loop.end_lineno or 0) + 0.75 for loop in loops if first < loop.lineno]
            spans[node.id] = min(first, now), max(last, now, *ends)
        for child in ast.iter_child_nodes(node):
            visit(child, line, (*loops, node) if isinstance(node, ast.For | ast.While) else loops)

    visit(function, 0, ())
    return spans


class _Renamer(ast.NodeTransformer):
    def __init__(self, renamed: dict[str, str]) -> None:
        self.renamed = renamed

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id = self.renamed.get(node.id, node.id)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        self.generic_visit(node)
        return None if ast.unparse(node.targets[0]) == ast.unparse(node.value) else node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        if isinstance(node, ast.If | ast.For | ast.While) and not node.body:
            node.body = [ast.Pass()]
        return node


def with_shared_names(text: str, names: Names) -> str:
    """A function in which `dx_1 = dx + 1` has become `dx = dx + 1`, if that is the last use of `dx`."""
    function = ast.parse(text).body[0]
    assert isinstance(function, ast.FunctionDef)
    spans, renamed = _lifetimes(function), {}
    parameters = {each.arg for each in function.args.args}
    for stem, family in names.families.items():
        pool = list(dict.fromkeys([stem] * (stem in parameters) + family))
        busy_until = dict.fromkeys(pool, -1.0)
        for name in sorted(filter(spans.__contains__, pool), key=spans.__getitem__):
            first, last = spans[name]
            renamed[name] = name if name in parameters else next(each for each in pool if busy_until[each] < first)
            busy_until[renamed[name]] = last
    return ast.unparse(_Renamer(renamed).visit(function))
