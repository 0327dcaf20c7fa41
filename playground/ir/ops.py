"""Every op. The simulator and the C++ printer each have a handler for each, and no catch-all."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, Literal, dataclass_transform

from playground.diagnostics import Span

from .cpp import Callee
from .layout import Layout
from .types import Buffer, Ring, Shape
from .values import Access, Message, Value, Variable, View

Stage = Literal["tile", "thread"]
Scope = Literal["block", "device", "system"]
Order = Literal["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
FaultKind = Literal["index", "tile", "slice", "division", "step", "assert", "lane", "overhang", "race"]

ACQUIRING = ("acquire", "acq_rel", "seq_cst")
RELEASING = ("release", "acq_rel", "seq_cst")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
@dataclass(frozen=True, eq=False)
class _AutoDataclass:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Op(_AutoDataclass):
    # The stages at which the op may appear.
    stages: ClassVar[tuple[Stage, ...]] = ("tile", "thread")
    span: Span = field(kw_only=True)


Region = list[Op]


class Pure(Op):
    """An op with no effect but its result, so that it may be dropped, or run when not needed."""

    result: Value


# Arithmetic


class Elementwise(Pure):
    """An entry of the elementwise table. Operands are scalars or have the result's shape."""

    name: str
    operands: tuple[Value, ...]
    # Marks a select that only moves the parts of tiles, for `extract` or for `cat` and `insert`.
    role: Literal["extracts", "joins"] | None = field(default=None, kw_only=True)
    # Marks C++'s arithmetic on signed integers, where an overflow is the user's mistake. It still wraps.
    may_not_overflow: bool = field(default=False, kw_only=True)
    # Marks Triton's `exp`, `exp2` and `/`, which a GPU may compute with its quick instructions.
    may_approximate: bool = field(default=False, kw_only=True)
    # In a final program: it is proved not to overflow, and to have no divisor below 1.
    is_in_range: bool = field(default=False, kw_only=True)


class Special(Pure):
    """A fact about the running thread or the launch, such as `threadIdx.x`."""

    name: str


class SameArray(Pure):
    """Whether a view's base, which may be that of several arrays, is now this address."""

    base: Value
    address: Value


class CallCpp(Op):
    """The user's device function, for each element. It may do anything, so it runs just where it stands."""

    result: Value | None
    callee: Callee
    operands: tuple[Value, ...]
    # What its pointers are given. It is not called if one was cut with a bad index.
    arrays: tuple[View, ...]


# Variables and control flow


class Declare(Op):
    """Starts a variable at zero. With `unset`, some path reads it without assigning it."""

    variable: Variable
    unset: bool = False


class Assign(Op):
    variable: Variable
    value: Value
    # In a final program, the value may replace only the variable's registers from this one on.
    first: Value | None = None


class Read(Pure):
    variable: Variable


class JumpTarget:
    """Names the loop or block that a Break or Continue leaves."""


class If(Op):
    condition: Value
    then: Region
    otherwise: Region


class For(Op):
    """Python's `for index in range(start, stop, step)`. The index never wraps."""

    target: JumpTarget
    index: Value
    start: Value
    stop: Value
    step: Value
    body: Region
    # False for a short loop that an interrupt does not leave. Its step is then a constant, or positive.
    stoppable: bool = True
    # The bounds are constants, and the index chooses registers, so the C++ compiler must unroll the loop.
    unrolled: bool = False
    # How many times the C++ compiler may unroll it, as in `#pragma unroll 4`.
    unroll_count: int | None = field(default=None, kw_only=True)


class Loop(Op):
    """Repeats its body until a Break."""

    target: JumpTarget
    body: Region


class Block(Op):
    """Runs its body once. A helper's early `return` is a Break out of it."""

    target: JumpTarget
    body: Region


class Break(Op):
    target: JumpTarget


class Continue(Op):
    target: JumpTarget


class Return(Op):
    """Ends the thread."""


JUMPS = (Break, Continue, Return)


# Memory


