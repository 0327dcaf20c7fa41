// The parts of cuda-oxide's API that are best said in Rust. Errors and pictures show the caller's line.
// Nothing here is trusted: what a run or a tile writes is proved at each launch, like any other access.

// Runs and tiles

struct InBounds32 { element: _ }
type InBoundsMut32 = InBounds32;

impl InBounds32 {
    fn get(&self) -> _ { self.element }
    fn get_mut(&self) -> _ { self.element }
    fn read(&self) -> _ { *self.element }
    fn write(&self, value: _) { *self.element = value; }
}

struct LocalIndex32<const N: usize>(u32);

impl<const N: usize> LocalIndex32<N> {
    fn new(raw: u32) -> _ { ((raw as usize) < N).then_some(LocalIndex32::<N>(raw)) }
    fn constant<const I: u32>() -> _ { LocalIndex32::<N>(I) }
    fn get(&self) -> u32 { self.0 }
}

// `len` elements of a slice, `stride` apart.
struct Band { data: _, start: usize, stride: usize, len: u32 }
type RowView32 = Band;
type ColView32 = Band;

impl Band {
    fn within(data: _, start: usize, stride: usize, len: u32) -> _ {
        let fits = len == 0 || start + (len as usize - 1) * stride < data.len();
        fits.then_some(Band { data, start, stride, len })
    }
    fn empty() -> _ { Band { data: absent(), start: 0, stride: 0, len: 0 } }
    fn element(&self, at: u32) -> _ {
        InBounds32 { element: &mut self.data[self.start + at as usize * self.stride] }
    }
    fn len(&self) -> u32 { self.len }
    fn is_empty(&self) -> bool { self.len == 0 }
    fn stride(&self) -> u32 { self.stride as u32 }
    fn get(&self, at: u32) -> _ { (at < self.len).then(|| self.element(at).read()) }
    fn iter(&self) -> _ { (0..self.len).map(|at| self.element(at).read()) }
    fn zip_exact(self, other: _) -> _ { (self.len == other.len).then_some(self.iter().zip(other.iter())) }
}

struct MatrixView32 { data: _, stride: u32 }

impl MatrixView32 {
    fn new(data: _, stride: u32) -> _ { MatrixView32 { data, stride } }
    fn row(&self, row: u32, len: u32) -> _ {
        Band::within(self.data, row as usize * self.stride as usize, 1, len).filter(|_| len <= self.stride)
    }
    fn col(&self, col: u32, len: u32) -> _ {
        Band::within(self.data, col as usize, self.stride as usize, len).filter(|_| col < self.stride)
    }
    fn stride(&self) -> u32 { self.stride }
    fn len(&self) -> usize { self.data.len() }
}

struct StaticViewMut32 { band: Band }
type StaticView32 = StaticViewMut32;

impl StaticViewMut32 {
    fn at(&self, index: _) -> _ { self.band.element(index.get()) }
    fn at_const<const I: u32>(&self) -> _ {
        assert!(I < self.band.len, "{} is outside a tile of {}", I, self.band.len);
        self.band.element(I)
    }
    fn len(&self) -> u32 { self.band.len }
}

struct ThreadRunMut32 { band: Band, is_clipped: bool }

impl ThreadRunMut32 {
    fn numbered(data: _, number: usize, full: usize) -> _ {
        let start = number * full;
        let len = (data.len() - start).min(full);
        let band = Band { data, start, stride: 1, len: len as u32 };
        (start < data.len()).then_some(ThreadRunMut32 { band, is_clipped: len < full })
    }
    fn at(&self, at: u32) -> _ { (at < self.band.len).then_some(self.band.element(at)) }
    fn len(&self) -> u32 { self.band.len }
    fn is_empty(&self) -> bool { self.band.len == 0 }
    fn is_clipped(&self) -> bool { self.is_clipped }
}

struct GridStrideRuns32<const N: usize> { data: _, first: usize, iteration: u32 }

impl<const N: usize> GridStrideRuns32<N> {
    fn period(&self) -> u64 { thread::gridDim_x() as u64 * thread::blockDim_x() as u64 }
    fn next_run(&mut self) -> _ {
        // With a count of iterations, the proof can see that two threads never get the same run.
        let number = self.first + self.iteration as usize * self.period();
        self.iteration += 1;
        ThreadRunMut32::numbered(self.data, number, N)
    }
}

