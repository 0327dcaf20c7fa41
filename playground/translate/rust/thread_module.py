"""A SIMT kernel as a cuda-oxide module: its memory, its warps, and its signature."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Self

from playground.diagnostics import CompileError
from playground.ir import ops
from playground.ir.targets import STATIC_SHARED_BYTES
from playground.ir.types import UNSIGNED, WARP_SIZE, Buffer, f16, f32, f64
from playground.ir.values import Access, Address, Field, Message, Value, View, constant
from playground.ir.walk import walk

from ..decompile.generics import Generics
from ..decompile.idioms import recognise
from ..decompile.jumps import use_returns, without_far_jumps
from ..decompile.nodes import Call, Choice, Formula, Routine, Symbol, Term, Update, used
from ..decompile.outlining import outline
from ..decompile.ranges import Ranges
from ..decompile.recording import Recording
from ..decompile.storage import Slot
from ..decompile.text import OPERATORS, Code, Rank, binary, call
from ..decompile.writer import OPT_OUT, Input
from ..subject import Output
from .statements import KEYWORDS, assertion_text, quoted
from .thread_arithmetic import USIZE, ArithmeticUnit, ArithmeticWriter, cast, sizes_among
from .thread_arrays import Arrays, Form, swaps_bits
from .thread_contracts import contract_attributes, imports
from .thread_fragments import Fragments, MmaInstruction
from .thread_groups import Groups
from .thread_pipelines import Pipelines
from .thread_rules import DIALECT, ThreadRules

_FULL_MASK = 0xFFFFFFFF
_RESERVED = (*KEYWORDS, "kernels")
_SPECIALS = {
    "lane": ("warp::lane_id()", "u32"),
    "position.x": ("thread::index_2d_col()", USIZE),
    "position.y": ("thread::index_2d_row()", USIZE),
    "dynamic_shared_bytes": ("shared::dynamic_smem_size()", "u32"),
}
_ATOMICS = {"exch": "swap", "load": "load", "store": "store"}
_ORDERS = {
    "relaxed": "Relaxed",
    "acquire": "Acquire",
    "release": "Release",
    "acq_rel": "AcqRel",
    "seq_cst": "SeqCst",
}
_COMBINERS = {"add": "Sum", "min": "Min", "max": "Max", "and": "BitAnd", "or": "BitOr", "xor": "BitXor"}
_SHARED = "`{}` is shared memory, which is a `static mut`."
_UNCHECKED = "Threads use elements of `{}` other than their own, with no check of the index."
_POINTER = "`{}` is a raw pointer."


def write(recording: Recording, generics: Generics) -> Output:
    body = recognise(recording)
    for rewriter in (Fragments, Pipelines, Groups):
        body = rewriter(recording).run(body)
    arrays = Arrays(recording, body)
    body = ThreadRules(recording, arrays).settle(body)
    unit = ThreadUnit(recording, generics, body, arrays)
    kernel = ThreadWriter(unit, outline(recording, body))
    text = kernel.text()
    parts = [["use super::*;"], unit.constants(), *unit.helpers.values(), text]
    module = unit.in_module(["#[cuda_module]", "mod kernels {"], parts)
    opening = imports("\n".join(line.partition(OPT_OUT)[0] for line in module))
    output = unit.output([*opening, "", *module], "rust", DIALECT, kernel.passed)
    return replace(output, shared_bytes=unit.stage_bytes)


def _stage_bytes(recording: Recording) -> int:
    """The dynamic shared memory for the pipelines' stages, if they are too large to be static."""
    shared = [
        buffer for address in recording.b.declared if (buffer := address.type.points_to[0]).space == "shared"
    ]
    if sum(buffer.nbytes for buffer in shared) <= STATIC_SHARED_BYTES:
        return 0
    if any(buffer.shape is None for buffer in shared):
        raise CompileError(
            f"{DIALECT} has no pipelines, and the kernel already uses the dynamic shared memory that their "
            "stages would need, so this cannot be translated",
            recording.program.span,
            hint="Use fewer stages.",
        )
    needed = max((buffer.scratch_offset or 0) + buffer.nbytes for buffer in shared if buffer.ring)
    recording.notes[
        f"Launch it with {needed:,} bytes of dynamic shared memory, for the pipeline's stages."
    ] = None
    return needed


