"""A SIMT kernel as a cuda-oxide module: its warps, its effects and its signature."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from playground.ir import ops
from playground.ir.types import ALL_LANES, WARP_SIZE, f16, f32, f64
from playground.ir.values import Field, Message, Value

from ..decompile.generics import Generics
from ..decompile.idioms import recognise
from ..decompile.nodes import CallRoutine, Conditional, Update, used
from ..decompile.outlining import outline
from ..decompile.recording import RecordedKernel
from ..decompile.storage import VariableSlot
from ..decompile.text import OPERATORS, Snippet, assertion_text, call
from ..decompile.writer import OPT_OUT
from ..subject import Output
from .statements import quoted
from .thread_arithmetic import USIZE, cast
from .thread_arrays import Arrays
from .thread_contracts import contract_attributes, imports
from .thread_fragments import FragmentsToMma, MmaInstruction
from .thread_groups import Groups
from .thread_memory import MemoryWriter, ThreadUnit
from .thread_pipelines import Pipelines
from .thread_rules import ThreadRules

_SPECIALS = {
    "lane": ("warp::lane_id()", "u32"),
    "warp": ("(this_thread_block().thread_rank() / 32)", "u32"),
    "position.x": ("thread::index_2d_col()", USIZE),
    "position.y": ("thread::index_2d_row()", USIZE),
    "dynamic_shared_bytes": ("shared::dynamic_smem_size()", "u32"),
}
_SPECIALS_IN_1D = {"warp": ("warp::warp_id()", "u32"), "position.x": ("thread::index_1d().get()", USIZE)}
_COMBINERS = {"add": "Sum", "min": "Min", "max": "Max", "and": "BitAnd", "or": "BitOr", "xor": "BitXor"}


def write(recording: RecordedKernel, generics: Generics) -> Output:
    body = recognise(recording)
    for rewriter in (FragmentsToMma, Pipelines, Groups):
        body = rewriter(recording).run(body)
    arrays = Arrays(recording, body)
    body = ThreadRules(recording, arrays).settle(body)
    unit = ThreadUnit(recording, generics, body, arrays)
    kernel = CudaOxideWriter(unit, outline(recording, body))
    module = unit.module("#[cuda_module]", "use super::*;", kernel.text())
    opening = imports("\n".join(line.partition(OPT_OUT)[0] for line in module))
    output = unit.output([*opening, "", *module], "rust", kernel.passed)
    return replace(output, shared_bytes=unit.stage_bytes)


class CudaOxideWriter(MemoryWriter):
    def _special(self, op: ops.Special) -> tuple[str, str]:
        if self.unit.arrays.domain == 1 and op.name in _SPECIALS_IN_1D:
            return _SPECIALS_IN_1D[op.name]
        return _SPECIALS.get(op.name, (f"thread::{op.name.replace('.', '_')}()", "u32"))

    def _with_lanes(self, name: str, lanes: Value, *arguments: Snippet) -> Snippet:
        is_whole_warp = lanes.constant == ALL_LANES and lanes not in self.unit.symbols.terms
        if is_whole_warp and not name.startswith("match"):
            return call(f"warp::{name}", *arguments)
        return call(f"warp::{name}_sync", self.value(lanes, "u32"), *arguments)

    def _collective(self, op: ops.Collective) -> Snippet:
        dtype, value = op.result.dtype, self.value(op.value, op.result.dtype.name)
        verb, combiner = "reduce" if op.mode == "reduce" else "scan", _COMBINERS[op.combine]
        if op.group == "warp" and verb == "reduce" and dtype in (f32, f64):
            return call(f"warp::reduce_{combiner.lower()}_{dtype}", value)
        if op.group == "warp":
            warp = "&this_thread_block().tiled_partition::<32>()"
            return call(f"warp_{verb}::<{dtype}, ops::{combiner}, 32>", warp, value)
        warps = math.prod(self.unit.recording.subject.block or ()) // WARP_SIZE
        scratch = self.unit.global_name(op, "SCRATCH")
        self.emit(f"static mut {scratch}: SharedArray<{dtype}, {warps}> = SharedArray::UNINIT;")
        name = f"block_{verb}::<{dtype}, ops::{combiner}, {warps}>"
        return call(name, "&this_thread_block()", value, f"&raw mut {scratch}")

    def statement(self, op: ops.Op) -> None:
        super().statement(op)
        if isinstance(op, ops.Collective) and op.group == "block":
            # Its scratch may be used again, in a loop.
            self.emit("thread::sync_threads();")

    def expression(self, op: ops.Op, kind: str = "") -> Snippet:
        if isinstance(op, ops.Elementwise):
            return self.elementwise(op, kind)
        if isinstance(op, ops.Special):
            text, own = self._special(op)
            return cast(Snippet(text), own, kind)
        if isinstance(op, CallRoutine):
            code = self.call(op)
            return cast(code, self.unit.result_types[op.routine][0], kind) if len(op.results) == 1 else code
        if isinstance(op, Conditional):
            return self.choice(op, kind)
        return cast(self._exchange(op), getattr(op, "result").dtype.name, kind)  # noqa: B009

    def _exchange(self, op: ops.Op) -> Snippet:
        match op:
            case ops.Load(_, access):
                return self.element(access)
            case ops.Atomic():
                return self.atomic(op)
            case ops.Shuffle(result, mode, lanes, value, selector):
                name = "shuffle" if mode == "index" else f"shuffle_{mode}"
                if result.dtype.name != "u32":
                    name += f"_{result.dtype}"
                return self._with_lanes(
                    name, lanes, self.value(value, value.dtype.name), self.value(selector, "u32")
                )
            case ops.Vote(_, lanes, predicate):
                return self._with_lanes("ballot", lanes, self.value(predicate))
            case ops.Match(_, lanes, value):
                return self._with_lanes(
                    "match_any_i64" if value.dtype.bits == 64 else "match_any", lanes, self.value(value)
                )
            case ops.ActiveLanes():
                return Snippet("warp::active_mask()")
            case ops.Collective():
                return self._collective(op)
            case MmaInstruction(_, name, operands):
                self.hazards.append(
                    "An mma instruction needs all 32 lanes, with their operands in its layout."
                )
                listed = (", ".join(str(self.value(v, v.dtype.name)) for v in each) for each in operands)
                return call(f"wmma::{name}", *(f"[{each}]" for each in listed))
            case ops.Pick(_, source, (register,)):
                return Snippet(f"{self.variable(source)}[{register}]")
        raise self.unknown(op)

    def effect(self, op: ops.Op) -> None:
        match op:
            case ops.Store(access, value):
                code = self.value(value, value.dtype.name)
                self.simple(f"{self.element(access)} = {code}")
            case Update(access, name, value):
                code = self.value(value, value.dtype.name)
                self.simple(f"{self.element(access)} {OPERATORS[name][0]}= {code}")
            case ops.Barrier():
                self.simple("thread::sync_threads()")
            case ops.GridBarrier():
                self.simple("grid::sync()")
            case ops.WarpBarrier(lanes):
                self.simple(f"warp::sync_mask({self.value(lanes, 'u32')})")
            case ops.Fence(scope):
                self.simple("threadfence()" if scope == "device" else f"threadfence_{scope}()")
            case ops.Check(condition, _, message):
                self.emit(
                    f"gpu_assert!({self.condition(condition, True)}, {quoted(assertion_text(message))});"
                )
            case ops.Print(message):
                self._print(message)
            case _:
                raise self.unknown(op)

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

    def declare(self, slot: VariableSlot) -> None:
        self.emit(f"let mut {slot.name}: {self.type_of(slot.values[0])};")

    def zero(self, variable: Value) -> Snippet:
        return Snippet("core::ptr::null_mut()") if variable.type.points_to else super().zero(variable)

    def _drop_idle_index(self) -> None:
        """An `if let` may have taken the place of its only use."""
        for line in self.lines[:]:
            found = re.fullmatch(r"\s*let (\w+) = thread::index_1d\(\)\.get\(\);", line)
            if found and len(re.findall(rf"\b{found[1]}\b", "\n".join(self.lines))) == 1:
                self.lines.remove(line)

    def text(self) -> list[str]:
        if not self.is_kernel:
            return self.helper(["#[device]"])
        mentioned = {value for op in self.unit.all_ops for value in used(op)}
        for address in filter(mentioned.__contains__, self.unit.recording.b.declared):
            self.emit(self.declaration(address))
        self.region(self.storage.statements)
        self._drop_idle_index()
        declarations, unit = self.kernel_parameters(), self.unit
        shared_bytes = unit.stage_bytes or unit.recording.subject.shared_bytes
        attributes = contract_attributes(unit, unit.arrays, self.passed, shared_bytes)
        return self.function(["#[kernel]", *attributes], "pub ", declarations)


def _placeholder(field: Field) -> str:
    """Python's and C's formats, as far as `gpu_printf!` has them."""
    found = re.fullmatch(r"%?([-<>]?)([+ ]?#?0?\d*(?:\.\d+)?)([a-zA-Z]?)", field.spec)
    align, middle, kind = found.groups() if found else ("", "", "")
    spec = f"-{middle}" if align in ("-", "<") else middle
    if kind in "xXoeEgG":
        spec += kind
    return f"{{:{spec}}}" if spec else "{}"