struct ThreadCoord2D32 { row: u32, col: u32 }

impl ThreadCoord2D32 {
    fn row(&self) -> u32 { self.row }
    fn col(&self) -> u32 { self.col }
}

struct StaticTileMut32 { data: _, start: usize, stride: usize, rows: u32, cols: u32 }
type RuntimeTileMut32 = StaticTileMut32;

impl StaticTileMut32 {
    fn of(data: _, own: ThreadCoord2D32, rows: usize, cols: usize, stride: usize) -> _ {
        let (top, left) = (own.row as usize * rows, own.col as usize * cols);
        let start = top * stride + left;
        let tile = StaticTileMut32 { data, start, stride, rows: rows as u32, cols: cols as u32 };
        (left + cols <= stride && start + (rows - 1) * stride + cols <= data.len()).then_some(tile)
    }
    fn element(&self, row: u32, col: u32) -> _ {
        assert!(row < self.rows && col < self.cols, "({}, {}) is outside this tile", row, col);
        InBounds32 { element: &mut self.data[self.start + row as usize * self.stride + col as usize] }
    }
    fn at(&self, row: _, col: _) -> _ { self.element(row.get(), col.get()) }
    fn at_const<const ROW: u32, const COL: u32>(&self) -> _ { self.element(ROW, COL) }
    fn rows(&self) -> u32 { self.rows }
    fn cols(&self) -> u32 { self.cols }
    fn stride(&self) -> u32 { self.stride as u32 }
}

impl DisjointSlice {
    fn is_empty(&self) -> bool { self.len() == 0 }
    fn element_thread32(&self, own: ThreadIndex) -> _ {
        self.get_mut(own).map(|element| InBounds32 { element })
    }
}

impl<const N: usize> DisjointSlice<_, LinearTiles<N>> {
    fn tile_thread32(&self, own: ThreadIndex) -> _ {
        let band = Band::within(self.as_mut_slice(), own.get() as usize * N, 1, N as u32);
        band.map(|band| StaticViewMut32 { band })
    }
    fn thread_run32(&self, own: ThreadIndex) -> _ {
        ThreadRunMut32::numbered(self.as_mut_slice(), own.get() as usize, N)
    }
    fn grid_stride_runs32(&self, own: ThreadIndex) -> _ {
        GridStrideRuns32::<N> { data: self.as_mut_slice(), first: own.get() as usize, iteration: 0 }
    }
}

impl<const ROWS: usize, const COLS: usize, const STRIDE: usize>
    DisjointSlice<_, RowMajorTiles<ROWS, COLS, STRIDE>>
{
    fn tile_2d32(&self, own: ThreadCoord2D32) -> _ {
        StaticTileMut32::of(self.as_mut_slice(), own, ROWS, COLS, STRIDE)
    }
}

impl<const ROWS: usize, const COLS: usize> DisjointSlice<_, RuntimeRowMajorTiles<ROWS, COLS>> {
    fn tile_2d32_rt(&self, own: ThreadCoord2D32) -> _ {
        StaticTileMut32::of(self.as_mut_slice(), own, ROWS, COLS, self.row_width() as usize)
    }
}

mod thread {
    fn coord_2d_u32(context: _) -> _ {
        ThreadCoord2D32 { row: index_2d_row() as u32, col: index_2d_col() as u32 }
    }
}

mod shared {
    fn cvta_generic_to_shared_offset(pointer: _) -> u64 { pointer.addr() }
}

mod intrinsics {
    fn atomic_load<T, const ORDER: AtomicOrdering>(at: _) -> _ { atomic_at(at).load(ORDER) }
    fn atomic_store<T, const ORDER: AtomicOrdering>(at: _, value: _) { atomic_at(at).store(value, ORDER); }
    fn atomic_xchg<T, const ORDER: AtomicOrdering>(at: _, value: _) -> _ { atomic_at(at).swap(value, ORDER) }
    fn atomic_cxchg<T, const ORDER: AtomicOrdering, const ELSE: AtomicOrdering>(at: _, old: _, new: _) -> _ {
        match atomic_at(at).compare_exchange(old, new, ORDER, ELSE) {
            Ok(held) => (held, true),
            Err(held) => (held, false),
        }
    }
}

