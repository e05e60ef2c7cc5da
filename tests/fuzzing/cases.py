"""A case is all that one check needs: a program, its transforms, its arguments, and how it is compiled."""

import hashlib
import itertools
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fuzzing import nestings
from fuzzing.grammar import FLOATS, PARAMETERS
from fuzzing.machines import LOWERED
from fuzzing.nestings import KINDS, Layer, is_mapping, order
from fuzzing.programs import programs

LENGTHS = (3, 1, 2, 4, 5, 7, 8, 9, 9, 15, 16, 17, 17, 19, 31, 32, 33, 33, 65, 130, 1031)
"""Most lie beside a multiple of some vector width."""
BATCHES = (2, 1, 3, 4, 5, 7, 8, 9, 9, 17, 33, 515)
MOST_STEPS = 6000
"""About how many lines NumPy may run for the reference at one point."""
INTEGERS = ("int64", "int32", "uint8", "int8", "int16", "uint32", "uint64")

TIES = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0)
POISONS = (np.inf, -np.inf, np.nan)
REGIMES = ("generic", "generic", "ties", "poisoned", "extreme")
SMOOTH = ("generic", "poisoned")
"""Where differences can check a derivative."""


class Case(NamedTuple):
    text: str
    parameters: tuple[str, ...]
    layers: tuple[Layer, ...]
    lengths: dict[str, int]
    batches: tuple[int, ...]
    """One for each layer, though only those that map use it."""
    floats: str
    integers: str
    seed: int
    lanes: int
    fuses: bool
    lowered: tuple[str, ...]
    """The thresholds by which the compiler treats a small program as it would a large one."""
    oracle: str
    """`numpy` runs the compiled code and `source` the code of `f.source`. `twin` also runs another mode, or a loop."""

    @property
    def order(self):
        return order(layer.kind for layer in self.layers)

    @property
    def digest(self):
        """Equal for cases with the same function, whatever is around it."""
        return hashlib.sha256(self.text[self.text.index("def f(") :].encode()).hexdigest()[:12]

    def twin(self):
        *inner, outer = (layer._replace(kind=KINDS[layer.kind].twin or layer.kind) for layer in self.layers)
        return self._replace(layers=(*inner, outer._replace(kind="loop") if outer.kind == "vmap" else outer))

    def module(self):
        layers = [layer.text(level, self.parameters) for level, layer in enumerate(self.layers, 1)]
        return "\n\n".join([self.text, *layers])

    def __repr__(self):
        settings = ", ".join(f"{name}={value!r}" for name, value in list(self._asdict().items())[3:])
        return f"\n{self.module()}\n# {settings}"

    def _repr_pretty_(self, printer, _):
        printer.text(repr(self))

    def shape(self, name):
        shape = [self.lengths[axis] for axis in PARAMETERS[name]]
        for layer, count in zip(self.layers, self.batches, strict=True):
            if name in layer.mapped:
                shape.insert(len(shape) if layer.axis else 0, count)
        return tuple(shape)

    def points(self):
        """Each regime, with arguments drawn from it."""
        random = np.random.default_rng(self.seed)
        for regime in REGIMES:
            yield regime, {name: self._argument(name, regime, random) for name in self.parameters}

    def _argument(self, name, regime, random):
        shape, n = self.shape(name), self.lengths["n"]
        if name == "p":  # the same at every point, since the code may be specialised on it
            return (3, 0, 1, 5)[self.seed % 4]
        if name == "idx":
            if random.random() < 0.3:
                return np.argsort(random.random(shape), shape.index(n))
            return random.integers(-n * (regime != "generic"), n + (regime == "extreme"), shape)
        if name == "z":
            limits = np.iinfo(self.integers)
            if regime == "extreme":
                return random.choice(
                    np.array([limits.min, limits.max, 0, 1, max(limits.min, -1)], self.integers), shape
                )
            return random.integers(max(limits.min, -4), 9, shape).astype(self.integers)
        dtype = np.dtype("float32" if name == "h" else self.floats if name in FLOATS else float)
        values = random.uniform(-1, 1, shape)
        if regime != "generic":
            huge, tiny = np.finfo(dtype).max ** 0.9, np.finfo(dtype).tiny
            pool = {"ties": TIES, "poisoned": POISONS, "extreme": (*TIES, *POISONS, huge, -huge, tiny * 9, -tiny / 9)}
            share = {"ties": 1, "poisoned": 0.3 / n, "extreme": 0.5}[regime]
            values = np.where(random.random(shape) < share, random.choice(pool[regime], shape), values)
        return values.astype(dtype) if shape else float(values)


def _degree(text):
    """How deep the loops go whose iterations grow with `n`."""
    deepest, around = 0, []
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        around = [level for level in around if level < indent]
        around += [indent] * line.lstrip().startswith(("for ", "while "))
        deepest = max(deepest, len(around) + any(word in line for word in ("vmap", "limited", "items")))
    return deepest


def _fitting(draw, choices, fits):
    choice = draw(st.sampled_from(choices))
    return choice if fits(choice) else max(filter(fits, choices), default=2)


def _lowered(seed):
    """None, or most. Lowering all would always hide some paths, such as scalar code in a task."""
    chosen = np.random.default_rng(seed).random(len(LOWERED)) < 0.75
    return tuple(itertools.compress(LOWERED, chosen)) if seed % 4 else ()


@st.composite
def cases(draw, outermost=nestings.OUTERMOST, oracles=("numpy",) * 8 + ("twin", "source"), **options):
    # Hypothesis draws its simplest choice far more often than the others, and the more so the later it is asked.
    lowered = _lowered(draw(st.integers(0, 999)))
    lanes, fuses = draw(st.sampled_from([(4, True), (8, True), (2, False), (2, True), (4, False), (8, False)]))
    kinds = draw(nestings.nestings(outermost))
    exact = nestings.gives_values(kinds) and draw(st.booleans())
    parameters, text = draw(programs(ragged=set(kinds) == {"jit"}, discrete=not order(kinds), exact=exact, **options))
    layers = tuple(draw(nestings.layers(kind, parameters)) for kind in kinds)

    # Each length is cut down to what the reference, and a dense Jacobian, can afford.
    steps, degree = text.count("\n") * 3 ** order(kinds), _degree(text)
    rank = 2 if "e" in parameters else 1
    dense = sum("by one" in step for kind in kinds for step in KINDS[kind].meaning)

    def fits(n):
        return steps * n**degree <= MOST_STEPS and n ** (rank * (1 + dense)) <= 20_000

    n = _fitting(draw, LENGTHS, fits)
    steps, batches = steps * max(n**degree, n ** (rank * (1 + dense)) // 500), []
    for kind in kinds:
        batches.append(_fitting(draw, BATCHES, lambda b, s=steps: s * b <= MOST_STEPS) if is_mapping(kind) else 1)
        steps *= batches[-1]

    oracle = draw(st.sampled_from(oracles))
    return Case(
        text,
        parameters,
        layers,
        lengths={"n": n, "r": draw(st.sampled_from([2, 1, 3, 3, 5, 9]))},
        batches=tuple(batches),
        floats=draw(st.sampled_from(["float64"] * 5 + ["float32"])),
        integers=draw(st.sampled_from(INTEGERS)) if "z" in parameters else "int64",
        seed=draw(st.integers(0, 95)),
        lanes=lanes,
        fuses=fuses,
        lowered=lowered,
        oracle="numpy" if oracle == "source" and kinds[-1] in nestings.SPARSE else oracle,
    )