class Load(Op):
    result: Value
    access: Access
    # What the result is where the access does not happen.
    padding: Value
    # Whether the result is the words that hold a vector's narrow elements, as `hardware.Pack` gives them.
    packed: bool = field(default=False, kw_only=True)
    # For a tile's load with `mask=` and no padding: its window, and that mask. The overhang holds no data,
    # unless the mask hides it.
    unpadded: tuple[Window, Value] | None = field(default=None, kw_only=True)


class Store(Op):
    access: Access
    value: Value


class Atomic(Op):
    """Gives the element's old value. `cas` takes the expected value first.

    It may work on the element's bits as another dtype of the same size, which is then the result's.
    """

    result: Value
    operation: str
    access: Access
    operands: tuple[Value, ...]
    scope: Scope
    order: Order


MemoryOp = Load | Store | Atomic


# Reports


class Check(Op):
    """A fault where the condition is false. The thread carries on."""

    condition: Value
    kind: FaultKind
    message: Message
    # A bounds check also says what the thread was doing, and gives advice that suits the array.
    verb: str = field(default="", kw_only=True)
    hint: str = field(default="", kw_only=True)
    # The argument that it is about, if its one index counts from that argument's start.
    array: Buffer | None = field(default=None, kw_only=True)


class Print(Op):
    message: Message
    # What follows the message. C's printf may leave its line open.
    end: str = field(default="\n", kw_only=True)


# Threads working together


class ThreadOp(Op):
    stages: ClassVar[tuple[Stage, ...]] = ("thread",)
    # The opt-out under which the op was written.
    unsafe: Span | None = field(default=None, kw_only=True)


class Convergent(ThreadOp):
    """Needs every thread of a group: none may be elsewhere, have returned, or be missing from a warp."""

    group: ClassVar[Literal["warp", "block"]] = "block"

    @property
    def agreed(self) -> tuple[Value, ...]:
        """The operands that must be the same in all those threads."""
        return ()


class Barrier(ThreadOp):
    """Waits for the block's live threads."""

    # It waits for all the blocks of the cluster, which may then use each other's new mbarriers. It orders no
    # other memory, since that would take half a microsecond more.
    joins_cluster: bool = field(default=False, kw_only=True)


class BarrierVote(ThreadOp):
    """A barrier that also combines a predicate over the block."""

    result: Value
    mode: Literal["count", "and", "or"]
    predicate: Value
    # Whether the compiler may assume that whole warps arrive together. If not, the mode is "count".
    aligned: bool = field(default=True, kw_only=True)


@dataclass(eq=False)
class SplitBarrier:
    """A declared arrive-and-wait barrier."""

    name: str

    def __str__(self) -> str:
        return self.name


class BarrierArrive(Convergent):
    """What any thread did before its n-th arrival is ordered before what any does after its n-th wait."""

    barrier: SplitBarrier


class BarrierWait(Convergent):
    barrier: SplitBarrier


class GridBarrier(ThreadOp):
    """Waits for every live thread of the launch, which must be cooperative."""


class Fence(ThreadOp):
    scope: Scope


class WarpBarrier(ThreadOp):
    lanes: Value
    # Why the compiler added it, as a comment for the C++.
    purpose: str = field(default="", kw_only=True)


class Shuffle(ThreadOp):
    result: Value
    mode: Literal["index", "up", "down", "xor"]
    lanes: Value
    value: Value
    selector: Value
    width: int = 32


class Vote(ThreadOp):
    """The mask of those of `lanes` whose predicate holds."""

    result: Value
    lanes: Value
    predicate: Value


class Match(ThreadOp):
    """The mask of those of `lanes` whose value has the same bits as this thread's."""

    result: Value
    lanes: Value
    value: Value


class ActiveLanes(ThreadOp):
    result: Value


class Clock(ThreadOp):
    """The SM's count of cycles, or the GPU's time. Two readings are sure only to be in order."""

    result: Value
    unit: Literal["cycles", "nanoseconds"]


class Collective(ThreadOp):
    """Combines a value over the live threads of a warp or a block, in the order of their ids."""

    result: Value
    group: Literal["warp", "block"]
    mode: Literal["reduce", "inclusive", "exclusive"]
    combine: str
    value: Value
    identity: Value


