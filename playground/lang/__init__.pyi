# Generated from the compiler's table of built-ins, by tests/frontend/test_lang.py.
from collections.abc import Callable
from typing import Any, Generic, TypeVar, TypeVarTuple, Unpack

_F = TypeVar("_F")
_Items = TypeVarTuple("_Items")

class _DType:
    def __new__(cls, x: Any) -> Any: ...

class _Array(Generic[Unpack[_Items]]):
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...

class _Pipeline:
    def copy(self, *indices: Any) -> Any:
        """Starts to copy one tile of each array into a free stage. Indices count tiles; zeros pad an edge."""
    def wait(self) -> Any:
        """Waits for the oldest copy. Gives its tile as a read-only array; with several arrays, a tuple."""
    def release(self) -> Any:
        """Frees the stage that has been held longest. Its tiles can no longer be read."""
    stages: Any
    def tiles(self, *indices: Any) -> Any:
        """For a `for` loop: the tiles at these indices, with ranges in place of those that change. The loop
        copies ahead, waits and releases by itself."""

class _SplitBarrier:
    def arrive(self) -> Any:
        """Says that this thread is ready, and goes on."""
    def wait(self) -> Any:
        """Waits until every thread has arrived, and sees what each did before that."""

class Const(_Array[Unpack[_Items]]):
    """A compile-time value, as in `Const[int]`. Each value is compiled separately."""

class Disjoint(_Array[Unpack[_Items]]):
    """An output of a SIMT kernel, indexed only by the thread's `index_1d()` or `index_2d()`."""

    shape: Any
    dtype: Any
    size: Any
    ndim: Any

class Mut(_Array[Unpack[_Items]]):
    """A whole array, writable anywhere."""

    shape: Any
    dtype: Any
    size: Any
    ndim: Any

class Partition(_Array[Unpack[_Items]]):
    """This block's own piece of an output of a tile kernel. `shape` is the piece's."""

    shape: Any
    dtype: Any
    def load(
        self,
        index: Any = None,
        shape: Any = None,
        *,
        mask: Any = None,
        padding_mode: Any = None,
        padding_value: Any = None,
    ) -> Any:
        """The piece's present contents; or, with an index that counts tiles of `shape`, a part of it."""
    def store(self, tile: Any, index: Any = None, *, mask: Any = None) -> Any:
        """Writes the piece, or with an index a part of it. What overhangs or is masked off is dropped."""

class Tensor(_Array[Unpack[_Items]]):
    """A whole array, read-only: `Tensor`, `Tensor[f32]`, `Tensor[f32, 2]` or `Tensor[f32, (-1, 64)]`."""

    shape: Any
    dtype: Any
    size: Any
    ndim: Any