// The approximate ones are within two units of the last place, so the exact result stands in for them.
mod float {
    fn ex2_approx_f32(x: f32) -> f32 { x.exp2() }
    fn ex2_approx_ftz_f32(x: f32) -> f32 { flushed(x.exp2()) }
    fn rcp_approx_ftz_f32(x: f32) -> f32 { flushed(1.0 / flushed(x)) }
    fn rsqrt_approx_f32(x: f32) -> f32 { 1.0 / x.sqrt() }
    fn rsqrt_approx_ftz_f32(x: f32) -> f32 { 1.0 / flushed(x).sqrt() }
    fn sqrt_approx_f32(x: f32) -> f32 { x.sqrt() }
    fn sqrt_approx_ftz_f32(x: f32) -> f32 { flushed(x).sqrt() }
    fn sqrt_rn_f32(x: f32) -> f32 { x.sqrt() }
    fn sqrt_rn_f64(x: f64) -> f64 { x.sqrt() }
    fn rcp_rn_f32(x: f32) -> f32 { 1.0 / x }
    fn rcp_rn_f64(x: f64) -> f64 { 1.0 / x }
    fn div_rn_f32(x: f32, y: f32) -> f32 { x / y }
    fn div_rn_f64(x: f64, y: f64) -> f64 { x / y }
    fn fma_rn_f32(x: f32, y: f32, z: f32) -> f32 { x.mul_add(y, z) }
    fn fma_rn_f64(x: f64, y: f64, z: f64) -> f64 { x.mul_add(y, z) }
    fn flushed(x: f32) -> f32 { if x.abs() < f32::MIN_POSITIVE { x * 0.0 } else { x } }
}

// Two 16-bit floats in one word, the first in its low half.
mod convert {
    fn cvt_f16x2_f32(low: f32, high: f32) -> u32 {
        (low as f16).to_bits() as u32 | ((high as f16).to_bits() as u32) << 16
    }
    fn cvt_bf16x2_f32(low: f32, high: f32) -> u32 {
        (low as bf16).to_bits() as u32 | ((high as bf16).to_bits() as u32) << 16
    }
    fn cvt_f32_f16x2_lo(pair: u32) -> f32 { f16::from_bits(pair as u16) as f32 }
    fn cvt_f32_f16x2_hi(pair: u32) -> f32 { cvt_f32_f16x2_lo(pair >> 16) }
    fn cvt_f32x2_f16x2(pair: u32) -> (f32, f32) { (cvt_f32_f16x2_lo(pair), cvt_f32_f16x2_hi(pair)) }
    fn cvt_f32_bf16x2_lo(pair: u32) -> f32 { f32::from_bits(pair << 16) }
    fn cvt_f32_bf16x2_hi(pair: u32) -> f32 { cvt_f32_bf16x2_lo(pair >> 16) }
    fn cvt_f32x2_bf16x2(pair: u32) -> (f32, f32) { (cvt_f32_bf16x2_lo(pair), cvt_f32_bf16x2_hi(pair)) }
}

mod debug {
    fn trap() -> _ { panic!("trap() is called") }
    fn breakpoint() {}
}

struct Swizzle<const B: usize, const M: usize, const S: usize>;

impl<const B: usize, const M: usize, const S: usize> Swizzle<B, M, S> {
    const BITS: usize = B;
    const SPREAD: usize = 1 << B;
    fn apply(offset: usize) -> usize { offset ^ (offset >> S) % Self::SPREAD << M }
    fn undo(offset: usize) -> usize { Self::apply(offset) }
}

// Warps

mod warp {
    fn warp_id() -> u32 { threadIdx_x() / 32 }
    fn live_lanes_1d() -> u32 { (blockDim_x() - warp_id() * 32).min(32) }
    fn popc(predicate: bool) -> u32 { ballot(predicate).count_ones() }
    fn elect_sync(mask: u32) -> _ {
        let leader = ballot_sync(mask, true).trailing_zeros(); (leader, leader == lane_id())
    }
    fn is_elected_sync(mask: u32) -> bool { elect_sync(mask).1 }

