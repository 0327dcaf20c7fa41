"""How a cuda-oxide kernel declares, passes and reaches its arrays."""

from __future__ import annotations

from typing import Self

from playground.diagnostics import CompileError
from playground.ir import ops
from playground.ir.targets import STATIC_SHARED_BYTES
from playground.ir.types import UNSIGNED, Buffer
from playground.ir.values import Access, Address, Value, View, constant
from playground.ir.walk import walk

from ..decompile.generics import Generics
from ..decompile.nodes import CallRoutine, ElementAccess, Formula, NamedNumber, Routine, Term, used
from ..decompile.ranges import AssumedRanges
from ..decompile.recording import RecordedKernel
from ..decompile.text import Rank, Snippet, binary, call
from ..decompile.writer import Input
from .statements import ORDERINGS
from .thread_arithmetic import USIZE, ArithmeticUnit, ArithmeticWriter, sizes_among
from .thread_arrays import Arrays, Form, swaps_bits
from .thread_rules import DIALECT

_ATOMICS = {"exch": "swap", "load": "load", "store": "store"}
_SHARED = "`{}` is shared memory, which is a `static mut`."
_UNCHECKED = "Threads use elements of `{}` other than their own, with no check of the index."
_POINTER = "`{}` is a raw pointer."


def _stage_bytes(recording: RecordedKernel) -> int:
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
    recording.note(f"Launch it with {needed:,} bytes of dynamic shared memory, for the pipeline's stages.")
    return needed


class ThreadUnit(ArithmeticUnit):
    dialect = DIALECT

    def __init__(
        self, recording: RecordedKernel, generics: Generics, body: ops.Region, arrays: Arrays
    ) -> None:
        super().__init__(recording, generics, body, reserved=())
        self.arrays = arrays
        self.ranges = AssumedRanges(recording.program, body)
        self.sizes = sizes_among(body, self.lengths, self.ranges)
        self.stage_bytes = _stage_bytes(recording)

    def is_dynamic(self, buffer: Buffer) -> bool:
        return buffer.space == "shared" and bool(buffer.shape is None or (buffer.ring and self.stage_bytes))

    def has_indices_in(self, buffer: Buffer) -> bool:
        """Whether an index into the array may have come from memory."""
        accesses = (op.access for op in self.all_ops if isinstance(op, ElementAccess))
        return any(
            buffer in each.view.buffers and self.ranges.data.intersection(each.indices) for each in accesses
        )

    def form(self, buffer: Buffer) -> Form | None:
        return self.arrays.forms.get(buffer)


