"""The loop dialect as LLVM functions.

Each takes the call's context, then a pointer to a structure for its results, then its arguments. It gives a
status: 0, one of the negative ones below, or the number of a failed check, whose details are then in the context.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wengert.compiler.backends.llvm import arithmetic
from wengert.compiler.backends.llvm.access import Place
from wengert.compiler.backends.llvm.module import Module
from wengert.compiler.backends.llvm.parts import loops_apart
from wengert.compiler.backends.llvm.polling import polling_periods
from wengert.compiler.backends.llvm.writer import (
    NULL,
    UNLIKELY,
    Header,
    Term,
    Writer,
    element_type,
    i32,
    i64,
    lane_positions,
    literal,
    stored_type,
    type_of,
)
from wengert.dialects import loop as low
from wengert.dialects.builder import Constant
from wengert.dialects.control import For, If, Loop, While
from wengert.dialects.effects import Check, can_fail
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, contains, reachable
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.linalg import CArgument
from wengert.dialects.ranges import LONGEST, interval
from wengert.dialects.types import BOOL, FLAG
from wengert.passes.analysis.cost import iterations, op_work
from wengert.passes.thresholds import thresholds
from wengert.runtime import calling
from wengert.runtime.cpython import WORD, layout

CONTEXT = Term("ptr", "%context")
STACK_BUFFER, STACK_TOTAL = 16 << 10, 128 << 10
"""The most bytes of a frame that one buffer may take, and that all may."""
LONG_WORK = 100_000
"""The GIL is released before a loop or a product with this much work."""

_BORROWERS = (low.Access, low.Free, low.Gemm, low.ForeignCall, low.Callback, Call)
"""The ops that do not keep a buffer, so that it may be on the stack."""


class Kernel(NamedTuple):
    symbol: str
    checks: list[Check]
    """Status `k` means that `checks[k - 1]` failed."""
    callbacks: list[low.Callback]
    periods: dict[Body, int]
    infallible: set[FuncOp]
    """Those written so far whose status is always 0."""
    parts: set[Op]
    """The loops that become functions."""


def write_kernel(module: Module, main: FuncOp) -> Kernel:
    functions = reachable([main])
    kernel = Kernel(_symbol(main), [], [], polling_periods(functions), set(), loops_apart(functions))
    usual = {main, *(callee for function in functions for callee in _usual_callees(function.body))}
    for function in functions:
        is_nest = any(isinstance(op, low.Parallel | low.Lanes | low.Tasks) for op in function.body)
        _FunctionWriter(module, kernel, function is main or function.is_subroutine or is_nest).function(
            function, function not in usual
        )
    return kernel


def _usual_callees(body: Body) -> Iterator[FuncOp]:
    """Those that are called outside the rare arm of every branch."""
    for op in body:
        if isinstance(op, Call):
            yield op.callee
        for inner in op.bodies[isinstance(op, If) and op.rare :]:
            yield from _usual_callees(inner)


def _symbol(function: FuncOp) -> str:
    return "kernel." + re.sub(r"[^\w]", lambda found: f"${ord(found[0]):x}", function.symbol, flags=re.ASCII)


def structure(values: Sequence[Value]) -> str:
    return "{" + ", ".join(type_of(value.ty) for value in values) + "}"


def _fields(writer: Writer, values: Sequence[Value], pointer: Term) -> Iterator[Term]:
    kind = writer.module.named(structure(values))
    return (writer.let("ptr", f"getelementptr {kind}, {pointer}, i64 0, i32 {k}") for k in range(len(values)))


def unpack(writer: Writer, values: Sequence[Value], pointer: Term) -> list[Term]:
    places = zip(values, _fields(writer, values, pointer), strict=True)
    return [writer.load(type_of(value.ty), place) for value, place in places]


def _leaves_block(op: Op) -> bool:
    return bool(op.regions) or isinstance(op, Call)


def _long_lived(body: Body) -> set[Value]:
    """The values that stay live across many branches, loops and calls. They are parked in the frame.

    They would be spilled anyway, and left to it, LLVM's register allocator takes time quadratic in their number.
    """
    longest = thresholds().register_life
    if sum(map(_leaves_block, body)) <= longest:
        return set()
    born: dict[Value, int] = {}
    found: set[Value] = set()
    passed = 0
    for op in (*body, body.terminator):
        found.update(value for value in op.needs() if passed - born.get(value, passed) > longest)
        passed += _leaves_block(op)
        born.update(dict.fromkeys(op.outputs, passed))
    return found


def _has_unknown_work(op: Op) -> bool:
    sizes = op.inputs[:3] if isinstance(op, low.Gemm) else op.inputs[:1] if isinstance(op, Loop) else ()
    return isinstance(op, While) or any(size.constant is None for size in sizes)


class _FunctionWriter(Writer):
    def __init__(self, module: Module, kernel: Kernel, releases_gil: bool = False) -> None:
        super().__init__(module)
        self.kernel = kernel
        self.terms: dict[Value, Term] = {}
        self.parked: dict[Value, Term] = {}
        self.releases_gil = releases_gil
        self.on_stack: set[Value] = set()
        self.stack_bytes = 0
        self.status = self.slot("i64")
        self.failure = "failed"
        """Where to go once the status is set."""
        self.may_fail = False

    def __getitem__(self, value: Value) -> Term:
        if value in self.parked:
            kind = self.terms[value].type
            return self.pure(kind, f"load {kind}, {self.parked[value]}, align 1")
        return self.terms[value]

    def each(self, values: Sequence[Value]) -> list[Term]:
        return [self[value] for value in values]

    def function(self, function: FuncOp, is_rare: bool) -> None:
        """LLVM is told not to spend time on one that is rare and has no loops."""
        body = function.body
        arguments = [Term(type_of(value.ty), f"%{self.fresh('argument')}") for value in body.arguments]
        self.pack(body.yielded, self.body(body, arguments), Term("ptr", "%results"))
        is_cold = is_rare and not contains(body, lambda op: isinstance(op, Loop))
        if not self.may_fail:
            self.kernel.infallible.add(function)
        self.end(f"@{_symbol(function)}", ["ptr noalias %results", *arguments], "cold noinline optnone " * is_cold)

    def end(self, symbol: str, parameters: Sequence[object], attributes: str = "") -> None:
        self.do("ret i64 0")
        self.start("failed")
        self.do(f"ret {self.load('i64', self.status)}")
        # Without the attribute LLVM would split 512-bit vectors in two on some processors that have them.
        self.finish("i64", symbol, [CONTEXT, *parameters], attributes + '"min-legal-vector-width"="512"', "internal ")

    def pack(self, values: Sequence[Value], terms: Sequence[Term], pointer: Term) -> None:
        for term, place in zip(terms, _fields(self, values, pointer), strict=True):
            self.store(term, place)

    def body(self, body: Body, arguments: Sequence[Term]) -> list[Term]:
        self.terms.update(zip(body.arguments, arguments, strict=True))
        if self.kernel.periods.get(body) == 1:
            self.poll()
        far = _long_lived(body)
        for op in body:
            self.terms.update(zip(op.outputs, self.op(op), strict=True))
            for value in op.outputs:
                if value in far and value not in self.on_stack and self.terms[value].name[0] == "%":
                    self.parked[value] = self.slot(self.terms[value].type)
                    self.store(self.terms[value], self.parked[value])
        return self.each(body.yielded)

    def op(self, op: Op) -> Sequence[Term]:
        match op:
            case Elementwise():
                return [arithmetic.elementwise(self, op, self.spread(op))]
            case Constant():
                return [literal(op.value.array, op.result.dtype)]
            case low.Load():
                return [Place(self, op, self.each(op.place), op.result.ty).load()]
            case low.Store():
                Place(self, op, self.each(op.place), op.stored.ty).store(self[op.stored])
            case If():
                then, otherwise = op.bodies
                weights = UNLIKELY if op.rare else ""
                return self.either(
                    self[op.condition], lambda: self.body(then, ()), lambda: self.body(otherwise, ()), weights
                )
            case Loop():
                return self.apart(op) if op in self.kernel.parts else self.any_loop(op)
            case Call():
                may_fail = op.callee not in self.kernel.infallible
                return self.invoke(_symbol(op.callee), self.each(op.inputs), op.outputs, may_fail)
            case Check():
                self.check(op)
            case low.Alloc():
                return [self.alloc(op)]
            case low.Grow():
                return [self.grow(op)]
            case low.Free():
                if op.source not in self.on_stack:
                    self.call("void", "wg_free", CONTEXT, self[op.source])
            case low.Table():
                return [self.table(op.contents.array.tobytes())]
            case low.Gemm():
                self.gemm(op)
            case low.Fortran():
                self.release_gil_for(i64(op.steps), 1)
                self.fortran(op.symbol, self.each(op.inputs))
            case low.CCall():
                self.release_gil_for(i64(op.steps), 1)
                self.c_call(op)
            case low.Callback():
                return self.callback(op)
            case _:
                return [self.lanewise(op)]
        return ()

    def spread(self, op: Op) -> list[Term]:
        """The operands, with scalars widened to the result's lanes."""
        lanes = op.result.ty.lanes
        return [self[value] if value.ty.lanes == lanes else self.splat(self[value], lanes) for value in op.inputs]

    def lanewise(self, op: Op) -> Term:
        result = op.result.ty
        match op:
            case low.Splat():
                return self.spread(op)[0]
            case low.LaneIndex():
                return lane_positions(result.lanes)
            case low.AcrossLanes():
                return arithmetic.across_lanes(self, op.combiner, result.dtype, op.source.ty.lanes, self[op.source])
        assert isinstance(op, low.Libm), f"{op.name} should have been lowered"
        return arithmetic.libm(self, op.function, result.dtype, result.lanes, self.spread(op))

    # Failure.

    def fail_unless(self, condition: Term, status: Term, details: Sequence[Value] = ()) -> None:
        failed, fine, self.may_fail = self.fresh("fail"), self.fresh("ok"), True
        self.branch(self.binary("xor", condition, 1), failed, fine, UNLIKELY)
        self.start(failed)
        for position, value in enumerate(details):
            term = self.lane(self[value], 0) if value.ty.lanes else self[value]
            self.store(
                self.cast("zext", term, "i8") if term.type == "i1" else term,
                CONTEXT,
                calling.DETAILS + WORD * position,
            )
        self.store(status, self.status)
        self.jump(self.failure)
        self.start(fine)

    def propagate(self, status: Term) -> None:
        self.fail_unless(self.compare("eq", status, 0), status)

    def check(self, op: Check) -> None:
        self.kernel.checks.append(op)
        holds, lanes = self[op.condition], op.condition.ty.lanes
        if lanes:
            holds = arithmetic.across_lanes(self, "bitwise_and", BOOL, lanes, holds)
        self.fail_unless(holds, i64(len(self.kernel.checks)), op.details)

    # Loops.

    def poll(self) -> None:
        """See `polling.ll`."""
        quiet = self.let("i8", f"load atomic i8, {self.offset(CONTEXT, calling.QUIET)} monotonic, align 1")
        with self.when(self.compare("eq", quiet, 0), UNLIKELY):
            self.fail_unless(
                Term("i1", self.call("preserve_mostcc i1", "wg_poll", CONTEXT).name), i64(calling.PYTHON_ERROR)
            )

    def release_gil_for(self, amount: Term, work_each: int) -> None:
        if self.releases_gil:
            with self.when(self.compare("sge", amount, LONG_WORK // max(work_each, 1))):
                self.call("void", "wg_release_gil", CONTEXT)

    def apart(self, op: Loop) -> Sequence[Term]:
        """As a function of its own, which LLVM can compile on another thread."""
        given = {value: self[value] for value in op.needs()}
        passed = {value: term for value, term in given.items() if term.name[0] == "%"}
        part = _FunctionWriter(self.module, self.kernel, self.releases_gil)
        arguments = [Term(term.type, f"%{part.fresh('argument')}") for term in passed.values()]
        part.terms = given | dict(zip(passed, arguments, strict=True))
        part.on_stack, part.stack_bytes = self.on_stack, self.stack_bytes
        part.pack(op.outputs, part.any_loop(op), Term("ptr", "%results"))
        part.end(symbol := self.module.fresh("part"), ["ptr noalias %results", *arguments])
        return self.invoke(symbol[1:], list(passed.values()), op.outputs, part.may_fail)

    def invoke(self, symbol: str, arguments: Sequence[Term], outputs: Sequence[Value], may_fail: bool) -> list[Term]:
        results = self.slot(structure(outputs), 64) if outputs else NULL
        status = self.call("i64", symbol, CONTEXT, results, *arguments, declare=False)
        if may_fail:
            self.propagate(status)
        return unpack(self, outputs, results)

    def any_loop(self, op: Loop) -> Sequence[Term]:
        each = op_work(op) // max(iterations(op), 1)
        if interval(op.count)[1] * each >= LONG_WORK:
            self.release_gil_for(self[op.count], LONG_WORK if isinstance(op, low.Tasks) else each)
        outer = self.releases_gil
        self.releases_gil &= any(map(_has_unknown_work, op.body.nested()))  # otherwise that estimate covered them
        match op:
            case low.Tasks():
                results = self.tasks(op)
            case low.Lanes():
                results = self.lanes(op)
            case _:
                results = self.loop(op)
        self.releases_gil = outer
        return results

    def loop(self, op: Loop) -> Sequence[Term]:
        count, state = self[op.count], [i64(0), *self.each(op.inputs[1:])]
        if (period := self.kernel.periods.get(op.body, 1)) == 1:
            return self.iterations_until(op, state, count)[1:]
        strips = Header(self, state)
        stop = self.intrinsic("smin", self.binary("add nuw nsw", strips.values[0], period), count)
        state = self.iterations_until(op, strips.values, stop)
        done = self.fresh("done")
        for more in ([state[1]] if isinstance(op, While) else []) + [self.compare("slt", state[0], count)]:
            self.branch(more, following := self.fresh("more"), done, UNLIKELY)
            self.start(following)
        self.poll()
        strips.repeat(state)
        self.start(done)
        return state[1:]

    def iterations_until(self, op: Loop, state: Sequence[Term], stop: Term) -> list[Term]:
        """The state, before and after, is the number of iterations taken and then the carries."""
        count, header = self[op.count], Header(self, state)
        iteration, *carried = header.values
        goes_on = self.compare("slt", iteration, stop)
        body, done = self.fresh("body"), self.fresh("done")
        self.branch(self.binary("and", goes_on, carried[0]) if isinstance(op, While) else goes_on, body, done)
        self.start(body)
        backwards = isinstance(op, For) and op.reverse
        index = self.binary("sub nsw", self.binary("sub nsw", count, 1), iteration) if backwards else iteration
        following = self.body(op.body, [index, *carried])
        header.repeat([self.binary("add nuw nsw", iteration, 1), *following])
        self.start(done)
        return header.values

    def lanes(self, op: low.Lanes) -> Sequence[Term]:
        if can_fail(op):
            return self.lanes_with_retry(op)
        count, starts = self[op.count], self.each(op.inputs[2:])

        def step(first: Term, taken: Term, carried: Sequence[Term]) -> list[Term]:
            return self.body(op.body, [first, self.binary("sub nsw", taken, 1), *carried])[1:]

        if interval(op.count)[1] <= op.width:  # what a loop over whole vectors has left
            return [
                i64(0),
                *self.either(self.compare("sgt", count, 0), lambda: step(i64(0), count, starts), lambda: starts),
            ]
        header = Header(self, [i64(0), *starts])
        first, *carried = header.values
        body, done = self.fresh("lanes"), self.fresh("done")
        self.branch(self.compare("slt", first, count), body, done)
        self.start(body)
        following = step(first, self.intrinsic("smin", self.binary("sub nsw", count, first), i64(op.width)), carried)
        header.repeat([self.binary("add nuw nsw", first, op.width), *following])
        self.start(done)
        return [i64(0), *carried]

    def lanes_with_retry(self, op: low.Lanes) -> Sequence[Term]:
        count = self[op.count]
        header = Header(self, [i64(0), i64(op.width), *self.each(op.inputs[2:])])
        first, step, *carried = header.values
        body, retry, done = self.fresh("lanes"), self.fresh("retry"), self.fresh("done")
        self.branch(self.compare("slt", first, count), body, done)
        self.start(body)
        outer, self.failure = self.failure, retry
        last = self.binary("sub nsw", self.intrinsic("smin", self.binary("sub nsw", count, first), step), 1)
        following = self.body(op.body, [first, last, *carried])[1:]
        header.repeat([self.binary("add nuw nsw", first, step), step, *following])
        self.failure = outer
        self.start(retry)
        self.leave_unless(self.compare("sgt", self.load("i64", self.status), 0), outer)  # only a check fails again
        self.leave_unless(self.compare("sgt", last, 0), outer)
        header.repeat([first, i64(1), *carried])
        self.start(done)
        return [i64(0), *carried]

    def tasks(self, op: low.Tasks) -> Sequence[Term]:
        if contains(op.body, lambda inner: isinstance(inner, low.CCall)):  # SciPy takes the GIL to warn
            self.call("void", "wg_release_gil", CONTEXT)
        captures = op.body.captures()
        passed = [value for value in captures if self[value].name[0] == "%"]
        environment = self.slot(structure(passed), 64)
        self.pack(passed, self.each(passed), environment)
        task = _FunctionWriter(self.module, self.kernel)
        task.terms.update(zip(captures, self.each(captures), strict=True))
        task.terms.update(zip(passed, unpack(task, passed, Term("ptr", "%environment")), strict=True))
        task.body(op.body, [Term("i64", "%number")])
        task.end(symbol := self.module.fresh("task"), ["ptr %environment", "i64 %number"])
        self.propagate(self.call("i64", "wg_run_tasks", CONTEXT, Term("ptr", symbol), environment, self[op.count]))
        return ()

    # Memory and libraries.

    def bytes_of(self, length: Value, memory: Value) -> Term:
        """A length that is negative or has overflowed gives a size that the allocator refuses."""
        least, most = interval(length)
        size = self[length] if 0 <= least <= most <= LONGEST else self.intrinsic("umin", self[length], i64(LONGEST))
        return self.binary("mul", size, memory.dtype.itemsize)

    def allocated(self, pointer: Term) -> Term:
        self.fail_unless(self.compare("ne", pointer, NULL), i64(calling.OUT_OF_MEMORY))
        return pointer

    def alloc(self, op: low.Alloc) -> Term:
        size = max(interval(op.length)[1], 1) * op.result.dtype.itemsize
        stays = all(isinstance(user, _BORROWERS) for user in op.result.users)
        if stays and size <= STACK_BUFFER and self.stack_bytes + size <= STACK_TOTAL:
            self.stack_bytes += size
            self.on_stack.add(op.result)
            return self.slot(f"[{size} x i8]", 64)
        return self.allocated(self.call("ptr", "wg_alloc", CONTEXT, self.bytes_of(op.length, op.result)))

    def grow(self, op: low.Grow) -> Term:
        source, wanted = self[op.source], self.bytes_of(op.length, op.result)

        def move() -> list[Term]:
            return [
                self.allocated(self.call("ptr", "wg_grow", CONTEXT, source, self.bytes_of(op.used, op.result), wanted))
            ]

        full = self.compare("ugt", wanted, self.load("i64", source, calling.CAPACITY))
        return self.either(full, move, lambda: [source], UNLIKELY)[0]

    def gemm(self, op: low.Gemm) -> None:
        """Fortran's BLAS is column-major, so it is asked for the transpose: `c' = b' a'`."""
        m, n, k, *rest = self.each(op.inputs)
        dtype = op.matrices[0].dtype
        self.release_gil_for(self.binary("mul", self.binary("mul", m, n), k), 1)
        a, b, c = ([self.offset(rest[i], rest[i + 1], element_type(dtype)), rest[i + 2]] for i in (0, 3, 6))
        flags = [i32(ord("T" if flag else "N")) for flag in reversed(op.transposed)]
        routine = "blas_sgemm" if dtype.itemsize == 4 else "blas_dgemm"
        self.fortran(routine, [*flags, n, m, k, literal(1, dtype), *b, *a, literal(0, dtype), *c])

    def fortran(self, routine: str, arguments: Sequence[Term]) -> None:
        """Everything is passed by reference, and integers have 32 bits."""
        fits = Term("i1", "true")
        for length in dict.fromkeys(term for term in arguments if term.type == "i64"):
            fits = self.binary("and", fits, self.compare("slt", length, 2**31))
        self.fail_unless(fits, i64(calling.TOO_LARGE_FOR_BLAS))
        narrow = [self.cast("trunc", term, "i32") if term.type == "i64" else term for term in arguments]
        self.call("void", routine, *(term if term.type == "ptr" else self.spill([term]) for term in narrow))

    def c_call(self, op: low.CCall) -> None:
        def term(argument: CArgument) -> Term:
            if isinstance(argument, tuple):
                return self.spill(list(map(term, argument)))
            if isinstance(argument, str):
                return address(argument) if argument else NULL
            dtype, given = op.inputs[argument].dtype, self[op.inputs[argument]]
            if given.type in ("i1", "i8", "i16"):  # it is widened in a register, but not on Apple's stack
                return given._replace(type=f"{given.type} {'signext' if dtype.kind == 'i' else 'zeroext'}")
            return given

        def address(symbol: str) -> Term:
            self.module.declare(symbol, "void", [])
            return Term("ptr", f"@{symbol}")

        kind = stored_type(op.inputs[-1].dtype) if op.returns else "void"
        result = self.call(kind, op.symbol, *map(term, op.arguments))
        if op.returns:
            self.store(result, self[op.inputs[-1]])

    def callback(self, op: low.Callback) -> list[Term]:
        """Python is given a word for the context, for each operand, and for each result, which it fills in."""
        position = len(self.kernel.callbacks)
        self.kernel.callbacks.append(op)
        words = self.spill([CONTEXT, *self.each(op.inputs), *[i64(0)] * len(op.outputs)])
        self.call("void", "wg_take_gil", CONTEXT)
        objects = self.load("ptr", CONTEXT, calling.OBJECTS)
        handler = self.load("ptr", objects, layout().tuple_items + WORD * calling.HANDLER)
        result = call_handler(
            self, handler, i64(calling.FIRST_CALLBACK - position), self.cast("ptrtoint", words, "i64")
        )
        self.fail_unless(self.compare("ne", result, NULL), i64(calling.PYTHON_ERROR))
        self.call("void", "Py_DecRef", result)
        places = enumerate(op.outputs, 1 + len(op.inputs))
        found = [self.load("i8" if v.ty is FLAG else type_of(v.ty), words, WORD * k) for k, v in places]
        return [self.compare("ne", t, 0) if v.ty is FLAG else t for t, v in zip(found, op.outputs, strict=True)]


def call_handler(writer: Writer, handler: Term, event: Term, address: Term) -> Term:
    """Call Python's `handler(event, address)`."""
    writer.module.declare("PyObject_CallFunction", "ptr", ["ptr", "ptr", "..."])
    pattern = writer.table(b"LL\0")
    return writer.let(
        "ptr", f"call ptr (ptr, ptr, ...) @PyObject_CallFunction({handler}, {pattern}, {event}, {address})"
    )
