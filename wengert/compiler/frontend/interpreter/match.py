"""The patterns of `match`."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from wengert.compiler.frontend.control.regions import branch, for_each_option
from wengert.compiler.frontend.core.choices import Choice
from wengert.compiler.frontend.core.journal import IRRELEVANT, Variable
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.source import captured_names
from wengert.compiler.frontend.core.values import Flag, Maybe, as_flag
from wengert.compiler.frontend.datamodel import objects
from wengert.compiler.frontend.datamodel.containers import items_of
from wengert.compiler.frontend.datamodel.operators import identical, negate, operate, truth
from wengert.compiler.frontend.interpreter.expressions import ExpressionInterpreter


class Matcher:
    """One case's pattern. What it captures is kept aside, since only a match may bind the names."""

    def __init__(self, scope: ExpressionInterpreter, pattern: ast.pattern) -> None:
        self.scope = scope
        self.captures = {name: Variable(session().journal.now, IRRELEVANT) for name in captured_names(pattern)}

    def bind(self) -> None:
        for name, variable in self.captures.items():
            self.scope.frame.assign(name, variable.value)

    def matches(self, pattern: ast.pattern, subject: object) -> Flag:
        if isinstance(subject, Choice):
            return for_each_option(self.matches)(pattern, subject)
        if isinstance(subject, Maybe):
            present, absent = (partial(self.matches, pattern, value) for value in (subject.payload, None))
            return branch(as_flag(subject.present), present, absent)
        self.scope.at(pattern)
        match pattern:
            case ast.MatchValue():
                return truth(operate("eq", subject, self.scope.evaluate(pattern.value)))
            case ast.MatchSingleton():
                return identical(subject, pattern.value)
            case ast.MatchAs(ast.pattern() as inner, name):
                self._capture(name, subject)
                return self.matches(inner, subject)
            case ast.MatchAs() | ast.MatchStar():
                self._capture(pattern.name, subject)
                return True
            case ast.MatchOr():
                return _until(True, [partial(self.matches, option, subject) for option in pattern.patterns])
            case ast.MatchSequence() if isinstance(subject, list | tuple | range):
                return self._sequence(pattern.patterns, list(items_of(subject)))
            case ast.MatchMapping() if isinstance(subject, Mapping):
                return self._mapping(pattern, subject)
            case ast.MatchClass():
                return self._instance(pattern, subject)
        return False

    def _capture(self, name: str | None, value: object) -> None:
        if name is not None:
            session().journal.assign(self.captures[name], value)

    def _all(self, patterns: Iterable[ast.pattern], values: Iterable[object]) -> Flag:
        return _until(False, [partial(self.matches, *pair) for pair in zip(patterns, values, strict=True)])

    def _sequence(self, parts: Sequence[ast.pattern], items: list[object]) -> Flag:
        star = next((k for k, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
        if star is not None and len(items) >= len(parts) - 1:
            end = star + len(items) - len(parts) + 1
            items[star:end] = [session().journal.created(items[star:end])]
        return len(items) == len(parts) and self._all(parts, items)

    def _mapping(self, pattern: ast.MatchMapping, subject: Mapping[object, object]) -> Flag:
        keys = [self.scope.evaluate(key) for key in pattern.keys]
        if not all(key in subject for key in keys):
            return False
        rest = {key: value for key, value in subject.items() if key not in keys}
        self._capture(pattern.rest, session().journal.created(rest))
        return self._all(pattern.patterns, [subject[key] for key in keys])

    def _instance(self, pattern: ast.MatchClass, subject: object) -> Flag:
        cls = self.scope.evaluate(pattern.cls)
        if not call(isinstance, subject, cls):
            return False
        if pattern.patterns and not hasattr(cls, "__match_args__"):
            return self.matches(pattern.patterns[0], subject)
        names = [*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
        if not all(call(hasattr, subject, name) for name in names):
            return False
        values = [objects.get_attribute(subject, name) for name in names]
        return self._all([*pattern.patterns, *pattern.kwd_patterns], values)


def _until(outcome: bool, tests: list[Callable[..., Flag]]) -> Flag:
    """Try the tests in turn, until one gives `outcome`."""
    if not tests:
        return not outcome
    found = tests[0]()
    return branch(found if outcome else negate(found), lambda: outcome, lambda: _until(outcome, tests[1:]))
