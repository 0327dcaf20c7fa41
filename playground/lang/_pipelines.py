"""Asynchronous copies and tensor cores in %%simt kernels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._threads import Shape
from ._types import Value, f32, kernel_only


class _Pipeline:
    """Stages in shared memory that tiles pass through in order. The whole block makes each call."""

    stages: int

    def tiles(self, *indices: Any) -> Iterable[Any]:
        """For a `for` loop: the tiles at these indices, with ranges in place of those that change.

        The loop copies ahead, waits and releases by itself.
        """
        kernel_only()

    def copy(self, *indices: Value) -> None:
        """Starts to copy one tile of each array into a free stage. Indices count tiles; zeros pad an edge."""
        kernel_only()

    def wait(self) -> Any:
        """Waits for the oldest copy. Gives its tile as a read-only array; with several arrays, a tuple."""
        kernel_only()

    def release(self) -> None:
        """Frees the stage that has been held longest. Its tiles can no longer be read."""
        kernel_only()


def pipeline(*arrays_and_shapes: Any, stages: int = 2) -> _Pipeline:
    """Carries tiles of read-only arrays into shared memory, as in pipeline(a, (64, 32), b, (32, 64)).

    It uses TMA on sm_90, cp.async on sm_80, and plain loads on sm_75.
    """
    kernel_only()


class _Barrier:
    """A barrier in two halves, which a block's threads call together and in turn."""

    def arrive(self) -> None:
        """Says that this thread is ready, and goes on."""
        kernel_only()

    def wait(self) -> None:
        """Waits until every thread has arrived, and sees what each did before that."""
        kernel_only()


def barrier() -> _Barrier:
    """An arrive-and-wait barrier for the block, with room for other work between the two."""
    kernel_only()


class fragment:  # noqa: N801
    """Matrices that a warp holds in its registers. All 32 lanes make each call together.

    Indices count fragments. Arithmetic, math functions, where and astype work element by element.
    """

    @staticmethod
    def zeros(shape: Shape, dtype: Any = f32) -> Any:
        """An accumulator of zeros, of at least (16, 8)."""
        kernel_only()

    @staticmethod
    def full(shape: Shape, value: Value, dtype: Any = f32) -> Any:
        """An accumulator with `value` in each element."""
        kernel_only()

    @staticmethod
    def load(array: Any, index: Value, shape: Shape, dtype: Any = None) -> Any:
        """An accumulator from an array, padded with zeros."""
        kernel_only()

    @staticmethod
    def load_a(array: Any, index: Value, shape: Shape, dtype: Any = None) -> Any:
        """A left operand of shape (m, k), padded with zeros: f16, bf16, tf32, i8 or u8."""
        kernel_only()

    @staticmethod
    def load_b(array: Any, index: Value, shape: Shape, dtype: Any = None) -> Any:
        """A right operand of shape (k, n), padded with zeros: f16, bf16, tf32, i8 or u8."""
        kernel_only()

    @staticmethod
    def mma(a: Any, b: Any, acc: Any) -> Any:
        """acc + a @ b on the tensor cores, in f32 or i32."""
        kernel_only()

    @staticmethod
    def store(array: Any, index: Value, value: Any) -> None:
        """Writes a fragment, converted to the array's dtype. What overhangs is dropped."""
        kernel_only()

    @staticmethod
    def indices(value: Any) -> tuple[Any, Any]:
        """Two fragments like `value`, which hold each element's row and column within it."""
        kernel_only()

    @staticmethod
    def reduce(value: Any, op: str = "sum", axis: int = 1) -> Any:
        """Replaces each element by its row's sum, min or max; with axis=0, by its column's."""
        kernel_only()
