"""Python's own containers and algorithms, and generators of random numbers that the program seeds."""

import collections
import dataclasses

from tables.core import SAMPLES as CORE


@dataclasses.dataclass
class Pair:
    first: object
    second: object


class Wrapped:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values

    def as_array(self):
        return -self.values

    def __getattr__(self, name):
        raise AttributeError(name)


SAMPLES = CORE | {
    "pair": Pair(0.5, [Pair(1, CORE["v"])]),
    "wrapped": Wrapped(CORE["v"]),
    "queue": collections.deque([1.0]),
    "lengths": collections.defaultdict(float, a=2.0),
}

OTHERS = {
    "remainders": """
        [math.remainder(float(a), 2.0) for a in np.arange(-7, 8) * x / x / 2], math.remainder(v[1], -w[0])
        math.modf(v[1]), queue[0] * x
    """,
    "descriptions": """
        a = v * 2; a.setflags(write=False); a.flags.writeable, v.flags["C"], a.device == "cpu", a.view()
        vars(pair)["first"]
        np.array([e * x for e in np.nditer(m)]), np.emath.log2(w), np.emath.log10(w), np.emath.arctanh(w / 9)
        np.errstate(over="ignore"); before = np.seterr(under="ignore"); np.seterr(**before); np.geterr() == before
    """,
    "containers": """
        d = collections.defaultdict(list); [d[k % 2].append(v[k]) for k in range(3)]; d[0], d[1], d[2], len(d)
        d = collections.defaultdict(lambda: x); d["a"] += v[0]; d["a"], d.get("b", 0), len(d), list(lengths.values())
        c = collections.Counter("abca"); top = c.most_common(1); c.update({"b": x}); top[0][1], c["z"], c.total()
        q = collections.deque(long, maxlen=n); q.appendleft(v[0]); np.mean(q), v[:2] * q, q.popleft(), len(q), list(q)
        q = collections.deque([x, n, 3]); q.rotate(); q[0], q.pop(), sum(q)
        dataclasses.astuple(pair), dataclasses.asdict(pair)["second"][0]["first"], np.sum(wrapped)
        bisect.bisect_left(knots, x), bisect.bisect_right([0, 0.75, 2], x), bisect.bisect_left(["a", "c"], "b")
        heapq.nlargest(2, v), heapq.nsmallest(n, v, key=abs)
        hasattr(wrapped, "other"), getattr(wrapped, "other", x)
        list(v).index(max(v)), ints.tolist().count(3), max(range(5), key=v.__getitem__), np.iterable(v), np.iterable(x)
        sorted(zip(ints, v), reverse=True), list(itertools.dropwhile(lambda a: a > 0, v))
        import sys; sys.float_info.epsilon * x
        m.flat = x; m
    """,
    "draws": """
        r = np.random.default_rng(n); r.random(), r.normal(v, x), r.uniform(x, 2), [r.integers(9) for _ in range(40)]
        r = np.random.default_rng(0); max(v, key=lambda _: r.random())
        r = np.random.RandomState(1); r.randn(2), r.normal(x, size=(2, 1))
    """,
}

REFUSALS = {
    "(collections.Counter(a=x) + collections.Counter())['a']": "`add` of this Counter",
    "list(v * np.nan).count(x * np.nan)": "(?s)identity.*np.isnan",
    "heapq.nlargest(2, np.append(v, np.nan))": "(?s)NaN is among the keys.*np.sort",
    "np.matrix([[1, 2], [3, 4]]) * sq[:2, :2]": "(?s)numpy.matrix.*use np.array",
    "(np.ma.masked_less([1.0, 2.0], 2) * x).sum()": "keep the mask in an array",
    "m.shape = (4, 3); m": "reshape",
}
