"""xDSL's own ways to make, copy and rewrite ops give IR that Wengert's passes can go on with."""

import tomllib
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, UnitAttr, f64
from xdsl.ir import Block, Region
from xdsl.traits import SymbolTable, is_side_effect_free, is_speculatable
from xdsl.utils.exceptions import VerifyException

from wengert.dialects.control import For, If, loop
from wengert.dialects.effects import Check
from wengert.dialects.functions import Call, FuncOp, function
from wengert.dialects.ir import Yield
from wengert.dialects.locations import location_of
from wengert.dialects.parameters import ParameterAttr
from wengert.dialects.primitives import sin
from wengert.dialects.text import DIALECTS, from_text, functions_of, to_text
from wengert.dialects.types import I64, tensor
from wengert.errors import Site
from wengert.passes.common.simplify import simplify


def names(function):
    return [op.name for op in function.body.nested()]


def test_the_entry_point_offers_every_dialect_under_a_name_of_its_own():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    offered = resolve_name(project["entry-points"]["xdsl.universe"]["wengert"]).all_dialects
    assert {name: load() for name, load in offered.items()} == {d.name: d for d in DIALECTS if d.name != "builtin"}
    assert not offered.keys() & get_all_dialects().keys()


def test_a_module_is_built_with_create():
    def defined(symbol, build):
        block = Block(arg_types=[f64])
        block.add_ops([op := build(block.args), Yield.create(operands=op.results)])
        return FuncOp.create(properties={"sym_name": StringAttr(symbol)}, regions=[Region(block)])

    callee = {"callee": SymbolRefAttr("f")}
    f = defined("f", lambda x: sin.op.create(operands=x, result_types=[f64]))
    g = defined("g", lambda x: Call.create(operands=x, result_types=[f64], properties=callee))
    assert functions_of(ModuleOp([f, g])) == [f, g]
    assert SymbolTable.lookup_symbol(g, "f") is f
    assert names(simplify(g)) == ["wg.sin"]


def test_a_clone_keeps_bounds_and_locations():
    def build(arguments):
        return loop(For, arguments[0] % 10, arguments, (), lambda i, carried, _: [carried[0] + i])

    original = function("f", [tensor(I64, ())], build, location_of((Site("model.py", 3, 4, "f"),)))
    clone = original.clone()
    assert to_text(clone, locations=True) == to_text(original, locations=True)
    cloned = clone.body.yielded[0].producer
    assert (cloned.index.bounds, cloned.index.limit) == ((0, 8), cloned.count)


def test_what_was_known_before_a_rewrite_in_place_is_forgotten():
    module = from_text("""
    wg.func @helper(%c: i1) {
      wg.if(%c) { wg.yield() } { wg.yield() }
      wg.yield()
    }
    wg.func @main(%c: i1) {
      wg.call(%c, callee=@helper)
      wg.yield()
    }
    """)
    helper, main = functions_of(module)
    (call,), (branch,) = main.body, helper.body
    assert not call.effect
    assert is_side_effect_free(call)
    check = Check.create(operands=branch.inputs, properties={"error": ParameterAttr("ValueError")})
    branch.bodies[1].insert_op_before(check, branch.bodies[1].terminator)
    assert not is_side_effect_free(call)
    functions_of(module)
    assert call.effect


def test_only_what_cannot_fault_is_speculatable():
    (parsed,) = functions_of(
        from_text("""
        wg.func @f(%xs: memref<?xf64>, %i: i64) {
          %x = loop.load(%xs, %i) : f64
          %y = wg.sin(%x) : f64
          wg.yield(%y)
        }
        """)
    )
    assert list(map(is_speculatable, parsed.body)) == [False, True]


def test_other_tools_may_attach_attributes():
    built = function("f", [tensor(np.dtype(float), ())], lambda x: [sin(*x)])
    for op in built.walk():
        op.attributes["seen"] = UnitAttr()
    assert all("seen" in op.attributes for op in from_text(to_text(built)).ops.first.walk())


def test_a_created_op_is_verified():
    with pytest.raises(VerifyException, match="expected a region with a block count of 1, got 0"):
        If.create(regions=[Region(), Region()]).verify()
