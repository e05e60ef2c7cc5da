"""Strategies that make the text of a function `f` from the grammar."""

import re
from functools import cache
from typing import NamedTuple

from hypothesis import strategies as st

from fuzzing.grammar import (
    CANCELLING,
    CAUGHT,
    DISCRETE,
    FORMS,
    HELPERS,
    INEXACT,
    LEAVES,
    LOOPS,
    PARAMETERS,
    RAGGED,
    STATEMENTS,
    VARIABLES,
    WHILES,
)

DEPTHS = (1, 1, 1, 1, 1, 0, 0, 0, 2, 2, 2, 3)
"""How deep a program's blocks may nest. Small programs find more faults for each second of compiling."""
RETURN = "return ..."
"""Stands for the results, which are chosen last."""


class Scope(NamedTuple):
    """What may be written at one place in a program."""

    themes: tuple[str, ...]
    """A program keeps to a few groups of statements, so that they meet each other."""
    deepest: int
    exact: bool
    """Whether to leave out the operations that may round otherwise than NumPy's."""
    depth: int = 0
    in_loop: bool = False
    indices: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()

    def allowed(self, forms):
        return tuple(form for form in forms if not (self.exact and INEXACT.search(form)))

    def leaves(self, kind):
        own = {"index": self.indices, "row": self.rows}.get(kind)
        return (*own * 6, *LEAVES[kind][:3]) if own else self.allowed(LEAVES[kind])


_one_of = cache(st.sampled_from)


def _chance(draw, percent):
    """Shrinks to false."""
    return draw(_one_of((False,) * (20 - percent // 5) + (True,) * (percent // 5)))


def _filled(draw, form, scope, depth):
    texts = {}

    def fill(hole):
        if not hole[2] or hole[0] not in texts:
            texts[hole[0]] = draw(_expressions(hole[1], scope, depth))
        return texts[hole[0]]

    return re.sub(r"\{(\w+)(:\d)?\}", fill, form)


@cache
@st.composite
def _expressions(draw, kind, scope, depth):
    if kind in CANCELLING and depth and _chance(draw, 40 if scope.exact else 5):
        return _filled(draw, draw(_one_of(tuple(CANCELLING[kind]))), scope, depth - 1)
    if kind in FORMS and _chance(draw, 20 * depth):
        return _filled(draw, draw(_one_of(scope.allowed(FORMS[kind]))), scope, depth - 1)
    return _filled(draw, draw(_one_of(scope.leaves(kind))), scope, max(depth - 1, 0))


@cache
def _sequences(scope):
    return st.lists(_statements(scope), min_size=1, max_size=3 if scope.depth == 0 or scope.deepest == 3 else 2)


def _block(draw, scope, **changes):
    inner = scope._replace(depth=scope.depth + 1, **changes)
    return ["    " + line for lines in draw(_sequences(inner)) for line in lines]


def _simple(draw, scope):
    return [_filled(draw, draw(_one_of(scope.allowed(STATEMENTS[draw(_one_of(scope.themes))]))), scope, 2)]


def _jump(draw, scope):
    jump = draw(_one_of(("break", "continue", RETURN) if scope.in_loop else (RETURN,)))
    return [_filled(draw, "if {condition}:", scope, 1), "    " + jump]


def _branch(draw, scope):
    lines = [_filled(draw, "if {condition}:", scope, 1), *_block(draw, scope)]
    return [*lines, "else:", *_block(draw, scope)] if _chance(draw, 40) else lines


def _counted(indices, i):
    return tuple(i if index == "{i}" else f"({index.format(i=i)})" for index in indices)


def _for(draw, scope):
    i, head = f"i{scope.depth}", draw(_one_of(tuple(LOOPS)))
    indices = _counted(LOOPS[head], i)
    known = {"indices": indices + scope.indices[:3]} if indices else {"rows": (i, i, f"({i} - 1)")}
    lines = [_filled(draw, head.replace("{i}", i), scope, 1), *_block(draw, scope, in_loop=True, **known)]
    return [*lines, "else:", *_block(draw, scope)] if _chance(draw, 5) else lines


def _while(draw, scope):
    i, (test, indices) = f"i{scope.depth}", draw(_one_of(tuple(WHILES.items())))
    head = [f"{i} = 0", _filled(draw, f"while {test.replace('{i}', i)}:", scope, 1), f"    {i} += 1"]
    return head + _block(draw, scope, in_loop=True, indices=(*_counted(indices, i), *scope.indices[:1]))


def _try(draw, scope):
    lines = ["try:", *_block(draw, scope, themes=(*scope.themes, "risks"))]
    lines += [f"except {draw(_one_of(CAUGHT))}:", *_block(draw, scope)]
    lines += [_filled(draw, "    if {condition}: raise", scope, 1)] if _chance(draw, 15) else []
    for clause in ("else:", "finally:"):
        lines += [clause, *_block(draw, scope)] if _chance(draw, 15) else []
    return lines


@cache
@st.composite
def _statements(draw, scope):
    compound = [_jump, _branch, _branch, _for, _for, _while]
    compound += [_for] * (8 >> 2 * scope.depth) * ("elements" in scope.themes) + [_try] * 3 * ("risks" in scope.themes)
    simple = [_simple] * (6 + 12 * scope.depth)
    return draw(_one_of(tuple(simple + compound * (scope.depth < scope.deepest))))(draw, scope)


def _names(text):
    return set(re.findall(r"(?<![\w.])[a-z]\w*", text))


class Program(NamedTuple):
    parameters: tuple[str, ...]
    text: str


@st.composite
def programs(draw, *, ragged, discrete, exact, themes=(*STATEMENTS, "elements")):
    """`ragged` and `discrete` say whether results may have run-time lengths, and other dtypes than floats."""
    chosen = tuple(draw(st.lists(_one_of(themes), min_size=1, max_size=2)))
    scope = Scope(chosen, max(draw(_one_of(DEPTHS)), "elements" in chosen), exact)
    body = [line for lines in draw(_sequences(scope)) for line in lines]

    # Some variables are left out, so that the passes meet dead values and zero cotangents.
    used = _names("\n".join(body))
    results = []
    for name in (*VARIABLES, "y"):
        if name in used and (discrete or name not in DISCRETE) and not _chance(draw, 15):
            results.append(name if ragged or name not in RAGGED else f"np.sum(np.array({name}) ** 2)")
    results = [f"+{name}" if name in ("u", "y") else name for name in results or ["x[0]"]]
    body = [line.replace(RETURN, f"return {', '.join(results)},") for line in [*body, RETURN]]

    for name, start in reversed(VARIABLES.items()):
        if name in _names("\n".join(body)):
            body.insert(0, f"{name} = {start}")
    if "n" in _names("\n".join(body)) and not _chance(draw, 20):  # or else it is a global, and a run-time value
        body.insert(0, "n = len(x)")
    used = {"x", *_names("\n".join(body))}
    parameters = tuple(name for name in PARAMETERS if name in used)
    helpers = [text for text in HELPERS.strip().split("\n\n\n") if re.search(r"def (\w+)", text)[1] in used]
    function = f"def f({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in body)
    return Program(parameters, "\n\n\n".join([*helpers, function]))