    fn reduce_sum_f32(value: f32) -> f32 { butterfly::<Sum, 32>(!0, value) }
    fn reduce_min_f32(value: f32) -> f32 { butterfly::<Min, 32>(!0, value) }
    fn reduce_max_f32(value: f32) -> f32 { butterfly::<Max, 32>(!0, value) }
    fn reduce_sum_f64(value: f64) -> f64 { butterfly::<Sum, 32>(!0, value) }
    fn reduce_min_f64(value: f64) -> f64 { butterfly::<Min, 32>(!0, value) }
    fn reduce_max_f64(value: f64) -> f64 { butterfly::<Max, 32>(!0, value) }

    fn reduce_sum_f32_partial(value: f32, live: u32) -> f32 { among_first::<Sum>(live, value, 0.0) }
    fn reduce_min_f32_partial(value: f32, live: u32) -> f32 { among_first::<Min>(live, value, f32::INFINITY) }
    fn reduce_max_f32_partial(value: f32, live: u32) -> f32 {
        among_first::<Max>(live, value, f32::NEG_INFINITY)
    }
    fn reduce_sum_f64_partial(value: f64, live: u32) -> f64 { among_first::<Sum>(live, value, 0.0) }
    fn reduce_min_f64_partial(value: f64, live: u32) -> f64 { among_first::<Min>(live, value, f64::INFINITY) }
    fn reduce_max_f64_partial(value: f64, live: u32) -> f64 {
        among_first::<Max>(live, value, f64::NEG_INFINITY)
    }

    fn redux_sync_add(mask: u32, value: u32) -> u32 { among::<Sum>(mask, value) }
    fn redux_sync_min_u32(mask: u32, value: u32) -> u32 { among::<Min>(mask, value) }
    fn redux_sync_min_i32(mask: u32, value: i32) -> i32 { among::<Min>(mask, value) }
    fn redux_sync_max_u32(mask: u32, value: u32) -> u32 { among::<Max>(mask, value) }
    fn redux_sync_max_i32(mask: u32, value: i32) -> i32 { among::<Max>(mask, value) }
    fn redux_sync_and(mask: u32, value: u32) -> u32 { among::<BitAnd>(mask, value) }
    fn redux_sync_or(mask: u32, value: u32) -> u32 { among::<BitOr>(mask, value) }
    fn redux_sync_xor(mask: u32, value: u32) -> u32 { among::<BitXor>(mask, value) }
}

// Each has the name by which Python's collectives know it.
struct Sum;
struct Min;
struct Max;
struct BitAnd;
struct BitOr;
struct BitXor;
impl Sum { const NAME: &str = "sum"; fn combine(a: _, b: _) -> _ { a + b } }
impl Min { const NAME: &str = "min"; fn combine(a: _, b: _) -> _ { a.min(b) } }
impl Max { const NAME: &str = "max"; fn combine(a: _, b: _) -> _ { a.max(b) } }
impl BitAnd { const NAME: &str = "and"; fn combine(a: _, b: _) -> _ { a & b } }
impl BitOr { const NAME: &str = "or"; fn combine(a: _, b: _) -> _ { a | b } }
impl BitXor { const NAME: &str = "xor"; fn combine(a: _, b: _) -> _ { a ^ b } }

fn butterfly<Op, const N: u32>(mask: u32, mut value: _) -> _ {
    for distance in [16u32, 8, 4, 2, 1] {
        if distance < N { value = Op::combine(value, builtin("shfl_xor_sync", mask, value, distance)); }
    }
    value
}

fn among_first<Op>(live: u32, value: _, neutral: _) -> _ {
    builtin("warp_reduce", if warp::lane_id() < live.max(1) { value } else { neutral }, Op::NAME)
}

fn among<Op>(mask: u32, value: _) -> _ {
    if is_constant(mask) && mask == !0 { return builtin("warp_reduce", value, Op::NAME); }
    let members = warp::ballot_sync(mask, true);
    let first = members.trailing_zeros();
    let mut total = builtin("shfl_sync", mask, value, first);
    for lane in 1..32u32 {
        let counts = lane > first && members >> lane & 1 == 1;
        let other = builtin("shfl_sync", mask, value, if counts { lane } else { first });
        if counts { total = Op::combine(total, other); }
    }
    total
}

