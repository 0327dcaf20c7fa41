"""Thread-stage ops that each stand for one of the chip's instructions. Only lowering makes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .formulas import Formula
from .matrix_instructions import MatrixInstruction
from .ops import Pure, Region, ThreadOp
from .types import DType, Shape
from .values import Access, Value, Variable, View

WARPGROUP_THREADS = 128


class Butterfly(ThreadOp):
    """Each register of the lane whose number differs in the bits of `distance` (shfl.bfly)."""

    result: Value
    source: Value
    distance: int


class Elect(ThreadOp):
    """True in one lane of the warp (elect.sync). ptxas then knows that what follows has just one thread."""

    result: Value


class Pack(Pure):
    """Neighbouring registers side by side in 32-bit words, lowest first."""

    stages = ("thread",)
    source: Value


class Unpack(Pure):
    """The inverse of `Pack`."""

    stages = ("thread",)
    source: Value


class Hide(Pure):
    """The same 32-bit number, of whose bits the C++ compiler then knows nothing."""

    stages = ("thread",)
    source: Value


class PermuteBytes(Pure):
    """prmt: each of the selector's four low hexadecimal digits picks one of the eight bytes of two words."""

    stages = ("thread",)
    low: Value
    high: Value
    selector: Value


class PairedHalves(Pure):
    """`add`, `sub` or `mul` on words that each hold two 16-bit floats of this dtype."""

    stages = ("thread",)
    name: str
    dtype: DType
    left: Value
    right: Value


# Tensor cores, one warp at a time


class LoadMatrices(ThreadOp):
    """ldmatrix, once for each register of the index: `count` matrices of 8 rows of 16 bytes."""

    result: Value
    rows: Access
    count: int
    transposed: bool


class MmaSync(ThreadOp):
    """An mma.sync for each pair of fragments. The operands are packed words.

    With `tiles` = (batches, m, n), `a` holds batches x m fragments, `b` batches x n, and the
    accumulator batches x m x n.
    """

    result: Value
    a: Value
    b: Value
    accumulator: Value
    instruction: MatrixInstruction
    tiles: tuple[int, int, int]


# Copies that run beside the thread that started them


class CopyAsync(ThreadOp):
    """cp.async of 16 bytes for each register. Only the first `valid` elements are read; the rest are zero."""

    source: Access
    valid: Value
    target: Access


class CommitCopies(ThreadOp):
    """Closes a group of the thread's copies."""


class WaitCopies(ThreadOp):
    """Waits until at most `pending` of the thread's groups are unfinished."""

    pending: int


@dataclass(frozen=True, eq=False)
class TensorMap:
    """What TMA is told about an array. The host encodes it at each launch."""

    view: View
    # The view's axes, fastest first, and the box's length along each.
    axes: tuple[int, ...]
    box: Shape
    # 16 for none.
    swizzle_bytes: int
    # Each f32 is rounded on the way, to nearest with ties to even.
    rounds_to_tf32: bool = False
    # If the kernel computes some of the view's extents, as for a slice: all of them, in place of its shape.
    formulas: tuple[Formula | Value, ...] = ()

    @property
    def extents(self) -> tuple[Formula | Value, ...]:
        return self.formulas or self.view.shape

    def __str__(self) -> str:
        return f"{self.view.name} in boxes of {self.box}"


class TmaCopy(ThreadOp):
    """Starts TMA on one box, padded with zeros. Its bytes count towards the barrier's phase."""

    tensor: TensorMap
    corner: tuple[Value, ...]
    target: Access
    barrier: Access
    # With more than 1, it is a multicast: the box lands at the same place in each block of a cluster of this
    # size, and reports to the same mbarrier in each.
    blocks: int = 1


class Prefetch(ThreadOp):
    """Starts to bring an element into the L2 cache. It reads nothing, and never faults."""

    source: Access


class PrefetchTensorMap(ThreadOp):
    """Starts to bring a tensor map into TMA's cache."""

    tensor: TensorMap


class InitBarrier(ThreadOp):
    """Makes an mbarrier whose phases end after `arrivals` arrivals."""

    barrier: Access
    arrivals: int


class Arrive(ThreadOp):
    """Arrives at an mbarrier, and makes its phase wait for `expected_bytes` too."""

    barrier: Access
    expected_bytes: int = 0
    # The rank in the cluster of the block whose mbarrier it is, if that need not be this block.
    rank: Value | None = None


class WaitBarrier(ThreadOp):
    """Waits until the mbarrier's phase of this parity has ended."""

    barrier: Access
    parity: Value
    # The thread ends if the launch is stopped meanwhile, since those that it waits for may have ended.
    stoppable: bool = False


class AwaitAtExit(ThreadOp):
    """However the block's first thread ends, it first waits for TMA to finish its copies.

    They report to the first `count` mbarriers in turn, and `started` counts them modulo 2 * `count`.
    """

    barriers: View
    count: int
    started: Variable


class ProxyFence(ThreadOp):
    """Lets TMA and wgmma see what this thread has written to shared memory."""


# Tensor cores, four warps at a time (wgmma)


class SharedMatrix(NamedTuple):
    """A matrix descriptor. `transposed` says that the M or N axis is contiguous, and not K."""

    start: Access
    further_bytes: int
    leading_bytes: int
    stride_bytes: int
    swizzle_bytes: int
    transposed: bool


class WgmmaFence(ThreadOp):
    """Orders what has been done to these registers before the wgmma that follows."""

    registers: tuple[Value, ...]


class Wgmma(ThreadOp):
    """Starts a wgmma on the accumulator's registers from `first`.

    `a` is in shared memory, or is four packed words from register `a_first`.
    """

    accumulator: Variable
    first: int
    instruction: MatrixInstruction
    a: SharedMatrix | Value
    a_first: int
    b: SharedMatrix
    accumulate: bool


class WgmmaCommit(ThreadOp):
    """Closes a group of wgmma."""


class WgmmaWait(ThreadOp):
    """Waits until at most `pending` groups are unfinished. Only then may `registers` be used."""

    pending: int
    registers: tuple[Value, ...]


# Warp specialisation


class WarpSpecialise(ThreadOp):
    """Splits the block for the rest of the kernel: its first threads run `consumer`, its last `producer`.

    The two sides run concurrently. Only mbarriers and block barriers order them, and the n-th block barrier
    of one side pairs with the n-th of the other. The producer changes memory only by TMA.
    """

    producer_threads: int
    consumer_threads: int
    producer: Region
    consumer: Region


class SetRegisters(ThreadOp):
    """setmaxnreg: each thread of the warpgroup gives registers back, or waits for more, to have `count`."""

    count: int
    grows: bool


ASYNCHRONOUS = (CopyAsync, WaitCopies, InitBarrier, Wgmma)
