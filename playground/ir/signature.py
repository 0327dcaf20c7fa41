"""What a kernel declares about its arguments, and what a specialisation knows about them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from playground.diagnostics import Span

from .types import CompoundDType, Dim3, DType, Role, Shape


@dataclass(frozen=True)
class ArrayAnnotation:
    role: Role | None
    dtype: DType | None = None
    # -1 stands for a run-time extent. For a Partition this is the shape of a piece.
    shape: Shape | None = None
    # A contiguous array of another shape is viewed in this one, as a matrix is in a Rust slice.
    reshapes: bool = False
    # How another language wrote it.
    spelling: str = field(default="", compare=False)
    # The shape that an output is mapped with, if its kernel loops over its own pieces.
    map_shape: Shape | None = None

    def __str__(self) -> str:
        if self.spelling:
            return self.spelling
        items: list[object] = [self.dtype] if self.dtype else []
        if self.shape is not None:
            items.append(len(self.shape) if set(self.shape) <= {-1} else self.shape)
        return f"{self.role or 'array'}[{', '.join(map(str, items))}]" if items else self.role or "array"


@dataclass(frozen=True)
class ConstAnnotation:
    kind: type | None = None

    def __str__(self) -> str:
        return f"Const[{self.kind.__name__}]" if self.kind else "Const"


# Python's `int` and `float` stand for a scalar whose width is taken from the argument.
Annotation = ArrayAnnotation | ConstAnnotation | DType | type[int] | type[float] | None

NO_DEFAULT = object()


@dataclass(frozen=True)
class Tie:
    """A fact about another argument, which a generic parameter must equal and so need not be given."""

    parameter: str
    # A number is an axis. The shape of a Partition is that of its piece.
    fact: Literal["dtype", "shape"] | int
    # The shape is the one that the partition is mapped with.
    of_map: bool = False


@dataclass(frozen=True)
class LengthOf:
    """The default of a Rust parameter such as `a_cols`, which tells what a flat slice cannot."""

    array: str
    axis: int
    # That the array must have, if the name implies one.
    rank: int | None


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Annotation
    span: Span
    default: object = NO_DEFAULT
    keyword_only: bool = False
    ties: tuple[Tie, ...] = ()
    # For messages about a Rust generic: a value of its type, as Python writes it.
    example: str = ""
    # How another language wrote its type.
    spelling: str = ""
    # As in Triton: an array is given as a pointer, and a NumPy number counts as one of Python's.
    takes_pointer: bool = False
    # If not zero, an integer is specialised on its greatest common divisor with this, and on being 1.
    largest_divisor: int = 0

    @property
    def role(self) -> Role | None:
        """The one that it is annotated with."""
        return self.annotation.role if isinstance(self.annotation, ArrayAnnotation) else None


@dataclass(frozen=True)
class Contract:
    span: Span
    block: Dim3 | None = None
    domain: int | None = None
    requires: tuple[str, ...] = ()
    # The constants that `requires` mentions.
    constants: dict[str, object] = field(default_factory=dict)
    most_threads: int | None = None
    # How many blocks a multiprocessor should have room for, which limits a thread's registers.
    resident_blocks: int | None = None
    # The least and the most dynamic shared memory, in bytes.
    shared_bytes: tuple[int, int] | None = None

    @property
    def launch_bounds(self) -> tuple[int, ...]:
        return (
            tuple(bound for bound in (self.most_threads, self.resident_blocks) if bound)
            if self.most_threads
            else ()
        )


@dataclass(frozen=True)
class Header:
    """A kernel's `def` line and decorators."""

    name: str
    span: Span
    parameters: tuple[Parameter, ...]
    contract: Contract | None

    def names_with(self, role: Role) -> list[str]:
        return [parameter.name for parameter in self.parameters if parameter.role == role]

    @property
    def loops_over_pieces(self) -> bool:
        return any(getattr(parameter.annotation, "map_shape", None) for parameter in self.parameters)


@dataclass(frozen=True)
class PointerFacts:
    """How an array lies in the flat run of elements that a Triton kernel sees."""

    # The number of periods in which only the first elements are its own, as in each row of a slice.
    gaps: int = 0
    # The most that any array of the launch has.
    most_gaps: int = 0
    # Its run does not start where the pointer does: a stride is negative, or it is part of another argument.
    is_shifted: bool = False


@dataclass(frozen=True)
class ArrayFacts:
    """All that generated code may assume about an array. Sizes are never among it."""

    dtype: DType
    unit_strides: tuple[bool, ...]
    aligned: bool
    piece: Shape | None = None
    # The earlier parameter that was given this very view.
    same_as: str | None = None
    # The contiguous axis is not empty, and its length is a multiple of what the start and strides are.
    ends_aligned: bool = False
    # The user's array has this dtype. The other facts are about its parts, which lie along a last axis.
    compound: CompoundDType | None = None
    # The bytes from a multiple of 16 to its start, for a pointer of C++.
    misalignment: int = 0
    # For an array of C++ structs: the field that each of a struct's elements belongs to.
    fields: tuple[str, ...] = ()
    # If it is not aligned to 16 bytes: the bytes that its start, and its strides, are multiples of.
    partly_aligned: tuple[int, int] = (1, 1)
    # If the kernel sees it through a pointer of Triton's. The other facts are then about its flat run.
    pointer: PointerFacts | None = None

    @property
    def alignments(self) -> tuple[int, int]:
        """Of its start and of its strides, in bytes."""
        return (16, 16) if self.aligned else self.partly_aligned


@dataclass(frozen=True)
class ScalarFacts:
    dtype: DType
    weak: bool = False
    # A power of two that divides it. Over 1, it also says that the number is positive.
    multiple_of: int = 1
    # The kernel sees the constant 1.
    is_one: bool = False


@dataclass(frozen=True)
class ConstFacts:
    value: object = field(compare=False)
    # 1, 1.0 and True are equal in Python, yet make different kernels.
    text: str = ""


Facts = ArrayFacts | ScalarFacts | ConstFacts


Claim = Literal["fits in 32 bits", "is not negative", "never meets an f64"]


@dataclass(frozen=True)
class Speculation:
    """What the front end takes for granted of an expression, to make its code cheaper."""

    claim: Claim
    span: Span


@dataclass(frozen=True)
class Signature:
    arguments: tuple[Facts, ...]
    # Some array or the launch is too large for 32-bit indices.
    wide: bool = False
    # The speculations that the launch could break.
    refuted: frozenset[Speculation] = frozenset()