// Cooperative groups

struct Grid;
struct ThreadBlock;
struct WarpTile<const N: u32>;

fn this_grid() -> Grid { Grid }
fn this_thread_block() -> ThreadBlock { ThreadBlock }

impl Grid {
    fn num_blocks(&self) -> u32 { gridDim_x() * gridDim_y() * gridDim_z() }
    fn block_rank(&self) -> u32 { (blockIdx_z() * gridDim_y() + blockIdx_y()) * gridDim_x() + blockIdx_x() }
    fn size(&self) -> u32 { self.num_blocks() * ThreadBlock.size() }
    fn thread_rank(&self) -> u32 { self.block_rank() * ThreadBlock.size() + ThreadBlock.thread_rank() }
    fn sync(&self) { grid::sync(); }
}

impl ThreadBlock {
    fn size(&self) -> u32 { blockDim_x() * blockDim_y() * blockDim_z() }
    fn thread_rank(&self) -> u32 {
        (threadIdx_z() * blockDim_y() + threadIdx_y()) * blockDim_x() + threadIdx_x()
    }
    fn sync(&self) { sync_threads(); }
    fn tiled_partition<const N: u32>(self) -> _ { WarpTile::<N> }
}

impl<const N: u32> WarpTile<N> {
    fn first_lane(&self) -> u32 { if N == 32 { 0 } else { warp::lane_id() / N * N } }
    fn mask(&self) -> u32 { u32::MAX >> (32 - N) << self.first_lane() }
    fn size(&self) -> u32 { N }
    fn thread_rank(&self) -> u32 { warp::lane_id() % N }
    fn sync(&self) { warp::sync_mask(self.mask()); }
    fn shfl(&self, value: _, lane: u32) -> _ { builtin("shfl_sync", self.mask(), value, lane, N) }
    fn shfl_xor(&self, value: _, bits: u32) -> _ { builtin("shfl_xor_sync", self.mask(), value, bits, N) }
    fn shfl_down(&self, value: _, delta: u32) -> _ { builtin("shfl_down_sync", self.mask(), value, delta, N) }
    fn shfl_up(&self, value: _, delta: u32) -> _ { builtin("shfl_up_sync", self.mask(), value, delta, N) }
    fn shfl_f32(&self, value: f32, lane: u32) -> f32 { self.shfl(value, lane) }
    fn shfl_xor_f32(&self, value: f32, bits: u32) -> f32 { self.shfl_xor(value, bits) }
    fn shfl_down_f32(&self, value: f32, delta: u32) -> f32 { self.shfl_down(value, delta) }
    fn shfl_up_f32(&self, value: f32, delta: u32) -> f32 { self.shfl_up(value, delta) }
    fn ballot(&self, predicate: bool) -> u32 {
        warp::ballot_sync(self.mask(), predicate) >> self.first_lane()
    }
    fn any(&self, predicate: bool) -> bool { warp::any_sync(self.mask(), predicate) }
    fn all(&self, predicate: bool) -> bool { warp::all_sync(self.mask(), predicate) }
    fn match_any(&self, value: u32) -> u32 { warp::match_any_sync(self.mask(), value) >> self.first_lane() }
    fn match_all(&self, value: u32) -> u32 { warp::match_all_sync(self.mask(), value) >> self.first_lane() }
}

fn warp_reduce<T, Op, const N: u32>(tile: &WarpTile<N>, value: T) -> T {
    butterfly::<Op, N>(tile.mask(), value)
}

fn warp_scan<T, Op, const N: u32>(tile: &WarpTile<N>, mut value: T) -> T {
    for distance in [1u32, 2, 4, 8, 16] {
        if distance < N {
            let below = tile.shfl_up(value, distance);
            if tile.thread_rank() >= distance { value = Op::combine(below, value); }
        }
    }
    value
}

// These bring their own scratch, so two in a row cannot race.
fn block_reduce<T, Op, const WARPS: usize>(block: &ThreadBlock, value: T, scratch: _) -> T {
    builtin("block_reduce", value, Op::NAME)
}

fn block_scan<T, Op, const WARPS: usize>(block: &ThreadBlock, value: T, scratch: _) -> T {
    builtin("block_scan", value, Op::NAME)
}