class atomic:
    """Indivisible updates of one element. Each returns the value that the element held before. `scope` is
    block, device or system. `order` is relaxed, acquire, release, acq_rel or seq_cst."""
    @staticmethod
    def add(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Adds `value`."""
    @staticmethod
    def sub(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Subtracts `value`."""
    @staticmethod
    def min(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Keeps the smaller, ignoring a NaN."""
    @staticmethod
    def max(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Keeps the larger, ignoring a NaN."""
    @staticmethod
    def and_(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Bitwise and."""
    @staticmethod
    def or_(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Bitwise or."""
    @staticmethod
    def xor(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Bitwise exclusive or."""
    @staticmethod
    def exch(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Replaces the element with `value`."""
    @staticmethod
    def inc(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Adds one, or goes to 0 from `value` or above."""
    @staticmethod
    def dec(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Subtracts one, or goes to `value` from 0 or from above `value`."""
    @staticmethod
    def cas(
        array: Any, index: Any, expected: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed"
    ) -> Any:
        """Replaces the element with `value` if it has the bits of `expected`."""
    @staticmethod
    def load(array: Any, index: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Reads the element afresh."""
    @staticmethod
    def store(array: Any, index: Any, value: Any, *, scope: Any = "device", order: Any = "relaxed") -> Any:
        """Writes the element."""

class bf16(_DType):
    """A float of 16 bits, with the range of f32."""

class blockDim:
    """How many threads a block has along `.x`, `.y` and `.z`."""

    x: Any
    y: Any
    z: Any

class blockIdx:
    """The block's place in the grid, from 0: `.x`, `.y` and `.z`."""

    x: Any
    y: Any
    z: Any

class boolean(_DType):
    """True or False. Python's own `bool` means the same."""

class complex128(_DType):
    """A complex number of two f64, in SIMT kernels."""

class complex64(_DType):
    """A complex number of two f32, in SIMT kernels."""

class f16(_DType):
    """An IEEE float of 16 bits."""

class f32(_DType):
    """An IEEE float of 32 bits."""

class f64(_DType):
    """An IEEE float of 64 bits."""

class f8e4m3(_DType):
    """A float of 8 bits, up to 448. Conversions to it saturate, and arithmetic on it gives f32."""

class f8e5m2(_DType):
    """A float of 8 bits, up to 57344. Conversions to it saturate, and arithmetic on it gives f32."""

class gridDim:
    """How many blocks the launch has along `.x`, `.y` and `.z`."""

    x: Any
    y: Any
    z: Any

class i16(_DType):
    """An integer of 16 bits, signed, which wraps."""

class i32(_DType):
    """An integer of 32 bits, signed, which wraps."""

class i64(_DType):
    """An integer of 64 bits, signed, which wraps."""

class i8(_DType):
    """An integer of 8 bits, signed, which wraps."""

inf: Any
"""Infinity."""
laneid: Any
"""The thread's place in its warp, from 0 to 31."""

class local:
    """Memory of one thread."""
    @staticmethod
    def array(shape: Any, dtype: Any, alignment: Any = None) -> Any:
        """An uninitialised array."""

nan: Any
"""Not a number."""
pi: Any
"""The ratio of a circle's circumference to its diameter."""

class shared:
    """Memory that the threads of one block share."""
    @staticmethod
    def array(shape: Any, dtype: Any, alignment: Any = None) -> Any:
        """An uninitialised array. Shape 0 spans the launch's dynamic shared memory."""

class tf32(_DType):
    """An f32 rounded to ten bits of fraction, ties to even, for mma's tensor cores. No array holds it."""

class threadIdx:
    """The thread's place in its block, from 0: `.x`, `.y` and `.z`."""

    x: Any
    y: Any
    z: Any

class u16(_DType):
    """An integer of 16 bits, unsigned, which wraps."""

class u32(_DType):
    """An integer of 32 bits, unsigned, which wraps."""

class u64(_DType):
    """An integer of 64 bits, unsigned, which wraps."""

class u8(_DType):
    """An integer of 8 bits, unsigned, which wraps."""

warpid: Any
"""The warp's place in its block, from 0."""
warpsize: Any
"""The number of lanes in a warp: 32."""

def acos(x: Any) -> Any:
    """The inverse cosine."""

def acosh(x: Any) -> Any:
    """The inverse hyperbolic cosine."""

def activemask() -> Any:
    """The mask of the lanes that happen to be running together here."""

def all_sync(mask: Any, predicate: Any) -> Any:
    """Whether the predicate holds in every lane."""

def amax(x: Any, axis: Any = None, *, keepdims: Any = False, propagate_nan: Any = False) -> Any:
    """The largest, by default ignoring NaNs, of a tile along some axes or all. A thread reduces a whole array
    or a tuple."""

def amin(x: Any, axis: Any = None, *, keepdims: Any = False, propagate_nan: Any = False) -> Any:
    """The smallest, by default ignoring NaNs, of a tile along some axes or all. A thread reduces a whole
    array or a tuple."""

def any_sync(mask: Any, predicate: Any) -> Any:
    """Whether the predicate holds in some lane."""

def arange(size: Any, dtype: Any = None, *, start: Any = 0, step: Any = 1) -> Any:
    """The tile start, start + step, and so on, of `size` elements."""

def argmax(x: Any, axis: Any = None, *, keepdims: Any = False, propagate_nan: Any = False) -> Any:
    """The first position of the largest element along an axis, or in all."""

def argmin(x: Any, axis: Any = None, *, keepdims: Any = False, propagate_nan: Any = False) -> Any:
    """The first position of the smallest element along an axis, or in all."""

def argsort(x: Any, axis: Any = None, descending: Any = False, *, dim: Any = None) -> Any:
    """The positions that sort a tile. Equal elements keep their order."""

def asin(x: Any) -> Any:
    """The inverse sine."""

def asinh(x: Any) -> Any:
    """The inverse hyperbolic sine."""

def astype(x: Any, dtype: Any) -> Any:
    """Converts. Integers wrap; a float saturates on its way to an integer, and NaN gives 0."""

def atan(x: Any) -> Any:
    """The inverse tangent."""

def atan2(x: Any, y: Any) -> Any:
    """atan(x / y), in the quadrant that the signs of x and y give."""

def atanh(x: Any) -> Any:
    """The inverse hyperbolic tangent."""

def atomic_add(
    array: Any,
    indices: Any,
    update: Any,
    *,
    mask: Any = None,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """Adds to each element atomically, skipping those out of range, and gives the old values."""

def atomic_and(
    array: Any,
    indices: Any,
    update: Any,
    *,
    mask: Any = None,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """ANDs into each element atomically, skipping those out of range, and gives the old values."""

def atomic_cas(
    array: Any,
    indices: Any,
    expected: Any,
    desired: Any,
    *,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """Replaces each element that equals `expected` atomically, and gives the old values."""

def atomic_max(
    array: Any,
    indices: Any,
    update: Any,
    *,
    mask: Any = None,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """Raises each element atomically, skipping those out of range, and gives the old values."""

def atomic_min(
    array: Any,
    indices: Any,
    update: Any,
    *,
    mask: Any = None,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """Lowers each element atomically, skipping those out of range, and gives the old values."""

def atomic_or(
    array: Any,
    indices: Any,
    update: Any,
    *,
    mask: Any = None,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """ORs into each element atomically, skipping those out of range, and gives the old values."""

def atomic_xchg(
    array: Any,
    indices: Any,
    update: Any,
    *,
    mask: Any = None,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """Replaces each element atomically, skipping those out of range, and gives the old values."""

def atomic_xor(
    array: Any,
    indices: Any,
    update: Any,
    *,
    mask: Any = None,
    memory_order: Any = "acq_rel",
    memory_scope: Any = "device",
) -> Any:
    """XORs into each element atomically, skipping those out of range, and gives the old values."""

def ballot_sync(mask: Any, predicate: Any) -> Any:
    """The mask of the lanes whose predicate holds."""

def barrier() -> _SplitBarrier:
    """An arrive-and-wait barrier for the block, with room for other work between the two."""

def bid(axis: Any) -> Any:
    """This block's index along an axis of the grid."""

def bitcast(x: Any, dtype: Any) -> Any:
    """The same bits as another dtype of the same width."""

def block_reduce(value: Any, op: Any = "sum") -> Any:
    """The sum, prod, min, max, and, or or xor over the block's live threads, given to each."""

def block_scan(value: Any, op: Any = "sum", exclusive: Any = False) -> Any:
    """Like block_reduce, over the threads up to this one; with `exclusive`, over those before it."""

def brev(x: Any) -> Any:
    """The bits in reverse order."""

def broadcast_to(x: Any, shape: Any) -> Any:
    """Repeats a tile along its axes of length one."""

def cat(tiles: Any, axis: Any = 0) -> Any:
    """Joins tiles of one shape."""

def cbrt(x: Any) -> Any:
    """The cube root."""

def cdiv(x: Any, y: Any) -> Any:
    """Integer division that rounds up."""

def ceil(x: Any) -> Any:
    """Rounds up, and keeps the dtype."""

def clip(x: Any, low: Any, high: Any) -> Any:
    """x, limited to the range from low to high."""

def clz(x: Any) -> Any:
    """The number of zero bits above the highest set one."""

def contract(*, block: Any = None, domain: Any = None, requires: Any = ()) -> Callable[[_F], _F]:
    """Declares the block shape, the rank of the launch, and facts such as "a.size == b.size". Every launch is
    checked against them. Put it below @pg.simt or @pg.tile."""

def copysign(x: Any, y: Any) -> Any:
    """x with the sign of y."""

def cos(x: Any) -> Any:
    """The cosine."""

def cosh(x: Any) -> Any:
    """The hyperbolic cosine."""

def cumprod(x: Any, axis: Any = 0, *, reverse: Any = False) -> Any:
    """Running products along an axis."""

def cumsum(x: Any, axis: Any = 0, *, reverse: Any = False) -> Any:
    """Running sums along an axis."""

def degrees(x: Any) -> Any:
    """Radians to degrees."""

def eq_sync(mask: Any, predicate: Any) -> Any:
    """Whether the predicate is the same in every lane."""

def erf(x: Any) -> Any:
    """The error function."""

def erfc(x: Any) -> Any:
    """1 - erf(x)."""

def exp(x: Any) -> Any:
    """e to the power x."""

def exp2(x: Any, *, flush_to_zero: Any = False) -> Any:
    """2 to the power x."""

def expand_dims(x: Any, axis: Any) -> Any:
    """Adds an axis of length one, as x[:, None] does."""

def expm1(x: Any) -> Any:
    """exp(x) - 1, accurate near zero."""

def extract(x: Any, index: Any, shape: Any) -> Any:
    """A part of a tile. The index counts parts."""

def ffs(x: Any) -> Any:
    """The position of the lowest set bit, counting from 1; 0 if there is none."""

def floor(x: Any) -> Any:
    """Rounds down, and keeps the dtype."""

def fma(x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once."""

def fmod(x: Any, y: Any) -> Any:
    """The remainder with the sign of x, as in C."""

class fragment:
    """Matrices that a warp holds in its registers. All 32 lanes make each call together. Indices count
    fragments. Arithmetic, math functions, where and astype work element by element."""
    @staticmethod
    def zeros(shape: Any, dtype: Any = f32) -> Any:
        """An accumulator of zeros, of at least (16, 8)."""
    @staticmethod
    def full(shape: Any, value: Any, dtype: Any = f32) -> Any:
        """An accumulator with `value` in each element."""
    @staticmethod
    def load(array: Any, index: Any, shape: Any, dtype: Any = None) -> Any:
        """An accumulator from an array, padded with zeros."""
    @staticmethod
    def load_a(array: Any, index: Any, shape: Any, dtype: Any = None) -> Any:
        """A left operand of shape (m, k), padded with zeros: f16, bf16, tf32 or an 8-bit dtype."""
    @staticmethod
    def load_b(array: Any, index: Any, shape: Any, dtype: Any = None) -> Any:
        """A right operand of shape (k, n), with the same padding and dtypes."""
    @staticmethod
    def store(array: Any, index: Any, value: Any) -> Any:
        """Writes a fragment, converted to the array's dtype. What overhangs is dropped."""
    @staticmethod
    def mma(a: Any, b: Any, acc: Any) -> Any:
        """acc + a @ b on the tensor cores, in f32 or i32."""
    @staticmethod
    def indices(value: Any) -> Any:
        """Two fragments like `value`, which hold each element's row and column within it."""
    @staticmethod
    def reduce(value: Any, op: Any = "sum", axis: Any = 1) -> Any:
        """Replaces each element by its row's sum, min or max; with axis=0, by its column's."""

def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    """A tile whose elements are all `fill_value`."""

def gamma(x: Any) -> Any:
    """The gamma function."""

def gather(array: Any, indices: Any, *, mask: Any = None, padding_value: Any = 0) -> Any:
    """Elements by tiles of indices, one for each axis. Those out of range or masked off give the padding."""

def grid(ndim: Any) -> Any:
    """This thread's position in the launch, x first, as plain integers."""

def grid_sync() -> Any:
    """Waits for every thread of the launch that has not returned. All blocks must fit on the GPU at once."""

def gridsize(ndim: Any) -> Any:
    """The number of threads in the launch along each axis, x first."""

def hypot(x: Any, y: Any) -> Any:
    """sqrt(x * x + y * y)."""

def index_1d() -> Any:
    """This thread's index in a 1-D launch. Unchanged, it is the key to a Disjoint."""

def index_2d() -> Any:
    """This thread's (row, col) in a 2-D launch; the row is y. Unchanged, they are the key to a Disjoint."""

def insert(x: Any, index: Any, value: Any) -> Any:
    """A copy of a tile with one part replaced. The index counts parts."""

def isfinite(x: Any) -> Any:
    """Whether x is neither infinite nor NaN."""

def isinf(x: Any) -> Any:
    """Whether x is infinite."""

def isnan(x: Any) -> Any:
    """Whether x is NaN."""

def lanemask_eq() -> Any:
    """The mask of the lanes whose number is equal to this lane's."""

def lanemask_ge() -> Any:
    """The mask of the lanes whose number is at least this lane's."""

def lanemask_gt() -> Any:
    """The mask of the lanes whose number is greater than this lane's."""

def lanemask_le() -> Any:
    """The mask of the lanes whose number is at most this lane's."""

def lanemask_lt() -> Any:
    """The mask of the lanes whose number is less than this lane's."""

def lgamma(x: Any) -> Any:
    """log(abs(gamma(x)))."""

def load(
    array: Any,
    index: Any,
    shape: Any,
    *,
    mask: Any = None,
    order: Any = "C",
    padding_mode: Any = None,
    padding_value: Any = None,
    memory_order: Any = "weak",
    memory_scope: Any = "none",
) -> Any:
    """The tile at `index`, which counts tiles. A tile wholly outside the array is a fault. What overhangs
    holds no data, unless `padding_mode` fills it: zero, neg_zero, nan, pos_inf or neg_inf; or `padding_value`
    does. Where `mask` is false, nothing is read, and the result is the padding, or zero. `order` permutes the
    array's axes first."""

def load_at(
    array: Any,
    offset: Any,
    shape: Any,
    *,
    mask: Any = None,
    padding_mode: Any = None,
    padding_value: Any = None,
) -> Any:
    """The tile whose corner is at an element offset. Whatever lies outside the array, on any side, is padded,
    by default with zeros. So is what `mask` is false for."""

def load_tile_like(
    array: Any, like: Any, *, mask: Any = None, padding_mode: Any = None, padding_value: Any = None
) -> Any:
    """The tile of `array` that lies where this block's piece of the Partition `like` does. An array that is
    shorter than `like` needs a `padding_mode`."""

def log(x: Any, base: Any = None) -> Any:
    """The natural logarithm."""

def log10(x: Any) -> Any:
    """The logarithm to base 10."""

def log1p(x: Any) -> Any:
    """log(1 + x), accurate near zero."""

def log2(x: Any) -> Any:
    """The logarithm to base 2."""

def match_all_sync(mask: Any, value: Any) -> Any:
    """The lanes' mask and True if all have the same value; otherwise 0 and False."""

def match_any_sync(mask: Any, value: Any) -> Any:
    """The mask of the lanes whose value has the same bits as this one's."""

def matmul(x: Any, y: Any) -> Any:
    """x @ y, as in NumPy. Sums are kept in 32 bits or more, and the result has the operands' dtype."""

def maximum(x: Any, y: Any, *, propagate_nan: Any = False) -> Any:
    """The larger, ignoring a NaN."""

def minimum(x: Any, y: Any, *, propagate_nan: Any = False) -> Any:
    """The smaller, ignoring a NaN."""

def mma(x: Any, y: Any, acc: Any) -> Any:
    """acc + x @ y, in the dtype of acc. f16, bf16, tf32 and the 8-bit dtypes use the tensor cores."""

def mulhi(x: Any, y: Any) -> Any:
    """The high half of the product of two integers."""

def num_blocks(axis: Any) -> Any:
    """The grid's length along an axis."""

def num_tiles(array: Any, axis: Any, shape: Any, order: Any = "C") -> Any:
    """How many tiles of `shape` cover the array along an axis, the last perhaps in part."""

def ones(shape: Any, dtype: Any = f32) -> Any:
    """A tile of ones."""

def permute(x: Any, axes: Any, *more: Any) -> Any:
    """Reorders a tile's axes."""

def pipeline(*arrays_and_shapes: Any, stages: Any = 2) -> _Pipeline:
    """Carries tiles of read-only arrays into shared memory, as in pipeline(a, (64, 32), b, (32, 64)). It uses
    TMA on sm_90, cp.async on sm_80, and plain loads on sm_75."""

def popc(x: Any) -> Any:
    """The number of bits that are set."""

def printf(format: Any, *values: Any) -> Any:
    """Prints one line, formatted as in C. `print` and f-strings work too."""

def prod(x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """The product of a tile along some axes or all. A thread reduces a whole array or a tuple."""

def radians(x: Any) -> Any:
    """Degrees to radians."""

def rand(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """A uniform random f32 in [0, 1) for each offset. The same seed and offset give the same number, as in
    Triton."""

def rand4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """Four independent results of rand, for the cost of about one."""

def randint(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """A random u32 for each offset. The same seed and offset give the same number, as in Triton."""

def randint4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """Four independent results of randint, for the cost of about one."""

def randn(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """A standard normal f32 for each offset. The same seed and offset give the same number, as in Triton."""

def randn4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """Four independent results of randn, for the cost of about one."""

def reduce(x: Any, axis: Any, func: Any, identity: Any = None, *, keepdims: Any = False) -> Any:
    """Reduces by an associative function of two tiles. For a tuple of n tiles, it takes 2n and returns n."""

def reshape(x: Any, shape: Any, *more: Any) -> Any:
    """The same elements, in row-major order, in another shape. One length may be -1."""

def rint(x: Any) -> Any:
    """Rounds to the nearest whole number, with ties going to the even one, and keeps the dtype."""

def rsqrt(x: Any) -> Any:
    """1 / sqrt(x)."""

def scan(x: Any, axis: Any, func: Any, identity: Any = None, *, reverse: Any = False) -> Any:
    """The running results of a function such as `reduce` takes. What came earlier is its first argument."""

def scatter(array: Any, indices: Any, value: Any, *, mask: Any = None) -> Any:
    """Writes elements of a Mut array by tiles of indices. Those out of range or masked off are skipped."""

def shfl_down_sync(mask: Any, value: Any, delta: Any, width: Any = 32) -> Any:
    """The `value` of the lane `delta` above, or this lane's own if there is none."""

def shfl_sync(mask: Any, value: Any, src_lane: Any, width: Any = 32) -> Any:
    """The `value` of lane `src_lane`."""

def shfl_up_sync(mask: Any, value: Any, delta: Any, width: Any = 32) -> Any:
    """The `value` of the lane `delta` below, or this lane's own if there is none."""

def shfl_xor_sync(mask: Any, value: Any, lane_mask: Any, width: Any = 32) -> Any:
    """The `value` of the lane whose number is this one's XOR `lane_mask`."""

def sin(x: Any) -> Any:
    """The sine."""

def sinh(x: Any) -> Any:
    """The hyperbolic sine."""

def sort(
    x: Any, axis: Any = None, descending: Any = False, *, dim: Any = None, return_indices: Any = False
) -> Any:
    """The tile sorted along an axis, by default the last. A NaN counts as the largest. With `return_indices`,
    also the position that each element had."""

def sqrt(x: Any) -> Any:
    """The square root."""

def static_assert(condition: Any, message: Any = "") -> Any:
    """A CompileError unless the constant condition holds."""

def static_iter(sequence: Any) -> Any:
    """Unrolls a loop over a constant range, so that its variable is a constant."""

def store(
    array: Any,
    index: Any,
    tile: Any,
    *,
    mask: Any = None,
    order: Any = "C",
    memory_order: Any = "weak",
    memory_scope: Any = "none",
) -> Any:
    """Writes a tile of a Mut array at `index`, which counts tiles. What overhangs is dropped, and so is what
    `mask` is false for."""

def store_at(array: Any, offset: Any, tile: Any, *, mask: Any = None) -> Any:
    """Writes a tile of a Mut array at an element offset. What lies outside or is masked off is dropped."""

def syncthreads() -> Any:
    """Waits for every thread of the block that has not returned."""

def syncthreads_and(predicate: Any) -> Any:
    """A barrier that gives 1 if the predicate holds in every thread, else 0."""

def syncthreads_count(predicate: Any) -> Any:
    """A barrier that gives the number of threads in which the predicate holds."""

def syncthreads_or(predicate: Any) -> Any:
    """A barrier that gives 1 if the predicate holds in any thread, else 0."""

def syncwarp(mask: Any = 4294967295) -> Any:
    """Waits for the lanes in `mask`."""

def tan(x: Any) -> Any:
    """The tangent."""

def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""

def threadfence() -> Any:
    """Orders this thread's accesses before and after it, as the whole GPU sees them."""

def threadfence_block() -> Any:
    """Orders this thread's accesses before and after it, as its own block sees them."""

def threadfence_system() -> Any:
    """Orders this thread's accesses before and after it, as the host and all GPUs see them."""

def topk(
    x: Any, k: Any, axis: Any = None, largest: Any = True, *, dim: Any = None, return_indices: Any = False
) -> Any:
    """The `k` largest elements along an axis, largest first; or the smallest, smallest first. With
    `return_indices`, also their positions, and of equal elements the earlier one comes first."""

def transpose(x: Any, axis0: Any = None, axis1: Any = None) -> Any:
    """Swaps two axes, which must be named unless the tile has just two."""

def trunc(x: Any) -> Any:
    """Rounds towards zero, and keeps the dtype."""

def unsafe() -> Any:
    """`with unsafe():` lifts the proof of race freedom for the accesses inside. Bounds checks stay."""

def warp_reduce(value: Any, op: Any = "sum") -> Any:
    """The sum, prod, min, max, and, or or xor over the warp's live threads, given to each."""

def warp_scan(value: Any, op: Any = "sum", exclusive: Any = False) -> Any:
    """Like warp_reduce, over the threads up to this one; with `exclusive`, over those before it."""

def where(cond: Any, x: Any, y: Any) -> Any:
    """x where cond holds, and y elsewhere. Both are computed."""

def zeros(shape: Any, dtype: Any = f32) -> Any:
    """A tile of zeros."""
