"""The text of the IR: what the compiler prints parses back, verifies, and prints the same."""

import math
import re
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

import wengert as wg
from wengert.dialects import ir
from wengert.dialects.builder import Constant, constant
from wengert.dialects.effects import host_call
from wengert.dialects.elementwise import PRIMITIVES, Elementwise
from wengert.dialects.functions import function
from wengert.dialects.ir import Op
from wengert.dialects.locations import location_of, sites_of
from wengert.dialects.parameters import Host
from wengert.dialects.text import from_text, functions_of, to_text
from wengert.dialects.types import BOOL, C64, DTYPES, F32, F64, I64, LINEAR_MAP, buffer, from_attribute, tensor, vector
from wengert.errors import Site
from wengert.passes.tensor.autodiff.expand import differentiate

LIT_TESTS = Path(__file__).parents[2] / "lit_tests"


def reprinted(text, locations=False):
    module = from_text(text)
    module.verify()
    return to_text(module, locations)


def generic(module, locations=False):
    Printer(stream=(stream := StringIO()), print_generic_format=True, print_debuginfo=locations).print_op(module)
    return stream.getvalue()


def energy(x):
    return np.sum(np.sin(x) * x**2)


def recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += 0.5 * np.tanh(y[i - 1])
    return np.sum(y)


def square_root(a):
    if a < 0.0:
        raise ValueError('no "real" √a\n')
    x = a
    while abs(x * x - a) > 1e-12:
        x = 0.5 * (x + a / x)
    return x


def layer(w, x):
    return np.sum(np.max(np.tanh(x @ w.T), axis=1))


def polar(z):
    return np.stack([z[0] * np.cos(z[1]), z[0] * np.sin(z[1])])


def selections(x, indices):
    return np.sum(x[indices] ** 2) + np.sum(np.exp(x[x > 0.0]))


def prefixes(x):
    total = 0.0
    for i in range(len(x)):
        total += np.sum(np.sin(x[:i] * total))
    return total


def report(x):
    print("x is", x)
    return x.astype(np.int8), x[::-1] > 0, np.zeros((0, 3)), x * np.linspace(-np.pi, 1e300, 40)


X = np.zeros(40)
PROGRAMS = {
    "gradient": (wg.grad(energy), X),
    "threads": (wg.value_and_grad(energy), wg.Spec((1_000_000,), np.float32)),
    "hessian": (wg.hessian(energy), X),
    "in_place": (wg.grad(recurrence), X),
    "while_in_lanes": (wg.vmap(wg.grad(square_root)), X),
    "products": (wg.grad(layer), np.zeros((32, 32)), np.zeros((64, 32))),
    "batched_jacobian": (wg.batched_jacobian(polar, primal=True), np.zeros((50, 2))),
    "selections": (wg.grad(selections), X, np.zeros(30, int)),
    "ragged_tape": (wg.grad(prefixes), X),
    "effects": (wg.jit(report), X),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_stage_of_a_program_round_trips(name):
    compiled, *arguments = PROGRAMS[name]
    for stage in ("parsed", "differentiated", "optimized", "loops", "kernels"):
        text = compiled.ir(*arguments, stage=stage)
        assert reprinted(text) == text, stage
        assert reprinted(generic(from_text(text).clone())) == text, stage


def test_the_example_in_the_docstring_is_valid():
    example = "\n".join(line for line in ir.__doc__.splitlines() if line.startswith("    "))
    assert [op.name for op in functions_of(from_text(example))[0].body] == ["wg.map", "wg.reduce"]


def test_source_locations_round_trip():
    sites = (Site('a "model".py', 10, 4, "loss"), Site("größe.py", 3, 11, "<lambda>"))
    built = function("f", [tensor(F64, ())], lambda x: [PRIMITIVES["sin"](*x)], location_of(sites))
    text = to_text(built, locations=True)
    assert reprinted(text, locations=True) == text
    (parsed,) = functions_of(from_text(text).clone())
    assert [sites_of(op.location) for op in parsed.body] == [sites]


@pytest.mark.parametrize("description", ["", "größe", 'the "größe"\n', "back\\slash"])
def test_strings_round_trip(description):
    text = to_text(function("größe", [], lambda _: host_call(Host(description, print), []) or []))
    assert '@"größe"' in text
    (parsed,) = functions_of(from_text(text))
    assert [op.function for op in parsed.body] == [description]


def extremes(dtype):
    if dtype == BOOL:
        return np.array([True, False])
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    info = np.finfo(dtype)
    finite = [0.0, 0.1, 1e16, 1e-7, info.max, info.smallest_normal, info.smallest_subnormal, 1 + info.eps]
    return np.array([*finite, *np.negative(finite), math.inf, -math.inf, math.nan], dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_constants_keep_their_bits(dtype):
    values = extremes(dtype)
    arrays = [values, values.reshape(1, -1, 1), *values, *(np.zeros(shape, dtype) for shape in (0, (0, 3), (2, 0, 3)))]
    text = to_text(function("f", [], lambda _: [constant(array, dtype) for array in arrays]))
    assert reprinted(text) == text
    (parsed,) = functions_of(from_text(generic(from_text(text))))
    for value, array in zip(parsed.body.yielded, arrays, strict=True):
        assert isinstance(value.producer, Constant)
        found = value.producer.value.array
        assert (found.dtype, found.shape, found.tobytes()) == (dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_types_are_recovered_from_their_attributes(dtype):
    for ty in (tensor(dtype, ()), tensor(dtype, (0, None, 3)), vector(dtype, 4), buffer(dtype), LINEAR_MAP):
        assert from_attribute(ty.attribute) is ty


@pytest.mark.parametrize("primitive", PRIMITIVES.values(), ids=PRIMITIVES)
def test_every_primitive_round_trips_and_checks_its_operands(primitive):
    dtype = (
        F32 if "f" in primitive.kinds else I64 if "i" in primitive.kinds else C64 if "c" in primitive.kinds else BOOL
    )
    dtypes = [BOOL] * primitive.conditions + [dtype] * (primitive.arity - primitive.conditions)
    types = [tensor(each, (3,)) for each in dtypes]
    text = to_text(function("f", types, lambda operands: [primitive(*operands, dtype=np.dtype(np.int32))]))
    assert reprinted(text) == text

    one_more = re.sub(rf"{primitive.op.name}\((%\w+)", rf"{primitive.op.name}(\1, \1", text)
    with pytest.raises(VerifyException, match=f"expected an operand count of {primitive.arity}, got"):
        reprinted(one_more)


def test_every_other_op_has_an_example_that_round_trips():
    shown = set()
    for dialect in ("tensor", "loop", "device"):
        shown |= {op.name for op in from_text((LIT_TESTS / "dialects" / f"{dialect}.mlir").read_text()).walk()}
    missing = [name for name, op in Op.registry.items() if name not in shown and not issubclass(op, Elementwise)]
    assert not missing, "add these to tensor.mlir, loop.mlir or device.mlir in lit_tests/dialects"


def test_forward_mode_refuses_an_op_that_has_no_rule():
    """It was not written to be differentiated, and taking it for linear would give a wrong number."""
    text = """
    wg.func @main(%x: f64) {
      %y, %dy = wg.jvp(%x, %x) : f64, f64 (%a: f64) {
        %b = loop.libm(%a, function="sin") : f64
        wg.yield(%b)
      }
      wg.yield(%dy)
    }
    """
    with pytest.raises(wg.CompileError, match=r"loop\.libm is missing from the table"):
        differentiate(*functions_of(from_text(text)))
