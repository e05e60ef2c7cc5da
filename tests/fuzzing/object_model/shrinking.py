"""Makes a failing case small, by dropping statements and by putting a part in the place of the whole."""

import ast
import contextlib

from fuzzing.object_model.modules import Case
from fuzzing.object_model.oracle import check


def shrink(case, outcome):
    """The smallest case found that fails in the same way, and its outcome."""
    position, has_shrunk = 0, False
    while True:
        for count, smaller in enumerate(_smaller(case)):
            if count >= position and (found := check(smaller)).verdict == "FAILED" and _way(found) == _way(outcome):
                case, outcome, position, has_shrunk = smaller, found, count, True
                break
        else:
            if not has_shrunk:
                return case, outcome
            position, has_shrunk = 0, False


def _way(outcome):
    """What each side raised at the first difference, if anything."""
    pair = next(pair for pair in zip(outcome.expected, outcome.found, strict=False) if pair[0] != pair[1])
    return [each.partition(",")[0] if each.startswith("raises") else None for each in pair]


def _smaller(case):
    for k in reversed(range(len(case.changes))):
        yield case._replace(changes=case.changes[:k] + case.changes[k + 1 :])
    trees = [ast.parse(part) for part in (case.module, *case.changes)]
    for node in [node for tree in trees for node in ast.walk(tree)]:
        for field, old in ast.iter_fields(node):
            for new in _alternatives(old):
                setattr(node, field, new)
                texts = None
                with contextlib.suppress(ValueError):  # not everything may stand in an f-string
                    texts = list(map(ast.unparse, trees))
                setattr(node, field, old)
                if texts is not None:
                    yield Case(texts[0], tuple(texts[1:]))


def _alternatives(part):
    if isinstance(part, list):
        for k in reversed(range(len(part))):
            if isinstance(part[k], ast.stmt | ast.arg):
                yield part[:k] + part[k + 1 :]
            if isinstance(part[k], ast.If | ast.For | ast.Try | ast.With):
                yield part[:k] + part[k].body + part[k + 1 :]
            yield from ([*part[:k], new, *part[k + 1 :]] for new in _alternatives(part[k]))
    elif isinstance(part, ast.expr) and not isinstance(part, ast.Name | ast.Constant):
        yield ast.Constant(1)
        yield from (child for child in ast.iter_child_nodes(part) if isinstance(child, ast.expr))
