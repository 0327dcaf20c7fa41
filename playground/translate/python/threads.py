"""What only SIMT kernels have, in Python: elements, shared memory, atomics and warps."""

from __future__ import annotations

import math

from playground.ir import ops
from playground.ir.types import i32
from playground.ir.values import Access, Value

from ..decompile.nodes import Update
from ..decompile.text import OPERATORS, REDUCTIONS, Snippet, call, one_or_tuple
from .statements import PythonWriter

_SPECIALS = {
    "lane": "laneid",
    "warp": "warpid",
    "position.x": "grid(1)",
    "position.y": "grid(2)[1]",
    "position.z": "grid(3)[2]",
}
_WITNESSES = {"index_1d": "index_1d()", "row": "index_2d().row", "column": "index_2d().col"}
_ATOMICS = {"and": "and_", "or": "or_"}


class PythonThreadWriter(PythonWriter):
    def _element(self, access: Access) -> Snippet:
        return Snippet(
            f"{self.array(access.view.base)}[{', '.join(map(self._index, access.indices)) or '()'}]"
        )

    def _index(self, index: Value) -> str:
        # A negative literal would count from the end.
        return str(call("i32", self.value(index)) if (index.constant or 0) < 0 else self.value(index))

    def _special(self, op: ops.Special) -> Snippet:
        if op.name == "dynamic_shared_bytes":
            return Snippet("shared.array(0, u8).size")
        code = Snippet(_WITNESSES.get(str(op.result.type.witness)) or _SPECIALS.get(op.name, op.name))
        return code if op.result.dtype is i32 else call(op.result.dtype.name, code)

    def _atomic(self, op: ops.Atomic) -> Snippet:
        indices = [self._index(index) for index in op.access.indices]
        return call(
            f"atomic.{_ATOMICS.get(op.operation, op.operation)}",
            self.array(op.access.view.base),
            one_or_tuple(indices),
            *map(self.value, op.operands),
            scope=None if op.scope == "device" else f'"{op.scope}"',
            order=None if op.order == "relaxed" else f'"{op.order}"',
        )

    def operation(self, op: ops.Op) -> Snippet:
        value, typed = self.value, self.typed
        match op:
            case ops.Special():
                return self._special(op)
            case ops.Load(_, access):
                return self._element(access)
            case ops.Store(access, stored):
                return Snippet(f"{self._element(access)} = {value(stored)}")
            case Update(access, name, change):
                return Snippet(f"{self._element(access)} {OPERATORS[name][0]}= {value(change)}")
            case ops.Atomic():
                return self._atomic(op)
            case ops.Barrier():
                return call("syncthreads")
            case ops.BarrierVote(_, mode, predicate):
                return call(f"syncthreads_{mode}", value(predicate))
            case ops.GridBarrier():
                return call("grid_sync")
            case ops.Fence(scope):
                return call("threadfence" if scope == "device" else f"threadfence_{scope}")
            case ops.WarpBarrier(lanes):
                return call("syncwarp", value(lanes))
            case ops.Shuffle(_, mode, lanes, sent, selector, width):
                name = "shfl_sync" if mode == "index" else f"shfl_{mode}_sync"
                return call(name, value(lanes), typed(sent), value(selector), None if width == 32 else width)
            case ops.Vote(_, lanes, predicate):
                return call("ballot_sync", value(lanes), value(predicate))
            case ops.Match(_, lanes, sent):
                return call("match_any_sync", value(lanes), typed(sent))
            case ops.ActiveLanes():
                return call("activemask")
            case ops.Collective(_, group, mode, combine, sent):
                name = f"{group}_{'reduce' if mode == 'reduce' else 'scan'}"
                how = None if combine == "add" else f'"{REDUCTIONS.get(combine, combine)}"'
                return call(name, typed(sent), how, exclusive=True if mode == "exclusive" else None)
        raise self.unknown(op)

    def opening(self) -> None:
        for address in self.unit.program.declared:
            if address in self.inputs:
                self.emit(f"{self.array(address)} = {self._declaration(address)}")

    def _declaration(self, address: Value) -> Snippet:
        buffer = address.type.points_to[0]
        shape = (math.prod(buffer.shape),) if buffer.shape and buffer in self.unit.flattened else buffer.shape
        lengths = [
            self.term(length) for length in self.unit.symbols.lengths((0,) if shape is None else shape)
        ]
        return call(f"{buffer.space}.array", one_or_tuple(lengths), buffer.dtype)
