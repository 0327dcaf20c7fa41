"""A tile kernel as a cutile-rs module: its loads, its stores and its signature."""

from __future__ import annotations

from typing import Self

from playground.frontend.rust.tile.pointers import SCOPES
from playground.frontend.rust.types import rust_name
from playground.ir import ops
from playground.ir.values import TRUE, Access, Address, Field, Value

from ..decompile.generics import Generics
from ..decompile.idioms import axes_of, recognise
from ..decompile.nodes import LoadPart, StorePart, refusal
from ..decompile.outlining import outline
from ..decompile.recording import RecordedKernel
from ..decompile.text import PADDINGS, Snippet, assertion_text, call
from ..decompile.writer import Input
from ..subject import Output
from .statements import ORDERINGS, quoted
from .tile_arithmetic import TileArithmetic, TileUnit
from .tile_rules import DIALECT, TileRules, pointer_arrays

_SCOPES = {scope: name for name, scope in SCOPES.items()}
_POINTER = "`{}` is a raw pointer, since a Tensor gives only whole tiles on a grid."


def write(recording: RecordedKernel, generics: Generics) -> Output:
    for buffer in (view.buffers[0] for view in recording.program.arrays.values()):
        if len(piece := buffer.piece or ()) > 3:
            recording.note(
                f"cutile-rs cuts an output along at most three axes, so {buffer.name} is a pointer, with "
                f"tiles of shape {piece}. The grid's first axis also counts the tiles along the later axes."
            )
            buffer.role, buffer.piece = "Mut", None
    body = recognise(recording)
    pointers = pointer_arrays(recording, body)
    body = TileRules(recording, pointers).settle(body)
    unit = TileUnit(recording, generics, body, pointers)
    kernel = CutileRsWriter(unit, outline(recording, body, stays=unit.is_ordered_by_token))
    module = unit.module("#[cutile::module]", "use cutile::core::*;", kernel.text())
    if recording.subject.header.contract is not None:
        unit.note("The contract is left out.")
    return unit.output(module, "rust", kernel.passed)