# Pipelines. Like an arrive-and-wait barrier and the ops on fragments, they are lowered for each chip.


class PipelineOp(Convergent):
    pipeline: Ring = field(kw_only=True)
    # The op belongs to a loop over `tiles()`, whose order is right by construction.
    automatic: bool = field(default=False, kw_only=True)


class PipelineCopy(PipelineOp):
    """Starts to fill the next stage, with a window for each buffer. What overhangs is zero."""

    windows: tuple[Window, ...]
    # For each window, a view of the window's shape that says how the stage holds it.
    targets: tuple[View, ...]

    @property
    def agreed(self) -> tuple[Value, ...]:
        return tuple(value for window in self.windows for value in _placing(window))


class PipelineWait(PipelineOp):
    """Waits for the oldest copy, and holds its stage. The result is the ticket to read that with."""

    result: Value


class PipelineRelease(PipelineOp):
    """Frees the stage that has been held longest."""


class PipelineDrain(PipelineOp):
    """Frees every stage, where a pipeline is declared and after a loop over `tiles()`."""


class PipelineHandOver(PipelineOp):
    """A loop over `tiles()` takes the pipeline, whose stages must all be free, until the next drain."""


class PipelineRead(Op):
    """Comes just before each load from a stage."""

    stages: ClassVar[tuple[Stage, ...]] = ("thread",)
    pipeline: Ring
    ticket: Value
    name: str


def _placing(window: Window) -> tuple[Value, ...]:
    view = window.view
    bases = (view.base,) if len(view.buffers) > 1 else ()
    values = (*bases, view.offset, *view.shape, *view.strides, *window.origin)
    return tuple(value for value in values if value.constant is None)


# Matrices that a warp holds in its registers


class FragmentOp(Convergent):
    group: ClassVar[Literal["warp", "block"]] = "warp"


class FragmentPlace(FragmentOp):
    """Says that the next load or store moves this window to or from registers in this layout."""

    place: Window
    layout: Layout

    @property
    def agreed(self) -> tuple[Value, ...]:
        return _placing(self.place)


class FragmentSync(FragmentOp):
    """Says that the shuffles which follow need every lane."""


class FragmentMma(FragmentOp):
    """accumulator + a @ b. The operands are slices along k, each of instruction-sized fragments."""

    result: Value
    a: Value
    b: Value
    accumulator: Value
    # How many instructions there are along m, n and k.
    tiles: tuple[int, int, int]


# One thread's registers


class Table(Pure):
    """Registers that hold known integers."""

    stages: ClassVar[tuple[Stage, ...]] = ("thread",)
    entries: tuple[int, ...]


class Pick(Pure):
    """Register `i` of the result is register `registers[i]` of the source. Either may be a scalar."""

    stages: ClassVar[tuple[Stage, ...]] = ("thread",)
    source: Value
    registers: tuple[int, ...]


class RegistersAt(Pure):
    """The source's registers from `first` on, which is a constant once the loops around it are unrolled."""

    stages: ClassVar[tuple[Stage, ...]] = ("thread",)
    source: Value
    first: Value


class CrossesEdge(Pure):
    """Whether a mask is true for the first register of some vector, but false for its last."""

    stages: ClassVar[tuple[Stage, ...]] = ("thread",)
    mask: Value
    vector: int


# Whole tiles


class TileOp(Op):
    stages: ClassVar[tuple[Stage, ...]] = ("tile",)


@dataclass(frozen=True, eq=False)
class Window:
    """The part of a view that a tile covers, which may overhang the view's edges."""

    view: View
    # The element index of the tile's first corner.
    origin: tuple[Value, ...]
    shape: Shape
    # The origin is a multiple of the shape, and not negative.
    on_grid: bool = True
    unsafe: Span | None = None
    # Once lowering has padded `shape` to powers of two: what it was. `on_grid` still speaks of that.
    unpadded: Shape | None = None

    @property
    def lengths(self) -> Shape:
        return self.unpadded or self.shape


