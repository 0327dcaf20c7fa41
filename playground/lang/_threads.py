"""Built-ins of %%simt kernels."""

from __future__ import annotations

from typing import Any

from ._types import Value, kernel_only

Shape = int | tuple[int, ...]


class _Known:
    """Something that has a value only in a kernel."""

    def __init__(self, meaning: str) -> None:
        self.__doc__ = meaning


class _Dim3(_Known):
    x: Value
    y: Value
    z: Value


threadIdx = _Dim3("The thread's place in its block, from 0: `.x`, `.y` and `.z`.")  # noqa: N816
blockIdx = _Dim3("The block's place in the grid, from 0: `.x`, `.y` and `.z`.")  # noqa: N816
blockDim = _Dim3("How many threads a block has along `.x`, `.y` and `.z`.")  # noqa: N816
gridDim = _Dim3("How many blocks the launch has along `.x`, `.y` and `.z`.")  # noqa: N816
laneid: Value = _Known("The thread's place in its warp, from 0 to 31.")
warpid: Value = _Known("The warp's place in its block, from 0.")
warpsize = 32


class shared:  # noqa: N801
    """Memory that the threads of one block share."""

    @staticmethod
    def array(shape: Shape, dtype: Any) -> Any:
        """An uninitialised array. Shape 0 spans the launch's dynamic shared memory."""
        kernel_only()


class local:  # noqa: N801
    """Memory of one thread."""

    @staticmethod
    def array(shape: Shape, dtype: Any) -> Any:
        """An uninitialised array."""
        kernel_only()