class CutileRsWriter(TileArithmetic):
    def expression(self, op: ops.Op, kind: str = "") -> Snippet:
        if isinstance(op, LoadPart):
            return self._load_part(op)
        return self._through_pointers(op) if isinstance(op, ops.Load | ops.Atomic) else super().expression(op)

    def _index(self, op: LoadPart | StorePart) -> str:
        if op.at is not None:
            return f"[{', '.join(str(self.value(index)) for index in op.at)}]"
        blocks = (ops.Special(TRUE, f"blockIdx.{axis}", span=op.span) for axis in "xyz"[: op.view.rank])
        return f"[{', '.join(str(self.expression(block)) for block in blocks)}]"

    def _load_part(self, op: LoadPart) -> Snippet:
        name, shape, piece = self.array(op.view.base), self.shape(op.result.shape), op.view.buffers[0].piece
        padding = PADDINGS.get(repr(op.padding.constant), "").title().replace("_", "")
        axes = list(axes_of(op.view, self.unit.recording.root(op.view)) or ())
        order = f"const_array!{axes}" if axes != sorted(axes) else None
        if piece and padding:
            raise refusal(DIALECT, "padding but zero for an output", op.span, "Use where() with arange().")
        if piece and op.at is None:
            # Upstream leaves open what `load` pads with.
            return call(f"{name}.load_like", name) if self.unit.mixes else Snippet(f"{name}.load()")
        if piece:
            self.hazards.append(f"Only `unsafe` reads a part of the piece of `{name}`.")
            return call(f"{name}.partition_mut({shape}).load", self._index(op))
        if not (padding or order) and (like := self.piece_like(op)) is not None:
            return call(f"{name}.load_like", self.array(like.base))
        hazard = "Only `unsafe` makes a view with another padding than zero." if padding else ""
        if padding:
            modes = f"padding::{padding}", order or "dim_map::Identity"
            view = f"unsafe {{ {call('make_partition_view', name, shape, *modes, f'{name}.token()')} }}"
        else:
            view = call(f"{name}.partition_permuted" if order else f"{name}.partition", shape, order).text
        kind = self.shaped("Partition", op.view.dtype, op.result.shape)
        if op.view.buffers[0] in self.unit.program.written:
            # A view that is made now comes after the stores so far.
            tiles = self.temporary(f"{name}_tiles")
            self.emit_alone(f"let {tiles}: {kind} = {view};", hazard)
        else:
            tiles = self.once(f"{name}_tiles", f"let {{}}: {kind} = {view};", hazard)
        return call(f"{tiles}.load", self._index(op))

    def _store_part(self, op: StorePart) -> None:
        name, tile = self.array(op.view.base), self.value(op.value)
        if op.at is None:
            self.simple(f"{name}.store({tile})")
            return
        tiles, shape, index = self.fresh(f"{name}_parts"), self.shape(op.value.shape), self._index(op)
        if op.view.buffers[0].piece:
            view = f"{name}.partition_mut({shape})"
        else:
            self.hazards.append(
                f"Any block may write any tile of `{name}`, where a partition gives each its own."
            )
            view = self.guarded(f"{name}.partition_full_mut({shape})")
        self.emit(f"let mut {tiles}: {self.shaped('PartitionMut', op.view.dtype, op.value.shape)} = {view};")
        self.simple(f"{tiles}.store({tile}, {index})")

    def _pointers(self, access: Access) -> str:
        name, element, (offsets,) = (
            self.array(access.view.base),
            f"*mut {rust_name(access.view.dtype)}",
            access.indices,
        )
        ones = (1,) * len(offsets.shape)
        scalar, one, kind = (
            self.shaped("PointerTile", element, shape) for shape in ((), ones, offsets.shape)
        )
        base = self.once(f"{name}_base", f"let {{}}: {scalar} = pointer_to_tile({name});")
        pointers, code = self.fresh(f"{name}_at"), self.value(offsets)
        self.emit(f"let {pointers}: {one} = {base}.reshape({self.shape(ones)});")
        if offsets.shape != ones:
            self.emit(f"let {pointers}: {kind} = {pointers}.broadcast({self.shape(offsets.shape)});")
        self.hazards.append(_POINTER.format(name))
        self.emit(f"let {pointers}: {kind} = {pointers}.offset_tile({code});")
        return pointers

    def _through_pointers(self, op: ops.Load | ops.Store | ops.Atomic) -> Snippet:
        access, name = op.access, self.array(op.access.view.base)
        pointers = self._pointers(access)
        mask = "None" if access.mask is TRUE else f"Some({self._named(access.mask, 'mask')})"
        token = (
            self.once(f"{name}_order", f"let mut {{}}: Token = new_token_unordered(); // of {name}")
            if access.view.base in self.unit.ordered
            else ""
        )
        after = f"Some({token})" if token else "None"
        weak = ("ordering::Weak", "None::<scope::TileBlock>", mask)
        if isinstance(op, ops.Store):
            stored = call("store_ptr_tko", pointers, self.value(op.value), *weak, after, "Latency::<0>")
            return Snippet(f"{token} = {stored}") if token else stored
        if isinstance(op, ops.Load):
            code = call("load_ptr_tko", pointers, *weak, "None", after, "Latency::<0>")
        else:
            # It has no SeqCst.
            ordering = ORDERINGS["acq_rel" if op.order == "seq_cst" else op.order]
            order = f"ordering::{ordering}", f"scope::{_SCOPES[op.scope]}", mask, after
            given = [self.value(value) for value in op.operands]
            if op.operation == "cas":
                code = call("atomic_cas_tko", pointers, *given, *order)
            else:
                code = call("atomic_rmw_tko", pointers, *given, f"atomic::{_atomic_mode(op)}", *order)
        pair = self.fresh(f"{name}_found")
        is_needed = bool(self.nesting.uses[op.result])
        bound = pair if is_needed or token else f"_{pair}"
        self.emit(f"let {bound}: ({self.type_of(op.result)}, Token) = {code};")
        if token:
            self.emit(f"{token} = {pair}.1;")
        return Snippet(f"{pair}.0" if is_needed else "")

    def _named(self, value: Value, wanted: str) -> Snippet:
        code = self.value(value)
        return code if code.text.isidentifier() else self.let(wanted, self.type_of(value), code)

    def simple(self, text: str) -> None:
        if text:
            super().simple(text)

    def effect(self, op: ops.Op) -> None:
        match op:
            case StorePart():
                self._store_part(op)
            case ops.Store():
                self.simple(str(self._through_pointers(op)))
            case ops.Check(condition, _, message):
                text = quoted(assertion_text(message))
                self.emit(f"cuda_tile_assert!({self._named(condition, 'holds')}, {text});")
            case ops.Print(message):
                text = "".join("{}" if isinstance(part, Field) else part for part in message)
                values = [self.value(part.value) for part in message if isinstance(part, Field)]
                self.emit(f"{call('cuda_tile_print!', quoted(text + chr(10)), *values)};")
            case _:
                raise self.unknown(op)

    # Signatures

    def array_parameter(self, address: Value) -> str:
        view, name = self.unit.root(address), self.array(address)
        if address in self.unit.pointers:
            return f"{name}: *mut {rust_name(address.dtype)}"
        if piece := view.buffers[0].piece:
            return f"{name}: &mut {self.shaped('Tensor', address.dtype, piece)}"
        lengths = ", ".join(str(-1 if n.constant is None else n.constant) for n in view.shape)
        return f"{name}: &Tensor<{rust_name(address.dtype)}, {{ [{lengths}] }}>"

    def argument(self, key: Input, callee: Self) -> str:
        return self.array(key) if isinstance(key, Address) else super().argument(key, callee)

    def text(self) -> list[str]:
        if not self.is_kernel:
            return self.helper([])
        self.region(self.storage.statements)
        qualifier = "unsafe " if self.unit.pointers else ""
        return self.function(["#[cutile::entry()]"], qualifier, self.kernel_parameters())


def _atomic_mode(op: ops.Atomic) -> str:
    dtype = op.result.dtype
    if op.operation in ("min", "max") and dtype.kind == "unsigned":
        return f"U{op.operation}"
    if op.operation == "add" and dtype.is_float:
        return "AddF"
    return op.operation.replace("exch", "xchg").capitalize()