class LoadTile(TileOp):
    result: Value
    window: Window
    padding: Value
    # If not, the overhang holds no data, and `overhang.resolve` keeps it out of every result.
    is_padded: bool = field(default=True, kw_only=True)
    # The shape of an array that this one must be no shorter than, along any axis.
    at_least: tuple[Value, ...] = field(default=(), kw_only=True)


class StoreTile(TileOp):
    window: Window
    value: Value


class PureTileOp(Pure):
    stages: ClassVar[tuple[Stage, ...]] = ("tile",)


class Iota(PureTileOp):
    """Each element holds its own index along `axis`."""

    axis: int


class Broadcast(PureTileOp):
    """Repeats a scalar, or a tile of the result's rank along its axes of length one."""

    source: Value


class Reshape(PureTileOp):
    source: Value


class Repack(PureTileOp):
    """A reshape of a padded tile that moves its elements. Only lowering makes it."""

    source: Value
    # The shapes without their padding.
    source_lengths: Shape
    result_lengths: Shape


class Permute(PureTileOp):
    """Axis `i` of the result is axis `axes[i]` of the source."""

    source: Value
    axes: tuple[int, ...]


class Element(PureTileOp):
    """The scalar at a row-major position of a tile."""

    source: Value
    position: int


class Reduce(PureTileOp):
    """Combines along an axis, which stays with length one. `combine` is in the elementwise table."""

    source: Value
    axis: int
    combine: str


class Scan(PureTileOp):
    """Combines each element with all those before it along an axis; or after it, in `reverse`."""

    source: Value
    axis: int
    combine: str
    reverse: bool


class Sort(PureTileOp):
    """Sorts unsigned integers upwards along an axis, and keeps as many as the result has room for.

    Each key settles the ties of those before it. The result is the last key.
    """

    keys: tuple[Value, ...]
    axis: int


class Combined(PureTileOp):
    """One step of a reduction or scan by the user's function. `overhang.resolve` replaces it.

    It is `value`, which the function made of the tiles `earlier` and `later`, except where one of those
    holds no data.
    """

    value: Value
    without_later: Value
    without_earlier: Value
    earlier: tuple[Value, ...]
    later: tuple[Value, ...]
    # With this, it is the end of a forward scan of `later` along that axis.
    scanned_axis: int | None = None


class Mma(PureTileOp):
    """accumulator + a @ b, for three tiles of rank 2, or of rank 3 with one batch length."""

    a: Value
    b: Value
    accumulator: Value
    # The operands are f32, and are rounded to tf32 before they are multiplied.
    tf32: bool = False
    # With `tf32`: their low bits are dropped instead, as a tensor core does by itself, and so in Triton.
    truncates: bool = field(default=False, kw_only=True)
    # Once lowering has padded the tiles to powers of two: what m, n and k were.
    unpadded: tuple[int, int, int] | None = field(default=None, kw_only=True)

    @property
    def rounds(self) -> bool:
        return self.tf32 and not self.truncates

    @property
    def lengths(self) -> tuple[int, int, int]:
        """Its m, n and k."""
        return self.unpadded or (self.a.shape[-2], self.b.shape[-1], self.a.shape[-1])


# What a tile scheduler adds to a kernel


class EnterPiece(Op):
    """Says which block of the kernel's own grid this one now stands for, so that a fault can name it."""

    number: Value


class StorePart(TileOp):
    """For split-K: stores one part's accumulator in the words from `start`, in an order of its own."""

    start: Access
    value: Value
    # As for a window, once lowering has padded the tile. Its padding is not stored.
    unpadded: Shape | None = field(default=None, kw_only=True)


class CountPart(TileOp):
    """Counts this part's arrival. It gives true in the last of the `parts`, which sees all they stored."""

    result: Value
    count: Access
    parts: Value


class FindOtherParts(TileOp):
    """Whether all the other parts arrive within a few microseconds. If so, this one arrives as the last."""

    result: Value
    count: Access
    parts: Value


class SumParts(TileOp):
    """A tile plus some stored parts, added in their order. They lie `stride` words apart."""

    result: Value
    first_term: Value
    start: Access
    parts: Value
    stride: int
    unpadded: Shape | None = field(default=None, kw_only=True)