class MemoryWriter(ArithmeticWriter[ThreadUnit]):
    def __init__(self, unit: ThreadUnit, routine: Routine) -> None:
        super().__init__(unit, routine)
        # The references to the thread's own elements, inside the `if let` that gave them.
        self._own: dict[Value, str] = {}

    def may_nest(self, op: ops.Op, user: ops.Op) -> bool:
        if isinstance(op, ops.Load) and self.unit.form(op.access.view.buffers[0]) is Form.UNCHECKED:
            # The borrow checker refuses a second use of the array within an index or a call.
            return not isinstance(user, CallRoutine) and not self.unit.has_indices_in(
                op.access.view.buffers[0]
            )
        return not isinstance(op, ops.Collective)

    def variable(self, value: Value) -> Snippet:
        if isinstance(value, Address):
            return self._pointer(value)
        if value not in self.lengths:
            return super().variable(value)
        view, axis = self.lengths[value]
        if view.rank == 1:
            return Snippet(f"{self.array(view.base)}.len()")
        if self.unit.form(view.buffers[0]) is Form.OWNED:
            name = self.array(view.base)
            width = Snippet(f"{name}.row_width() as usize", Rank.CAST)
            return width if axis else binary(Snippet(f"{name}.len()"), "/", width, Rank.PRODUCT)
        return Snippet(self.length_parameter(value))

    def _is_static(self, address: Value) -> bool:
        buffer = address.type.points_to[0]
        is_declared_here = self.is_kernel and isinstance(address, Address)
        return is_declared_here and buffer.space == "shared" and not self.unit.is_dynamic(buffer)

    def _static(self, address: Value) -> str:
        return self.unit.global_name(address, self.array(address).upper())

    def _pointer(self, address: Value) -> Snippet:
        name, buffer = self.array(address), address.type.points_to[0]
        if self._is_static(address):
            self.hazards.append(_SHARED.format(name))
            return call("SharedArray::as_raw_mut_ptr", f"&raw mut {self._static(address)}")
        if not isinstance(address, Address) or buffer.space == "shared":
            return Snippet(name)
        if self.unit.form(buffer) is Form.SLICE:
            return Snippet(f"{name}.as_ptr() as *mut {buffer.dtype}", Rank.CAST)
        return Snippet(f"{name}.as_mut_ptr()")

    def element(self, access: Access) -> Snippet:
        address, buffer = access.view.base, access.view.buffers[0]
        name, form = self.array(address), self.unit.form(buffer)
        if not access.indices:
            reference = self._own.get(address) or f"{self._own_element(address)}.unwrap()"
            return Snippet(f"*{reference}", Rank.UNARY)
        index = self.value(access.indices[0], USIZE)
        if not isinstance(address, Address) or (buffer.space == "shared" and not self._is_static(address)):
            self.hazards.append(_POINTER.format(name))
            return Snippet(f"*{name}.add({index})", Rank.UNARY)
        if buffer.space == "shared":
            self.hazards.append(_SHARED.format(name))
            return Snippet(f"{self._static(address)}[{index}]")
        if form is Form.UNCHECKED:
            self.hazards.append(_UNCHECKED.format(name))
            return Snippet(f"*{name}.get_unchecked_mut({index})", Rank.UNARY)
        return Snippet(f"{name}[{index}]")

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
        inside += [
            inner for part in inside if isinstance(part, CallRoutine) for inner in walk(part.routine.body)
        ]
        frames = {getattr(part.span, "frame", None) for part in inside if view.base in used(part)}
        is_free = view.base not in self._own and not any(length in used(part) for part in inside)
        is_own = self.unit.arrays.axis_of(index) == "x"
        return view.base if is_free and is_own and frames == {self.routine.frame} else None

    def atomic(self, op: ops.Atomic) -> Snippet:
        address, dtype = op.access.view.base, op.result.dtype
        held = UNSIGNED[dtype.itemsize] if swaps_bits(op) else dtype
        if self.unit.form(op.access.view.buffers[0]) is Form.ATOMIC:
            target = self.element(op.access).text
        else:
            pointer = f"{self._pointer(address).at(Rank.ATOM)}.add({self.value(op.access.indices[0], USIZE)})"
            if held is not dtype:
                pointer += f".cast::<{held}>()"
            self.hazards.append(f"An atomic is made from a pointer into `{self.array(address)}`.")
            target = f"{op.scope.capitalize()}Atomic{held.name.upper()}::from_ptr({pointer})"
        given = [
            self.value(v, dtype.name) if held is dtype else self.method(v, "", "to_bits") for v in op.operands
        ]
        order = f"AtomicOrdering::{ORDERINGS[op.order]}"
        if op.operation != "cas":
            return call(f"{target}.{_ATOMICS.get(op.operation, f'fetch_{op.operation}')}", *given, order)
        failure = order.replace("AcqRel", "Acquire").replace("Release", "Relaxed")
        exchange = call(f"{target}.compare_exchange", *given, order, failure)
        old = "old" if held is dtype else f"{dtype}::from_bits(old)"
        return Snippet(f"match {exchange} {{ Ok(old) | Err(old) => {old} }}", Rank.CHOICE)

    # Signatures

    def _slice_type(self, view: View) -> str:
        form = self.unit.form(view.buffers[0])
        if form in (Form.SLICE, Form.ATOMIC):
            return f"&[{view.dtype if form is Form.SLICE else f'DeviceAtomic{view.dtype.name.upper()}'}]"
        space = ", thread::Runtime2DIndex" if form is Form.OWNED and view.rank == 2 else ""
        return f"DisjointSlice<{view.dtype}{space}>"

    def array_parameter(self, address: Value) -> str:
        name, space = self.array(address), address.type.points_to[0].space
        if space != "global":
            return f"{name}: {f'*mut {address.dtype}' if space == 'shared' else f'&mut [{address.dtype}]'}"
        kind = self._slice_type(self.unit.root(address))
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
        return f"&mut {self.array(key)}" if is_owned else self.array(key)

    def declaration(self, address: Value) -> str:
        buffer = address.type.points_to[0]
        if buffer.shape is None or self.unit.is_dynamic(buffer):
            start = f"offset({buffer.scratch_offset})" if buffer.scratch_offset else "get()"
            return f"let {self.array(address)} = DynamicSharedArray::<{buffer.dtype}>::{start};"
        lengths: list[Term] = [self.visible(n) for n in self.unit.symbols.lengths(buffer.shape)]
        # The length of a static cannot depend on a generic. Writing its value makes the generic a constant.
        lengths = [n.value if isinstance(n, NamedNumber) and n.is_generic else n for n in lengths]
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
