"""Checks that a program is legal at its stage. A failure is a bug in the compiler, never the user's."""

from __future__ import annotations

from . import hardware, ops
from .arrays import access_shape
from .elementwise import TABLE
from .program import Program
from .reports import FinalOp, RecordFault
from .types import WARP_SIZE, boolean, is_power_of_two, u32
from .values import Value, Variable
from .walk import operands, regions, result_of, view_of, walk, writes

_USING_VARIABLES = (hardware.WgmmaFence, hardware.Wgmma, hardware.WgmmaWait, hardware.AwaitAtExit)
_FOR_CONSUMERS_ONLY = (
    hardware.CopyAsync,
    hardware.InitBarrier,
    hardware.LoadMatrices,
    hardware.ProxyFence,
    hardware.MmaSync,
    hardware.Wgmma,
)
_BLOCK_REGISTERS = 65536


class MalformedProgramError(AssertionError):
    pass


def verify(program: Program) -> Program:
    visible = {*program.inputs, *program.declared}
    _Verifier(program).region(program.body, visible, {})
    return program


def _joins_sides(op: ops.Op) -> bool:
    """A loop that can be interrupted counts, since the whole block votes on whether to stop."""
    if isinstance(op, ops.For):
        return op.stoppable
    return isinstance(op, ops.Barrier | ops.BarrierVote | ops.Loop)


