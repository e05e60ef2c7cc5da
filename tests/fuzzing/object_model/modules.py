"""Composes the grammar's rules into a small module, with a function `f` and the changes between its calls."""

import random
import re
import textwrap
from typing import NamedTuple

from fuzzing.object_model import grammar

DEPTH = 4
"""Below this many rules, only the simplest are chosen."""

_HOLE = re.compile(r"<([a-z]+)(?: (\w+))?>")
_WORDS = {"literal", "scalar", "index", "arithmetic", "comparison", "name", "enum", "cache"}
"""Kinds that lead to nothing larger."""


class Case(NamedTuple):
    module: str
    changes: tuple[str, ...]
    """`f` is called before the first, and after each."""


def case(seed):
    return _Module(random.Random(seed)).case()


def _weight(rule):
    return sum(kind not in _WORDS for kind, _ in _HOLE.findall(rule.text + rule.definitions))


class _Module:
    def __init__(self, generator):
        self.random = generator
        self.definitions, self.changes, self.parameters = [], [], ["x", "a"]
        self.classes, self.instances = [], []
        self.names = 0

    def case(self):
        start = f"x = {self.random.choice(['0.0', '1.0', '1.0', '-1.5', '2', 'np.float64(0.5)'])}"
        body = self.expand("    <entry>", 0)
        offered = self.changes + self.random.sample(grammar.ARGUMENT_CHANGES, 1)
        chosen = self.random.sample(offered, min(len(offered), 3))
        changes = tuple(self.apply(change, DEPTH - 1) for change in chosen)
        function = f"def f({', '.join(self.parameters)}):\n{body}"
        return Case("\n".join([start, "a = np.array([0.0, 1.5, -2.0])", *self.definitions, function]), changes)

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def named(self, rule, **names):
        """The rule with its names filled in."""

        def fill(text):
            return re.sub(r"\$([A-Za-z]+)", lambda m: names.setdefault(m[1], self.fresh(m[1])), text)

        return grammar.Rule(fill(rule.text), fill(rule.definitions), tuple(map(fill, rule.changes)))

    def apply(self, rule, depth, **names):
        rule = self.named(rule, **names)
        if rule.definitions:
            self.definitions.append(self.expand(rule.definitions, depth))
        self.changes += map(grammar.Rule, rule.changes)
        return self.expand(rule.text, depth)

    def choose(self, rules, depth):
        if depth >= DEPTH or self.random.random() < (depth - 1) / DEPTH:
            least = min(map(_weight, rules))
            rules = [rule for rule in rules if _weight(rule) == least]
        return self.random.choice(rules)

    def expand(self, text, depth):
        def fill(hole):
            kind, member = hole.groups()
            if kind in ("class", "instance", "member"):
                made = getattr(self, f"new_{kind}")(member, depth + 1)
            else:
                made = self.apply(self.choose(grammar.RULES[kind], depth), depth + (kind not in ("entry", "result")))
            line = text[text.rfind("\n", 0, hole.start()) + 1 :]
            return made.replace("\n", "\n" + line[: len(line) - len(line.lstrip())])

        return _HOLE.sub(fill, text)

    def new_member(self, member, depth, owner="K"):
        return self.apply(self.random.choice(grammar.MEMBERS[member]), depth, K=owner)

    def earlier(self, made, member):
        """Sometimes, the name of one that was made for the same member."""
        fitting = [name for name, wanted in made if member in (wanted, None)]
        return self.random.choice(fitting) if fitting and self.random.random() < 0.5 else None

    def new_class(self, member, depth):
        if name := self.earlier(self.classes, member):
            return name
        name, member = self.fresh("K"), member or self.random.choice(list(grammar.MEMBERS))
        if inherits := depth < DEPTH and self.random.random() < 0.3:
            base = self.new_class(member, depth + 1)
            head = self.apply(self.random.choice(grammar.HEIRS), depth, K=name, Base=base, member=member)
        else:
            head = self.apply(self.random.choice(grammar.ROOTS), depth, K=name)
        members = [member] * (self.random.random() < (0.5 if inherits else 0.9))
        members += self.random.sample(list(grammar.MEMBERS), depth < DEPTH and self.random.random() < 0.3)
        bodies = [textwrap.indent(self.new_member(each, depth, name), "    ") for each in members]
        self.definitions.append("\n".join([head, *bodies]))
        self.classes.append((name, member))
        self.offer(grammar.CLASS_CHANGES, K=name, member=member)
        return name

    def new_instance(self, member, depth):
        """One that is made on the spot, a global or an argument."""
        if name := self.earlier(self.instances, member):
            return name
        owner = self.new_class(member, depth)
        if self.random.random() < 0.3:
            return f"{owner}(x)"
        name = self.fresh("o")
        self.definitions.append(self.expand(f"{name} = {owner}(<literal>)", depth))
        self.instances.append((name, member))
        self.parameters += [name] * (self.random.random() < 0.5)
        self.offer(grammar.INSTANCE_CHANGES, o=name, member=member or "p")
        return name

    def offer(self, changes, **names):
        self.changes += [self.named(change, **names) for change in self.random.sample(changes, 2)]