class ThreadUnit(ArithmeticUnit):
    dialect = DIALECT

    def __init__(self, recording: Recording, generics: Generics, body: ops.Region, arrays: Arrays) -> None:
        super().__init__(recording, generics, body, _RESERVED)
        self.arrays = arrays
        self.ranges = Ranges(recording.program, body)
        self.sizes = sizes_among(body, self.lengths, self.ranges)
        self.symbol_types = {}
        self.stage_bytes = _stage_bytes(recording)

    def is_dynamic(self, buffer: Buffer) -> bool:
        return buffer.space == "shared" and bool(buffer.shape is None or (buffer.ring and self.stage_bytes))

    def has_indices_in(self, buffer: Buffer) -> bool:
        """Whether an index into the array may have come from memory."""
        accesses = (
            op.access for op in self.all_ops if isinstance(op, ops.Load | ops.Store | ops.Atomic | Update)
        )
        return any(
            buffer in each.view.buffers and self.ranges.data.intersection(each.indices) for each in accesses
        )

    def form(self, buffer: Buffer) -> Form | None:
        return self.arrays.forms.get(buffer)


class ThreadWriter(ArithmeticWriter[ThreadUnit]):
    def __init__(self, unit: ThreadUnit, routine: Routine) -> None:
        super().__init__(unit, routine)
        # The references to the thread's own elements, inside the `if let` that gave them.
        self._own: dict[Value, str] = {}

    def prepare(self) -> None:
        use_returns(self.routine)
        self.routine.body = without_far_jumps(self.routine.body)

    def may_nest(self, op: ops.Op, user: ops.Op) -> bool:
        if isinstance(op, ops.Load) and self.unit.form(op.access.view.buffers[0]) is Form.UNCHECKED:
            # The borrow checker refuses a second use of the array within an index or a call.
            return not isinstance(user, Call) and not self.unit.has_indices_in(op.access.view.buffers[0])
        return not isinstance(op, ops.Collective)

    # Arrays

    def variable(self, value: Value) -> Code:
        if isinstance(value, Address):
            return self._pointer(value)
        if value not in self.lengths:
            return super().variable(value)
        view, axis = self.lengths[value]
        if view.rank == 1:
            return Code(f"{self.array(view.base)}.len()")
        if self.unit.form(view.buffers[0]) is Form.OWNED:
            name = self.array(view.base)
            width = Code(f"{name}.row_width() as usize", Rank.CAST)
            return width if axis else binary(Code(f"{name}.len()"), "/", width, Rank.PRODUCT)
        return Code(self.length_parameter(value))

    def _is_static(self, address: Value) -> bool:
        buffer = address.type.points_to[0]
        return (
            self.is_kernel
            and isinstance(address, Address)
            and buffer.space == "shared"
            and not self.unit.is_dynamic(buffer)
        )

    def _static(self, address: Value) -> str:
        return self.unit.global_name(address, self.array(address).upper())

    def _pointer(self, address: Value) -> Code:
        name, buffer = self.array(address), address.type.points_to[0]
        if self._is_static(address):
            self.hazards.append(_SHARED.format(name))
            return call("SharedArray::as_raw_mut_ptr", f"&raw mut {self._static(address)}")
        if not isinstance(address, Address) or buffer.space == "shared":
            return Code(name)
        if self.unit.form(buffer) is Form.SLICE:
            return Code(f"{name}.as_ptr() as *mut {buffer.dtype}", Rank.CAST)
        return Code(f"{name}.as_mut_ptr()")

    def _element(self, access: Access) -> Code:
        address, buffer = access.view.base, access.view.buffers[0]
        name, form = self.array(address), self.unit.form(buffer)
        if not access.indices:
            reference = self._own.get(address) or f"{self._own_element(address)}.unwrap()"
            return Code(f"*{reference}", Rank.UNARY)
        index = self.value(access.indices[0], USIZE)
        if not isinstance(address, Address) or (buffer.space == "shared" and not self._is_static(address)):
            self.hazards.append(_POINTER.format(name))
            return Code(f"*{name}.add({index})", Rank.UNARY)
        if buffer.space == "shared":
            self.hazards.append(_SHARED.format(name))
            return Code(f"{self._static(address)}[{index}]")
        if form is Form.UNCHECKED:
            self.hazards.append(_UNCHECKED.format(name))
            return Code(f"*{name}.get_unchecked_mut({index})", Rank.UNARY)
        return Code(f"{name}[{index}]")

    def _own_element(self, address: Value) -> str:
        name = self.array(address)
        if self.unit.root(address).rank == 1:
            return f"{name}.get_mut(thread::index_1d())"
        return f"{name}.get_mut(thread::index_2d_runtime(&{name}).unwrap())"

    def branch(self, op: ops.If, before: str) -> None:
        """`if i < out.size:` around the thread's own element is what `get_mut` tests."""
        address = self._guarded_array(op)
        if address is None:
            super().branch(op, before)
            return
        self._own[address] = self.fresh(f"{self.array(address)}_own")
        self.block(f"{before}if let Some({self._own[address]}) = {self._own_element(address)}", op.then)
        del self._own[address]

    def _guarded_array(self, op: ops.If) -> Value | None:
        test = self.nested.get(op.condition)
        if op.otherwise or not isinstance(test, ops.Elementwise) or test.name != "lt":
            return None
        index, length = test.operands
        view, _ = self.lengths.get(length, (None, 0))
        if view is None or view.rank != 1 or self.unit.form(view.buffers[0]) is not Form.OWNED:
            return None
        inside = [part for statement in walk(op.then) for part in self.nesting.tree(statement)]
        inside += [inner for part in inside if isinstance(part, Call) for inner in walk(part.routine.body)]
        frames = {getattr(part.span, "frame", None) for part in inside if view.base in used(part)}
        is_free = view.base not in self._own and not any(length in used(part) for part in inside)
        return (
            view.base
            if is_free and frames == {self.routine.frame} and self.unit.arrays.axis_of(index) == "x"
            else None
        )

    def _atomic(self, op: ops.Atomic) -> Code:
        address, dtype = op.access.view.base, op.result.dtype
        held = UNSIGNED[dtype.itemsize] if swaps_bits(op) else dtype
        if self.unit.form(op.access.view.buffers[0]) is Form.ATOMIC:
            target = self._element(op.access).text
        else:
            pointer = f"{self._pointer(address).at(Rank.ATOM)}.add({self.value(op.access.indices[0], USIZE)})"
            pointer += f".cast::<{held}>()" * (held is not dtype)
            self.hazards.append(f"An atomic is made from a pointer into `{self.array(address)}`.")
            target = f"{op.scope.capitalize()}Atomic{held.name.upper()}::from_ptr({pointer})"
        given = [
            self.value(v, dtype.name) if held is dtype else self.method(v, "", "to_bits") for v in op.operands
        ]
        order = f"AtomicOrdering::{_ORDERS[op.order]}"
        if op.operation != "cas":
            return call(f"{target}.{_ATOMICS.get(op.operation, f'fetch_{op.operation}')}", *given, order)
        failure = order.replace("AcqRel", "Acquire").replace("Release", "Relaxed")
        exchange = call(f"{target}.compare_exchange", *given, order, failure)
        old = "old" if held is dtype else f"{dtype}::from_bits(old)"
        return Code(f"match {exchange} {{ Ok(old) | Err(old) => {old} }}", Rank.CHOICE)

    # Threads

    def _special(self, op: ops.Special) -> tuple[str, str]:
        if op.name == "position.x" and self.unit.arrays.domain == 1:
            return "thread::index_1d().get()", USIZE
        if op.name == "warp":
            return (
                "warp::warp_id()"
                if self.unit.arrays.domain == 1
                else "(this_thread_block().thread_rank() / 32)",
                "u32",
            )
        return _SPECIALS.get(op.name, (f"thread::{op.name.replace('.', '_')}()", "u32"))

    def _with_lanes(self, name: str, lanes: Value, *arguments: Code) -> Code:
        if (
            lanes.constant == _FULL_MASK
            and lanes not in self.unit.symbols.terms
            and not name.startswith("match")
        ):
            return call(f"warp::{name}", *arguments)
        return call(f"warp::{name}_sync", self.value(lanes, "u32"), *arguments)

    def _collective(self, op: ops.Collective) -> Code:
        dtype, value = op.result.dtype, self.value(op.value, op.result.dtype.name)
        verb, combiner = "reduce" if op.mode == "reduce" else "scan", _COMBINERS[op.combine]
        if op.group == "warp" and verb == "reduce" and dtype in (f32, f64):
            return call(f"warp::reduce_{combiner.lower()}_{dtype}", value)
        if op.group == "warp":
            return call(
                f"warp_{verb}::<{dtype}, ops::{combiner}, 32>",
                "&this_thread_block().tiled_partition::<32>()",
                value,
            )
        warps = math.prod(self.unit.recording.subject.block or ()) // WARP_SIZE
        scratch = self.unit.global_name(op, "SCRATCH")
        self.emit(f"static mut {scratch}: SharedArray<{dtype}, {warps}> = SharedArray::UNINIT;")
        return call(
            f"block_{verb}::<{dtype}, ops::{combiner}, {warps}>",
            "&this_thread_block()",
            value,
            f"&raw mut {scratch}",
        )

    def statement(self, op: ops.Op) -> None:
        super().statement(op)
        if isinstance(op, ops.Collective) and op.group == "block":
            # Its scratch may be used again, in a loop.
            self.emit("thread::sync_threads();")

    def expression(self, op: ops.Op, kind: str = "") -> Code:
        if isinstance(op, ops.Elementwise):
            return self.elementwise(op, kind)
        if isinstance(op, ops.Special):
            text, own = self._special(op)
            return cast(Code(text), own, kind)
        if isinstance(op, Call):
            code = self.call(op)
            return cast(code, self.unit.result_types[op.routine][0], kind) if len(op.results) == 1 else code
        if isinstance(op, Choice):
            return self.choice(op, kind)
        return cast(self._exchange(op), getattr(op, "result").dtype.name, kind)  # noqa: B009

    def _exchange(self, op: ops.Op) -> Code:
        match op:
            case ops.Load(_, access):
                return self._element(access)
            case ops.Atomic():
                return self._atomic(op)
            case ops.Shuffle(result, mode, lanes, value, selector):
                name = (
                    "shuffle"
                    + f"_{mode}" * (mode != "index")
                    + f"_{result.dtype}" * (result.dtype.name != "u32")
                )
                return self._with_lanes(
                    name, lanes, self.value(value, value.dtype.name), self.value(selector, "u32")
                )
            case ops.Vote(_, lanes, predicate):
                return self._with_lanes("ballot", lanes, self.value(predicate))
            case ops.Match(_, lanes, value):
                return self._with_lanes(
                    "match_any" + "_i64" * (value.dtype.bits == 64), lanes, self.value(value)
                )
            case ops.ActiveLanes():
                return Code("warp::active_mask()")
            case ops.Collective():
                return self._collective(op)
            case MmaInstruction(_, name, operands):
                self.hazards.append(
                    "An mma instruction needs all 32 lanes, with their operands in its layout."
                )
                listed = (", ".join(str(self.value(v, v.dtype.name)) for v in each) for each in operands)
                return call(f"wmma::{name}", *(f"[{each}]" for each in listed))
            case ops.Pick(_, source, (register,)):
                return Code(f"{self.variable(source)}[{register}]")
        raise self.refusal(op, f"spelling for `{op.span.text}`")

    def effect(self, op: ops.Op) -> None:
        match op:
            case ops.Store(access, value):
                code = self.value(value, value.dtype.name)
                self.simple(f"{self._element(access)} = {code}")
            case Update(access, name, value):
                code = self.value(value, value.dtype.name)
                self.simple(f"{self._element(access)} {OPERATORS[name][0]}= {code}")
            case ops.Barrier():
                self.simple("thread::sync_threads()")
            case ops.GridBarrier():
                self.simple("grid::sync()")
            case ops.WarpBarrier(lanes):
                self.simple(f"warp::sync_mask({self.value(lanes, 'u32')})")
            case ops.Fence(scope):
                self.simple(f"threadfence{f'_{scope}' * (scope != 'device')}()")
            case ops.Check(condition, _, message):
                self.emit(f"gpu_assert!({self.condition(condition, True)}, {assertion_text(message)});")
            case ops.Print(message):
                self._print(message)
            case _:
                raise self.refusal(op, f"spelling for `{op.span.text}`")

    def _print(self, message: Message) -> None:
        text = "".join(
            re.sub(r"([{}])", r"\1\1", p) if isinstance(p, str) else _placeholder(p) for p in message
        )
        values = [part.value for part in message if isinstance(part, Field)]
        shown = [
            self.guarded(str(cast(self.typed(v), self.type_of(v), "f32" if v.dtype is f16 else "")))
            for v in values
        ]
        self.emit(f"{call('gpu_printf!', quoted(text + chr(10)), *shown)};")

    def declare(self, slot: Slot) -> None:
        self.emit(f"let mut {slot.name}: {self.type_of(slot.values[0])};")

    def zero(self, variable: Value) -> Code:
        return Code("core::ptr::null_mut()") if variable.type.points_to else super().zero(variable)

    # Signatures

    def _slice_type(self, view: View) -> str:
        form = self.unit.form(view.buffers[0])
        if form in (Form.SLICE, Form.ATOMIC):
            return f"&[{view.dtype if form is Form.SLICE else f'DeviceAtomic{view.dtype.name.upper()}'}]"
        space = ", thread::Runtime2DIndex" * (form is Form.OWNED and view.rank == 2)
        return f"DisjointSlice<{view.dtype}{space}>"

    def parameter(self, key: Input) -> str:
        assert isinstance(key, Value)
        if key in self.lengths:
            return f"{self.length_parameter(key)}: usize"
        if not isinstance(key, Address):
            return self.scalar_parameter(key)
        name, space = self.array(key), key.type.points_to[0].space
        if space != "global":
            return f"{name}: {f'*mut {key.dtype}' if space == 'shared' else f'&mut [{key.dtype}]'}"
        kind = self._slice_type(self.unit.root(key))
        if kind.startswith("&"):
            return f"{name}: {kind}"
        return f"mut {name}: {kind}" if self.is_kernel else f"{name}: &mut {kind}"

    def argument(self, key: Input, callee: Self) -> str:
        if not isinstance(key, Address):
            return super().argument(key, callee)
        buffer = key.type.points_to[0]
        if buffer.space == "shared":
            return str(self._pointer(key))
        is_owned = self.is_kernel and self.unit.form(buffer) not in (Form.SLICE, Form.ATOMIC)
        return "&mut " * is_owned + self.array(key)

    def _declaration(self, address: Value) -> str:
        buffer = address.type.points_to[0]
        if buffer.shape is None or self.unit.is_dynamic(buffer):
            start = f"offset({buffer.scratch_offset})" if buffer.scratch_offset else "get()"
            return f"let {self.array(address)} = DynamicSharedArray::<{buffer.dtype}>::{start};"
        lengths: list[Term] = [self.visible(n) for n in self.unit.symbols.lengths(buffer.shape)]
        # A generic can size neither a static nor a product. The number that stands for it then pins it.
        lengths = [n.value if isinstance(n, Symbol) and n.is_generic else n for n in lengths]
        size: Term = lengths[0] if lengths else 1
        for length in lengths[1:]:
            size = Formula("mul", (size, length))
        code = self.term(size, USIZE)
        if buffer.space == "local":
            return f"let mut {self.array(address)} = [{self.typed(constant(0, buffer.dtype))}; {code}];"
        count = code if code.rank is Rank.ATOM else f"{{ {code} }}"
        return (
            f"static mut {self._static(address)}: SharedArray<{buffer.dtype}, {count}> = SharedArray::UNINIT;"
        )

    def _drop_idle_index(self) -> None:
        """An `if let` may have taken the place of its only use."""
        for line in self.lines[:]:
            found = re.fullmatch(r"\s*let (\w+) = thread::index_1d\(\)\.get\(\);", line)
            if found and len(re.findall(rf"\b{found[1]}\b", "\n".join(self.lines))) == 1:
                self.lines.remove(line)

    def text(self) -> list[str]:
        if not self.is_kernel:
            self.region(self.storage.statements)
            return self.function(["#[device]"], "", self.helper_parameters())
        mentioned = {value for op in self.unit.all_ops for value in used(op)}
        for address in filter(mentioned.__contains__, self.unit.recording.b.declared):
            self.emit(self._declaration(address))
        self.region(self.storage.statements)
        self._drop_idle_index()
        declarations = self.kernel_parameters(USIZE)
        return self.function(
            [
                "#[kernel]",
                *contract_attributes(
                    self.unit,
                    self.unit.arrays,
                    self.passed,
                    self.unit.stage_bytes or self.unit.recording.subject.shared_bytes,
                ),
            ],
            "pub ",
            declarations,
        )


def _placeholder(field: Field) -> str:
    """Python's and C's formats, as far as `gpu_printf!` has them."""
    found = re.fullmatch(r"%?([-<>]?)([+ ]?#?0?\d*(?:\.\d+)?)([a-zA-Z]?)", field.spec)
    align, middle, kind = found.groups() if found else ("", "", "")
    spec = "-" * (align in ("-", "<")) + middle + kind * (kind in "xXoeEgG")
    return f"{{:{spec}}}" if spec else "{}"