class _Verifier:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.defined: set[Value] = set()

    def require(self, holds: object, op: ops.Op, rule: str) -> None:
        if not holds:
            raise MalformedProgramError(
                f"{type(op).__name__} at {op.span.place} of {self.program.name}: {rule}"
            )

    def region(self, region: ops.Region, visible: set[Value], targets: dict[ops.JumpTarget, ops.Op]) -> None:
        added: list[Value] = []
        for op in region:
            self.require(self.program.stage in op.stages, op, "this stage has no such op")
            self.require(not isinstance(op, ops.JUMPS) or op is region[-1], op, "a jump ends its region")
            if isinstance(op, ops.Declare):
                added.append(self.define(op, op.variable, visible))
            own_variable = op.variable if isinstance(op, (ops.Declare, ops.Assign, ops.Read)) else None
            self.require(own_variable is None or isinstance(own_variable, Variable), op, "needs a variable")
            for value in operands(op):
                self.require(value.constant is not None or value in visible, op, "an operand is out of scope")
                if isinstance(value, Variable) and not isinstance(op, _USING_VARIABLES):
                    self.require(value is own_variable, op, "a variable must be read before use")
            if isinstance(op, (ops.Break, ops.Continue)):
                owner = targets.get(op.target)
                self.require(owner, op, "the target does not enclose the jump")
                self.require(
                    isinstance(op, ops.Break) or not isinstance(owner, ops.Block), op, "only loops repeat"
                )
            self.types(op)
            if isinstance(op, hardware.WarpSpecialise):
                self.sides(op)
            if self.program.is_final:
                self.final_form(op)
            else:
                self.require(not isinstance(op, FinalOp), op, "only a final program has this op")
            if (result := result_of(op)) is not None:
                added.append(self.define(op, result, visible))
            for nested in regions(op):
                inner = {op.target: op} if isinstance(op, ops.For | ops.Loop | ops.Block) else {}
                self.region(nested, visible, targets | inner)
            if isinstance(op, ops.For):
                visible.remove(added.pop())
        visible.difference_update(added)

    def define(self, op: ops.Op, value: Value, visible: set[Value]) -> Value:
        self.require(value not in self.defined, op, "a value is defined twice")
        if (shape := value.shape) and self.program.stage == "thread":
            self.require(len(shape) == 1, op, "registers are a flat array")
            self.require(is_power_of_two(shape[0]), op, "lengths are powers of two")
        self.defined.add(value)
        visible.add(value)
        return value

    def sides(self, op: hardware.WarpSpecialise) -> None:
        self.require(op is self.program.body[-1], op, "the block is split once, for the rest of the kernel")
        self.require(op.consumer_threads == self.program.threads, op, "the consumers are the tiles' threads")
        whole = op.consumer_threads % hardware.WARPGROUP_THREADS == op.producer_threads % WARP_SIZE == 0
        self.require(whole, op, "the consumers are whole warpgroups, and the producers whole warps")
        for inner in walk(op.producer):
            view = view_of(inner)
            only_reads = not view or (
                view.space == "global" and self.program.written.isdisjoint(view.buffers)
            )
            is_allowed = only_reads and not isinstance(inner, _FOR_CONSUMERS_ONLY)
            self.require(is_allowed, inner, "a producer only reads inputs and starts TMA copies")
        in_common = [[type(inner) for inner in walk(side) if _joins_sides(inner)] for side in regions(op)]
        self.require(in_common[0] == in_common[1], op, "both sides have the same block barriers and loops")
        counts = [
            (threads, inner.count)
            for threads, side in zip((op.producer_threads, op.consumer_threads), regions(op), strict=True)
            for inner in side
            if isinstance(inner, hardware.SetRegisters)
        ]
        if counts:
            by_groups = len(counts) == 2 and op.producer_threads % hardware.WARPGROUP_THREADS == 0
            fits = sum(threads * count for threads, count in counts) <= _BLOCK_REGISTERS
            self.require(by_groups and fits, op, "whole warpgroups share out the registers that there are")

    def final_form(self, op: ops.Op) -> None:
        """The C++ printer relies on these rules."""
        self.require(not isinstance(op, ops.Check | ops.Print), op, "a report has no site")
        if isinstance(op, ops.MemoryOp):
            is_guarded = not op.access.checked and op.access.view.valid.constant
            self.require(is_guarded, op, "only a mask may guard an access")
        elif isinstance(op, RecordFault):
            self.require(all(v.shape in ((), op.condition.shape) for v in op.details), op, "shapes differ")
        elif isinstance(op, ops.For):
            self.require(op.step.constant or not op.stoppable, op, "a long loop's step must be a constant")

    def types(self, op: ops.Op) -> None:
        match op:
            case ops.Elementwise(result, name, inputs):
                self.require(len(inputs) == TABLE[name].arity, op, "the number of operands is wrong")
                self.require({v.type.shape for v in inputs} <= {(), result.shape}, op, "shapes differ")
                dtypes = {value.dtype for value in (inputs[1:] if name == "select" else inputs)}
                self.require(len(dtypes) == 1, op, "dtypes differ")
                if name not in ("cast", "bitcast"):
                    self.require(
                        result.dtype is (TABLE[name].result or dtypes.pop()), op, "the result is mistyped"
                    )
            case ops.Assign(variable, value, first):
                fits = variable.shape == value.shape or (first is not None and self.program.is_final)
                self.require(variable.dtype is value.dtype and fits, op, "types differ")
            case ops.If(condition):
                self.require(condition.dtype is boolean and not condition.shape, op, "needs a scalar bool")
            case ops.For(_, index, start, stop, step):
                bounds = {(value.dtype, value.shape) for value in (index, start, stop, step)}
                self.require(
                    bounds == {(index.dtype, ())} and index.dtype.is_integer, op, "bounds are mistyped"
                )
            case ops.Load() | ops.Store() | ops.Atomic():
                access = op.access
                self.require(len(access.indices) == access.view.rank, op, "needs one index an axis")
                self.require(
                    all(index.dtype.is_integer for index in access.indices), op, "needs integer indices"
                )
                data = op.value if isinstance(op, ops.Store) else op.result
                dtype, shape = access.view.dtype, access_shape(access)
                if isinstance(op, ops.Load) and op.packed:
                    dtype, shape = u32, (shape[0] * dtype.itemsize // 4,)
                is_punned = isinstance(op, ops.Atomic) and data.dtype.bits == dtype.bits
                self.require(data.dtype is dtype or is_punned, op, "dtypes differ")
                self.require(data.shape in ((), shape), op, "shapes differ")
                roles = {buffer.role for buffer in access.view.buffers}
                self.require(not (writes(op) and "Tensor" in roles), op, "a Tensor is written")
            case ops.Mma(result, a, b, accumulator):
                fits = a.shape[-1] == b.shape[-2] and (*a.shape[:-1], b.shape[-1]) == result.shape
                self.require(fits and accumulator.shape == result.shape, op, "shapes differ")
            case ops.StoreTile(window, value) | ops.LoadTile(value, window):
                self.require(
                    (value.dtype, value.shape) == (window.view.dtype, window.shape), op, "types differ"
                )
