"""The patterns of `match`."""

import ast
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from wengert.compiler.frontend import objects
from wengert.compiler.frontend.control import Flag, branch
from wengert.compiler.frontend.expressions import Expressions
from wengert.compiler.frontend.operators import identical, negate, operate, truth
from wengert.compiler.frontend.sequences import rows_of
from wengert.compiler.frontend.session import call, session


def matches(scope: Expressions, pattern: ast.pattern, subject: Any) -> Flag:
    """Whether `subject` fits the pattern, whose names are then bound."""

    def bind(name: str | None, value: Any) -> bool:
        if name is not None:
            scope.frame.assign(name, value)
        return True

    def all_of(pairs: Iterable[tuple[ast.pattern, Any]]) -> Flag:
        return _until(False, [lambda pair=pair: matches(scope, *pair) for pair in pairs])

    scope.at(pattern)
    match pattern:
        case ast.MatchValue():
            return truth(operate("eq", subject, scope.evaluate(pattern.value)))
        case ast.MatchSingleton():
            return identical(subject, pattern.value)
        case ast.MatchAs() | ast.MatchStar():
            inner = getattr(pattern, "pattern", None)
            return bind(pattern.name, subject) and (inner is None or matches(scope, inner, subject))
        case ast.MatchOr():
            return _until(True, [lambda option=option: matches(scope, option, subject) for option in pattern.patterns])
        case ast.MatchSequence(parts) if isinstance(subject, list | tuple | range):
            items = list(call(tuple, subject) if rows_of(subject) else subject)
            star = next((k for k, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
            if star is not None and len(items) >= len(parts) - 1:
                end = star + len(items) - len(parts) + 1
                items[star:end] = [session().journal.created(items[star:end])]
            return len(items) == len(parts) and all_of(zip(parts, items, strict=True))
        case ast.MatchMapping() if isinstance(subject, Mapping):
            keys = [scope.evaluate(key) for key in pattern.keys]
            rest = session().journal.created({key: value for key, value in subject.items() if key not in keys})
            present = all(key in subject for key in keys) and bind(pattern.rest, rest)
            return present and all_of(zip(pattern.patterns, (subject[key] for key in keys), strict=True))
        case ast.MatchClass() if truth(call(isinstance, subject, cls := scope.evaluate(pattern.cls))):
            if pattern.patterns and not hasattr(cls, "__match_args__"):
                return matches(scope, pattern.patterns[0], subject)
            names = [*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
            values = [objects.get_attribute(subject, name) for name in names]
            return all_of(zip([*pattern.patterns, *pattern.kwd_patterns], values, strict=True))
    return False


def _until(outcome: bool, tests: list[Callable[..., Flag]]) -> Flag:
    """Try the tests in turn, until one gives `outcome`."""
    if not tests:
        return not outcome
    found = tests[0]()
    return branch(found if outcome else negate(found), lambda: outcome, lambda: _until(outcome, tests[1:]))