class atomic:  # noqa: N801
    """Indivisible updates of one element. Each returns the value that the element held before.

    `scope` is block, device or system. `order` is relaxed, acquire, release, acq_rel or seq_cst.
    """

    @staticmethod
    def add(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Adds `value`."""
        kernel_only()

    @staticmethod
    def sub(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Subtracts `value`."""
        kernel_only()

    @staticmethod
    def min(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Keeps the smaller, ignoring a NaN."""
        kernel_only()

    @staticmethod
    def max(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Keeps the larger, ignoring a NaN."""
        kernel_only()

    @staticmethod
    def and_(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Bitwise and."""
        kernel_only()

    @staticmethod
    def or_(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Bitwise or."""
        kernel_only()

    @staticmethod
    def xor(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Bitwise exclusive or."""
        kernel_only()

    @staticmethod
    def exch(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Replaces the element with `value`."""
        kernel_only()

    @staticmethod
    def inc(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Adds one, or goes to 0 from `value` or above."""
        kernel_only()

    @staticmethod
    def dec(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> Value:
        """Subtracts one, or goes to `value` from 0 or from above `value`."""
        kernel_only()

    @staticmethod
    def cas(
        array: Any,
        index: Value,
        expected: Value,
        value: Value,
        *,
        scope: str = "device",
        order: str = "relaxed",
    ) -> Value:
        """Replaces the element with `value` if it has the bits of `expected`."""
        kernel_only()

    @staticmethod
    def load(array: Any, index: Value, *, scope: str = "device", order: str = "relaxed") -> Value:
        """Reads the element afresh."""
        kernel_only()

    @staticmethod
    def store(
        array: Any, index: Value, value: Value, *, scope: str = "device", order: str = "relaxed"
    ) -> None:
        """Writes the element."""
        kernel_only()


def index_1d() -> Value:
    """This thread's index in a 1-D launch. Unchanged, it is the key to a Disjoint."""
    kernel_only()


def index_2d() -> Any:
    """This thread's (row, col) in a 2-D launch; the row is y. Unchanged, they are the key to a Disjoint."""
    kernel_only()


def grid(ndim: int) -> Value:
    """This thread's position in the launch, x first, as plain integers."""
    kernel_only()


def gridsize(ndim: int) -> Value:
    """The number of threads in the launch along each axis, x first."""
    kernel_only()


def syncthreads() -> None:
    """Waits for every thread of the block that has not returned."""
    kernel_only()


def syncthreads_count(predicate: Value) -> Value:
    """A barrier that counts the threads whose predicate holds."""
    kernel_only()


def syncthreads_and(predicate: Value) -> Value:
    """A barrier that gives 1 if the predicate holds in every thread, else 0."""
    kernel_only()


def syncthreads_or(predicate: Value) -> Value:
    """A barrier that gives 1 if the predicate holds in any thread, else 0."""
    kernel_only()


def syncwarp(mask: Value = 0xFFFFFFFF) -> None:
    """Waits for the lanes in `mask`."""
    kernel_only()


def grid_sync() -> None:
    """Waits for every thread of the launch that has not returned. All blocks must fit on the GPU at once."""
    kernel_only()


def threadfence() -> None:
    """Orders this thread's accesses before and after it, as the whole GPU sees them."""
    kernel_only()


def threadfence_block() -> None:
    """A fence that only the thread's own block can rely on."""
    kernel_only()


def threadfence_system() -> None:
    """A fence that the host and other GPUs can rely on too."""
    kernel_only()


def shfl_sync(mask: Value, value: Value, src_lane: Value, width: int = 32) -> Value:
    """The `value` of lane `src_lane`."""
    kernel_only()


def shfl_up_sync(mask: Value, value: Value, delta: Value, width: int = 32) -> Value:
    """The `value` of the lane `delta` below, or this lane's own if there is none."""
    kernel_only()


def shfl_down_sync(mask: Value, value: Value, delta: Value, width: int = 32) -> Value:
    """The `value` of the lane `delta` above, or this lane's own if there is none."""
    kernel_only()


def shfl_xor_sync(mask: Value, value: Value, lane_mask: Value, width: int = 32) -> Value:
    """The `value` of the lane whose number is this one's XOR `lane_mask`."""
    kernel_only()


def ballot_sync(mask: Value, predicate: Value) -> Value:
    """The mask of the lanes whose predicate holds."""
    kernel_only()


def all_sync(mask: Value, predicate: Value) -> Value:
    """Whether the predicate holds in every lane."""
    kernel_only()


def any_sync(mask: Value, predicate: Value) -> Value:
    """Whether the predicate holds in some lane."""
    kernel_only()


def eq_sync(mask: Value, predicate: Value) -> Value:
    """Whether the predicate is the same in every lane."""
    kernel_only()


def match_any_sync(mask: Value, value: Value) -> Value:
    """The mask of the lanes whose value has the same bits as this one's."""
    kernel_only()


def match_all_sync(mask: Value, value: Value) -> tuple[Value, Value]:
    """The lanes' mask and True if all have the same value; otherwise 0 and False."""
    kernel_only()


def activemask() -> Value:
    """The mask of the lanes that happen to be running together here."""
    kernel_only()


def lanemask_eq() -> Value:
    """The mask of the lanes whose number is equal to this lane's."""
    kernel_only()


def lanemask_lt() -> Value:
    """The mask of the lanes whose number is less than this lane's."""
    kernel_only()


def lanemask_le() -> Value:
    """The mask of the lanes whose number is at most this lane's."""
    kernel_only()


def lanemask_gt() -> Value:
    """The mask of the lanes whose number is greater than this lane's."""
    kernel_only()


def lanemask_ge() -> Value:
    """The mask of the lanes whose number is at least this lane's."""
    kernel_only()


def warp_reduce(value: Value, op: str = "sum") -> Value:
    """The sum, prod, min, max, and, or or xor over the warp's live threads, given to each of them."""
    kernel_only()


def block_reduce(value: Value, op: str = "sum") -> Value:
    """The sum, prod, min, max, and, or or xor over the block's live threads, given to each of them."""
    kernel_only()


def warp_scan(value: Value, op: str = "sum", exclusive: bool = False) -> Value:
    """Like warp_reduce, over the threads up to this one; with `exclusive`, over those before it."""
    kernel_only()


def block_scan(value: Value, op: str = "sum", exclusive: bool = False) -> Value:
    """Like block_reduce, over the threads up to this one; with `exclusive`, over those before it."""
    kernel_only()
