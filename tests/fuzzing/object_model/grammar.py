"""The constructs, as templates of source.

`<kind>` stands for any rule of that kind, and `$name` for a fresh name. `<instance m>` is an object whose class is
likely to have the member `m`. The number `x` and the array `a` are globals as well as parameters, so any expression may
stand anywhere. A rule may bring definitions for the module, and changes that may be made to them between two calls.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    text: str
    definitions: str = ""
    changes: tuple[str, ...] = ()


def rule(text, definitions="", *changes):
    return Rule(text, definitions, changes)


def each(text):
    """A rule for each line, or for each part of one between semicolons."""
    return [Rule(part.strip()) for line in text.strip().splitlines() for part in line.split(";")]


_MODULES = "abc collections copy dataclasses enum functools math numbers operator sys types typing"
IMPORTS = {"np": "import numpy as np"} | {name: f"import {name}" for name in _MODULES.split()}

_REBINDINGS = ("$g = <literal>", "$g = <scalar>", "del $g")
_REDEFINITIONS = (
    "$h = lambda x: <number>",
    "$h.__code__ = (lambda x: <number>).__code__",
    "$h = <function>",
    "del $h",
)
_CACHED = ("$h.cache_clear()", "$g = <literal>", "$g = <literal>; $h.cache_clear()", "$h(x)")
_MODULE = '$m = types.ModuleType("$m"); $m.k = <literal>; patch(sys.modules, "$m", $m)'
_MODULE_CHANGES = (_MODULE, "$m.k = <literal>", "del $m.k", "del $m.k; $m.__getattr__ = lambda name: <literal>")
_ENUM_CHANGES = ("$E.A.k = <literal>", "del $E.A.k", "$E.k = <literal>", "$E.m = lambda self, x: <number>")
_ENUM = (
    "class $E(<enum>):\n    A = 1\n    B = 2\n    def m(self, x):\n        return <number> + self.value\n"
    "$E.A.k = <literal>"
)

RULES = {
    "literal": each("0; 1; 2; 3; -1; 0.0; 0.5; 1.0; 2.5; -1.5; 4.0"),
    "scalar": each("""
        <literal>; <literal>; True; False; np.float64(<literal>); np.float32(<literal>); np.int64(<literal>)
        np.array(<literal>); np.bool_(<literal>); np.int8(<literal>)
    """),
    "index": each("0; 1; -1; 3; int(x); True"),
    "arithmetic": each("+; +; -; *"),
    "comparison": each("<; <=; ==; !=; >"),
    "enum": each("enum.Enum; enum.IntEnum; enum.Flag; float, enum.Enum"),
    "cache": each("functools.cache; functools.lru_cache(2); functools.lru_cache(typed=True)"),
    "name": each("""
        "p"; "m"; "v"; "shape"; "ndim"; "dtype"; "real"; "T"; "size"; "item"; "__len__"; "__iter__"; "__call__"
        "__name__"; "__dict__"; "__array__"; "__float__"; "__index__"; "__getitem__"; "__add__"; "__hash__"; "mro"
        "value"; "keys"; "append"; "is_integer"; "bit_length"; "_fields"; "__slots__"; "__bool__"; "numerator"; "base"
    """),
    "type": each("""
        int; float; bool; complex; str; tuple; list; dict; object; type; np.ndarray; np.generic; np.floating; np.float64
        np.integer; np.bool_; numbers.Number; numbers.Real; numbers.Integral; collections.abc.Sequence; enum.Enum
        collections.abc.Iterable; collections.abc.Sized; collections.abc.Callable; collections.abc.Hashable
        typing.SupportsFloat; typing.SupportsIndex; types.FunctionType; <class>; <class>; type(<thing>)
    """),
    "error": [
        *each("ValueError; TypeError; KeyError; IndexError; AttributeError; ZeroDivisionError; StopIteration"),
        rule("$X", "class $X(<error>):\n    pass", "$X = <error>", "$X.__bases__ = (<error>,)"),
        rule("$X", "class $X(<error>):\n    def __init__(self, x=0):\n        super().__init__(x, <number>)"),
    ],
    "handled": each("""
        <error>; <error>; Exception; Exception; (<error>, <error>); LookupError; ArithmeticError; NameError
        (TypeError, AttributeError); BaseException
    """),
    "number": [
        *each("""
            x; x; <literal>; (<number> <arithmetic> <number>); (<number> <arithmetic> x); (<number> / <number>)
            (<number> if <condition> else <number>); (1.0 if <condition> else 2.0); (x if <condition> else -x)
            <array>[<index>]; np.sum(<array>); len(<array>); float(<thing>); int(<thing>); len(<thing>)
            np.ndim(<thing>); <function>(<number>); <function>(x); <function>(<literal>); <function>(x=<number>)
            <instance>.v; <instance p>.p; <instance p>.p; <instance p>.p; <class p>.p; type(<instance p>).p
            <instance m>.m(<number>); <instance m>.m(x); <class m>.m(<instance>, x); <instance __call__>(<number>)
            getattr(<instance p>, "p", <number>); getattr(<thing>, "ndim", <literal>); vars(<instance>).get("v", x)
            <instance __getattr__>.q; getattr(<instance __getattr__>, "q", x); operator.attrgetter("p")(<instance p>)
            (<instance __add__> + <operand>); (<operand> + <instance __radd__>)
            (<instance __add__> + <instance __radd__>); (<instance __mul__> * <operand>)
            (<operand> * <instance __rmul__>); (-<instance __neg__>); abs(<instance __abs__>)
            float(<instance __float__>); math.floor(<instance __float__>); len(<instance __len__>)
            <instance __getitem__>[<index>]; sum(<instance __iter__>); a[<instance __index__>]
            sum([<instance __radd__>, x]); np.sum(<instance __array__>); max(<instance __lt__>, <instance __lt__>).v
            (<instance __bool__> and x or <number>); copy.copy(<instance>).v; copy.deepcopy(<instance p>).p
            dataclasses.replace(<instance>, v=x).v; <instance>._replace(v=x).v; {<thing>: x, 1: 2.5}[<thing>]
            sum(<number> for x in <sequence>); [h() for h in [lambda: k for k in <sequence>]][0]; <sequence>[<index>]
            <instance __getitem__>[x:]; operator.methodcaller("m", x)(<instance m>); len(str(<thing>)[:1])
            int(<instance __int__>); round(<instance __round__>); math.sin(<instance __float__>)
            (f"{<instance __str__>}" == "four"); (<instance __pow__> ** <operand>); (<instance __matmul__> @ a)
            sum(reversed(<sequence>)); min(<sequence>); sorted([<instance __lt__>, <instance __lt__>])[0].v
            {<instance __hash__>: x}.get(<instance __hash__>, 7.0); np.float64(<thing>); np.sum(<thing>)
            np.size(<thing>); next(iter(<thing>), x); <thing>.real; len(range(<thing>)); (<thing> <arithmetic> <thing>)
            (-<thing>); <thing>[<index>]; <thing>(x); <type>(x); (<thing> or x); sum(map(<function>, <sequence>))
            functools.reduce(operator.add, <sequence>); dataclasses.astuple(<instance>)[0]
        """),
        rule("$g", "$g = <scalar>", *_REBINDINGS),
        rule("$g", "", "$g = <literal>"),
        rule('$d["k"]', "$d = collections.defaultdict(float, k=<literal>)", "$d.clear()", "$d.default_factory = None"),
        rule('$d.get("k", x)', '$d = {"k": <literal>}', "$d.clear()", '$d["k"] = <scalar>'),
        rule("$n.k", "$n = types.SimpleNamespace(k=<literal>)", "$n.k = <scalar>", "del $n.k"),
        rule("$m.k", _MODULE, *_MODULE_CHANGES),
        rule("$E.A.k", _ENUM, *_ENUM_CHANGES),
        rule("$E(<literal>).m(x)", _ENUM, *_ENUM_CHANGES),
        rule("($E.B * x)", _ENUM),
        rule("math.tau", "", 'patch(vars(math), "tau", <literal>)'),
        rule("np.euler_gamma", "", 'patch(vars(np), "euler_gamma", <literal>)'),
        rule("math.fabs(x)", "", 'patch(vars(math), "fabs", lambda x: <literal>)'),
        rule("abs(x)", "", "abs = lambda x: <literal>"),
        rule("$h.k", "def $h():\n    pass\n$h.k = <literal>", "$h.k = <literal>", "del $h.k"),
        rule("(np.float64(x) / 0.0)", "", 'np.seterr(all="raise")'),
    ],
    "operand": each("x; <number>; <scalar>; a; <instance>"),
    "condition": each("""
        (x > 0); (<number> <comparison> <number>); (not <condition>); (<condition> and <condition>); all(<sequence>)
        <question>; <question>; <question>; <question>; <question>; hasattr(<instance p>, "p"); (<array> is a)
        (<instance> is <instance>); <instance __bool__>; <instance __len__>; callable(<instance __call__>)
        (<instance __eq__> == <operand>); (<operand> != <instance __eq__>); (<instance __lt__> < <operand>)
        (<operand> > <instance __lt__>); (<instance __lt__> >= <instance __lt__>); (x in <instance __contains__>)
        (x in <instance __iter__>); hasattr(<instance __getattr__>, <name>)
    """),
    "question": each("""
        hasattr(<thing>, <name>); hasattr(<thing>, <name>); (getattr(<thing>, <name>, None) is None); callable(<thing>)
        isinstance(<thing>, <type>); isinstance(<thing>, <type>); isinstance(<thing>, <type> | <type>); bool(<thing>)
        (type(<thing>) is <type>); (type(<thing>) is type(<thing>)); (<thing>.__class__ == <type>); (<thing> is None)
        issubclass(<type>, <type>); np.isscalar(<thing>); np.iterable(<thing>); dataclasses.is_dataclass(<thing>)
        (<thing> <comparison> <thing>); (<thing> in <sequence>); (type(<thing>).__name__ < "g")
    """),
    "thing": [
        *each("""
            x; x; a; <number>; <scalar>; <array>; <instance>; <instance p>; <class>; <type>; <function>; <sequence>
            a[0]; (x > 0); None; "text"; {"k": x}; range(2); math; np.sin; a.dtype; <instance m>.m; <error>()
        """),
        rule("$g", "$g = <scalar>", *_REBINDINGS, "$g = None", "$g = np.ones(2)"),
        rule("$E.A", _ENUM, *_ENUM_CHANGES),
    ],
    "sequence": [
        *each("(x, <number>); [<number>, 1]; range(2); a; <instance __iter__>; <instance __getitem__>"),
        rule("$h(x)", "def $h(x):\n    yield x\n    <statement>\n    yield <number>"),
        rule("$s", "$s = [<literal>, <literal>]", "$s.append(<literal>)", "$s[0] = <scalar>", "$s = tuple($s[1:])"),
    ],
    "array": [
        *each("""
            a; a; a; <array>[1:]; <array>[::-1]; <array>[...]; <array>.T; <array>.reshape(-1); <array>.ravel()
            <array>.copy(); np.asarray(<array>); np.array(<array>); <array>.real; (+<array>); np.atleast_1d(<array>)
            <array>.astype(float, copy=False); np.squeeze(<array>); <array>[[0, 1]]; (<array> * <number>)
            (<array> if <condition> else <array>); np.array([<number>, x]); np.asarray(<instance __array__>)
            np.vectorize(<function>)(<array>); np.vectorize(<function>, otypes=[float])(<array>); copy.copy(<array>)
            np.vectorize(lambda x: <literal> if x > 0 else <number>)(<array>); np.ascontiguousarray(<array>)
            np.apply_along_axis(lambda a: <number>, 1, <array>[:, None])
            np.frompyfunc(<function>, 1, 1)(a).astype(float)
        """),
        rule(
            "$w", "$w = np.array([1.0, 2.0, 4.0])", "$w[0] = <literal>", "$w = a", "$w = a[::-1]", "$w = np.arange(3)"
        ),
        rule("$u(a)", "$u = np.frompyfunc(<function>, 1, 1)"),
        rule("$u(a)", "$u = np.vectorize(<function>)", '$u.otypes = "l"'),
    ],
    "function": [
        *each("(lambda x: <number>); (lambda x, k=<number>: x + k); <instance m>.m; <instance __call__>"),
        rule("$h", "def $h(x):\n    <body>", *_REDEFINITIONS),
        rule("$h", "def $h(x):\n    <body>", *_REDEFINITIONS),
        rule("$h", "def $h(x, k=<literal>):\n    return k + <number>", "$h.__defaults__ = (<scalar>,)"),
        rule("$h", "def $h(x, *, k=<literal>):\n    return k * x", '$h.__kwdefaults__["k"] = <scalar>'),
        rule("$h", "def $h(x, k=np.zeros(1)):\n    k += x\n    return k[0]", "$h(1.0)"),
        rule(
            "$h",
            "def $make(k):\n    return lambda x: k + <number>\n$h = $make(<literal>)",
            "$h = $make(<scalar>)",
            "$h.__closure__[0].cell_contents = <scalar>",
            "del $h.__closure__[0].cell_contents",
        ),
        rule("$h", "$g = <literal>\n@<cache>\ndef $h(x):\n    return $g + <number>", *_CACHED),
        rule("$h", "$g = <literal>\n@<cache>\ndef $h(x):\n    return $g + x\n$h(x), $h(1)", *_CACHED),
        rule("$h", "$g = <literal>\n@functools.wraps(<wrapped>)\ndef $h(x):\n    return $g + <number>", *_REBINDINGS),
        rule("$h", "$h = functools.partial(lambda x, k: k + <number>, k=<literal>)", '$h.keywords["k"] = <scalar>'),
        rule(
            "$h",
            "@functools.singledispatch\ndef $h(x):\n    return <number>",
            "$h.register(<type>, lambda x: <literal>)",
            "$h.register(float, lambda x: <literal>)",
        ),
        rule("$h", _MODULE + "\ndef $h(x):\n    import $m\n    return $m.k * x", *_MODULE_CHANGES),
        rule("$h", _MODULE + "\ndef $h(x):\n    from $m import k\n    return k + x", *_MODULE_CHANGES),
        rule(
            "$h",
            "def $h(x):\n    try:\n        import $m\n    except ImportError:\n        return x\n    return $m.k",
            _MODULE,
        ),
    ],
    "wrapped": each("np.sum; np.sin; math.sqrt; abs; np.linalg.norm; <function>"),
    "body": [
        *each("return <number>; return <number>"),
        rule("<statement>\nreturn <number>"),
        rule("<statement>\nreturn x"),
        rule("try:\n    <body>\nexcept <handled>:\n    return <number>"),
        rule("try:\n    <body>\nfinally:\n    if <condition>:\n        return <number>"),
    ],
    "statement": [
        *each("""
            x = <number>; x += <number>; <array>[<index>] = <number>; a[0] = <number>; a += <number>; a = <array>
            np.add(a, 1, out=<array>); <raise>; assert <condition>; x, _ = <sequence>
        """),
        rule("<statement>\n<statement>"),
        rule("a[1] = <number>\nif <condition>:\n    <raise>"),
        rule("if <condition>:\n    <statement>\nelse:\n    <statement>"),
        rule("for _ in <sequence>:\n    <statement>"),
        rule("try:\n    <statement>\nexcept <handled>:\n    <statement>"),
        rule("try:\n    x = <number>\nexcept <handled>:\n    x = -7.0\nelse:\n    <statement>"),
        rule("try:\n    <statement>\nfinally:\n    <statement>"),
        rule("try:\n    <raise>\nexcept <handled> as error:\n    x = len(error.args) + isinstance(error, <error>)"),
        rule("try:\n    <statement>\nexcept <handled>:\n    a[2] = <number>\n    raise"),
        rule("$b = <array>\n$b[0] = <number>\nx = $b[0] + a[0]"),
        rule("$o = <instance __iadd__>\n$p = $o\n$o += <number>\nx = $p.v"),
        rule("$o = <class p>(x)\n$o.p = <number>\nx = $o.p + $o.v"),
        rule("$o = <class p>(x)\n$o.p\n$o.v = <number>\nx = $o.p"),
        rule("$o = <class p>(x)\ndel $o.p\nx = $o.p"),
        rule("$o = <class __setattr__>(x)\n$o.v = <number>\nx = $o.v"),
        rule("$o = <class m>(x)\n$o.m = <function>\nx = $o.m(x)"),
        rule("$o = <class>(<array>)\n$o.v[0] = <number>"),
        rule("$o = <instance __setitem__>\n$o[<index>] += <number>"),
        rule("$o = <class>(x)\n$p = copy.copy($o)\nsetattr($p, <name>, <number>)\nx = $o.v + $p.v"),
        rule("try:\n    <statement>\nexcept <handled> as x:\n    pass"),
        rule("try:\n    <statement>\nexcept <handled> as error:\n    raise <error> from error"),
        rule("def $h():\n    nonlocal x\n    x = <number>\n$h()"),
        rule("match <thing>:\n    case <pattern>:\n        x = <number>\n    case _:\n        x = -3.0"),
        rule('with np.errstate(all="raise"):\n    x = <number> / np.float64(x)'),
    ],
    "pattern": each('float(); int(); [_, _]; {"k": _}; 1; True; None; object(v=_); <class>(_); <class p>(p=_)'),
    "raise": each("raise <error>; raise <error>(x); raise <error>() from None"),
    "result": each("""
        <number>; <number>; <number>; <number>; <number>; <condition>; <question>; (<question>, <question>); <array>
        (<array>, <array>); <instance>
    """),
    "entry": [
        *each("return <result>; return <result>; return <result>"),
        rule("<statement>\nreturn x, <result>"),
        rule("<statement>\nreturn x"),
        rule("try:\n    return <result>\nexcept <handled>:\n    return -9.0"),
    ],
    "value": each("<number>; self.v; (self.v <arithmetic> <number>); (self.v * 2)"),
    "answer": each("<value>; <value>; <value>; NotImplemented"),
}

_INIT = "\n    def __init__(self, x):\n        self.v = x"
_AS_FLOAT = "\n    v = property(float)"

ROOTS = [
    *[rule("class $K:" + _INIT)] * 14,
    rule("class $K:\n    def __init__(self, x):\n        self.__v = x\n    v = property(lambda self: self.__v)"),
    rule("class $K:\n    __array_ufunc__ = None" + _INIT),
    rule("class $K:\n    __array_priority__ = 1" + _INIT),
    rule("@functools.total_ordering\nclass $K:\n    __lt__ = lambda self, other: self.v < other.v" + _INIT),
    rule("@dataclasses.dataclass\nclass $K:\n    v: float\n    w: list = dataclasses.field(default_factory=list)"),
    rule("@dataclasses.dataclass(unsafe_hash=True)\nclass $K:\n    v: float = dataclasses.field(compare=False)"),
    rule("class $K(abc.ABC):" + _INIT),
    rule('class $K:\n    __slots__ = ("v",)' + _INIT),
    rule(
        "class $K(metaclass=$M):" + _INIT,
        "class $M(type):\n    p = <literal>\n    def __len__(cls):\n        return 0",
        "$M.p = <literal>",
        "$M.__instancecheck__ = lambda *_: True",
    ),
    rule("@dataclasses.dataclass\nclass $K:\n    v: float"),
    rule("@dataclasses.dataclass(frozen=True, order=True)\nclass $K:\n    v: float\n    w: float = <literal>"),
    rule("@dataclasses.dataclass(slots=True)\nclass $K:\n    v: float\n    def __post_init__(o):\n        o.v *= 2"),
    rule("class $K(typing.NamedTuple):\n    v: float\n    w: float = <literal>"),
    rule("class $K(types.SimpleNamespace):" + _INIT),
    rule("class $K(Exception):" + _INIT),
    rule("class $K(list):" + _INIT),
    rule("class $K(dict):" + _INIT),
    *(rule(f"class $K({base}):" + _AS_FLOAT) for base in ("float", "int", "np.float64", "np.float32", "np.int64")),
]
"""The heads of classes. An instance is made from one number, and has it as `v`."""

HEIRS = [
    rule("class $K($Base):\n    pass"),
    rule("class $K($Base):\n    __slots__ = ()"),
    rule("class $K($Base):\n    def __init__(self, x):\n        super().__init__(x + 1)"),
    rule("class $K($Mixin, $Base):\n    pass", "class $Mixin:\n    <member $member>"),
]


def _method(name, parameters, *results):
    return [rule(f"def {name}({parameters}):\n    return {result}") for result in results]


MEMBERS = {
    "p": [
        *each("p = <literal>; p = <scalar>"),
        rule("@property\ndef p(self):\n    return <value>"),
        rule("@property\ndef p(self):\n    return getattr(super(), 'p', 1) + 1"),
        rule("@property\ndef p(self):\n    raise <error>"),
        rule("@property\ndef p(self):\n    return self.v\n@p.setter\ndef p(self, x):\n    self.v = <number>"),
        rule("@functools.cached_property\ndef p(self):\n    return <value>"),
        rule("@functools.cached_property\ndef p(self):\n    return self.v + $g", "$g = <literal>", "$g = <literal>"),
        rule("p = $D()", "class $D:\n    def __get__(self, instance, owner):\n        return <number>"),
        rule("__h = <literal>\np = property(lambda self: self.__h)"),
    ],
    "m": [
        *_method("m", "self, x", "<value>", "super().m(x) + 1", "self.p * x", "__class__(x).v"),
        rule("def m(self, x):\n    <body>"),
        rule("@staticmethod\ndef m(x):\n    return <number>"),
        rule("@classmethod\ndef m(cls, x):\n    return cls(x).v + getattr(cls, 'p', 0)"),
        rule("@<cache>\ndef m(self, x):\n    return <value>"),
        rule("m = functools.partialmethod(lambda self, k, x: k + <value>, <literal>)"),
        rule("def __h(self, __k=1):\n    return __k + <value>\ndef m(self, x):\n    return self.__h()"),
        rule("def m(self, x):\n    return x + __$g", "__$g = 1.5\n_$K__$g = 2.5", "_$K__$g = <literal>"),
        rule("def m(self, x):\n    __k = <number>\n    return (lambda **named: __k + len(max(named)))(__k=x)"),
    ],
    **{
        name: _method(name, "self, other", "<answer>", "<answer>", "self.v - getattr(other, 'v', other)")
        for name in ("__add__", "__radd__", "__mul__", "__rmul__", "__pow__", "__matmul__")
    },
    "__iadd__": [
        *_method("__iadd__", "self, x", "<answer>"),
        rule("def __iadd__(self, x):\n    self.v += x\n    return self"),
    ],
    "__eq__": _method("__eq__", "self, other", "<condition>", "self.v == other", "NotImplemented"),
    "__lt__": _method("__lt__", "self, other", "<condition>", "self.v < getattr(other, 'v', other)", "NotImplemented"),
    **{name: _method(name, "self", "<value>") for name in ("__neg__", "__abs__", "__float__", "__round__")},
    "__bool__": _method("__bool__", "self", "<condition>", "bool(self.v > 0)", "False", "<literal>"),
    **{
        name: _method(name, "self", "<index>", "<literal>", "int(self.v)")
        for name in ("__len__", "__index__", "__int__", "__hash__")
    },
    "__str__": [*_method("__str__", "self", '"four"'), *_method("__repr__", "self", '"three"')],
    "__setitem__": [rule("__getitem__ = lambda self, k: a[k]\ndef __setitem__(self, k, x):\n    a[k] = <value>")],
    "__call__": _method("__call__", "self, x", "<value>"),
    "__getitem__": _method("__getitem__", "self, k", "(self.v, <number>)[k]", "a[k]"),
    "__iter__": [
        *_method("__iter__", "self", "iter([self.v, 1])"),
        rule("def __iter__(self):\n    yield <value>\n    yield x"),
    ],
    "__contains__": _method("__contains__", "self, x", "<condition>", "<value>"),
    "__array__": _method("__array__", "self, dtype=None, copy=None", "a", "np.array([self.v, 1.0])"),
    "__getattr__": [
        rule('def __getattr__(self, name):\n    if name in "pq":\n        return <value>\n    raise AttributeError')
    ],
    "__setattr__": [rule("def __setattr__(self, name, x):\n    object.__setattr__(self, name, <number>)")],
}

CLASS_CHANGES = [
    *[rule("$K.$member = vars($Donor)['$member']", "class $Donor:\n    <member $member>")] * 3,
    rule("del $K.$member"),
    rule("$K.$member = <literal>"),
    rule("$K = <class $member>"),
    rule("$K.__bases__ = (<class $member>,)"),
]
INSTANCE_CHANGES = each("""
    $o.v = <scalar>; $o.v = <literal>; del $o.v; $o.$member = <literal>; $o.$member = lambda *_: <literal>
    del $o.$member
    $o.__class__ = <class $member>; $o = <class $member>(<literal>); $o.__dict__ = {"v": <literal>}; $o.$member""")
ARGUMENT_CHANGES = each("x = <scalar>; x = -x; x = x + 1; a[0] = <literal>; a = a[::-1]; a = a.astype(int)")
