"""What differs between the languages of kernels, for code outside their readers. Each `Source` has one.

Advice takes its examples from the language of the line that it is about:

    hint = f"Call {span.language.block_barrier} between lines 3 and 4."
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True, repr=False)
class Language:
    name: str
    comment: str
    has_complex_numbers: bool
    # Some accesses can be written only under an opt-out, so the proof tries to do without it.
    forces_opt_outs: bool
    # A cell is followed by the Python that launches each of its kernels.
    shows_launch_lines: bool
    # A variable can be declared with no value.
    has_bare_declarations: bool = False

    # Spellings, for advice. One is empty where the language has no such thing.
    block_word: str = "block"
    workers: str = "threads"
    guard: str = "Guard the access with an `if`"
    between_indices: str = ", "
    opt_out: str
    block_barrier: str
    warp_barrier: str
    grid_barrier: str
    warp_vote: str
    block_vote: str
    ballot: str = "ballot_sync(0xFFFFFFFF, condition)"
    warp_reduction: str = "warp_reduce()"
    device_fence: str = "threadfence()"
    block_fence: str = "threadfence_block()"
    # The subject and the verb of "... across blocks".
    global_index: str = "grid(1) and grid(2) count"
    warp_index: str = "warpid"
    # What comes before the name of a tile function, such as `where`.
    tile_prefix: str = ""
    make_constant: str = "Use a literal, a constant of the cell or the notebook, or a Const[int] parameter."
    atomic_add: str
    atomic_add_example: str
    atomic_load: str
    atomic_store: str
    release_order: str
    acquire_order: str
    device_scope: str
    dynamic_shared_array: str
    # How two arrays divide dynamic shared memory. It is formatted with their names.
    shared_parts: str = "{first}[:n] and {second}[n:], counting in each one's own dtype"
    product_in_64_bits: str
    negative_index: str
    # It is formatted with the array's name.
    own_slice: str
    owned_output: str
    mutable_array: str
    # What a kernel declares so that a launch needs no grid or block.
    implied_geometry: str


PYTHON = Language(
    name="python",
    comment="#",
    has_complex_numbers=True,
    forces_opt_outs=False,
    shows_launch_lines=False,
    opt_out="`with unsafe():`",
    block_barrier="syncthreads()",
    warp_barrier="syncwarp()",
    grid_barrier="grid_sync()",
    warp_vote="any_sync",
    block_vote="syncthreads_or",
    atomic_add="atomic.add",
    atomic_add_example="atomic.add(array, index, x)",
    atomic_load="atomic.load",
    atomic_store="atomic.store",
    release_order='order="release"',
    acquire_order='order="acquire"',
    device_scope='scope="device", which is the default',
    dynamic_shared_array="shared.array(0, dtype)",
    product_in_64_bits="i64(row) * n",
    negative_index="A computed negative index does not wrap round to the end, as it would in Python.",
    own_slice="own = {}[start:stop]",
    owned_output="Disjoint",
    mutable_array="Mut",
    implied_geometry="a Disjoint output and @contract(block=256)",
)

# Its syntax is Python's, and so is its name.
TRITON = replace(
    PYTHON,
    has_complex_numbers=False,
    block_word="program",
    workers="programs",
    guard="Mask the access, as in mask=offsets < n",
    opt_out="",
    tile_prefix="tl.",
    make_constant=(
        "Declare the parameter or the variable as a constant, as in BLOCK: tl.constexpr.\n"
        "For a length that varies, pass BLOCK=triton.next_power_of_2(n), and mask with offsets < n."
    ),
    atomic_add="tl.atomic_add",
    atomic_add_example="tl.atomic_add(pointers, values)",
    atomic_store="tl.atomic_xchg",
    device_scope='scope="gpu", which is the default',
    product_in_64_bits="tl.program_id(0).to(tl.int64) * stride",
    negative_index="A negative offset reaches before the start of the array.",
    own_slice="",
    owned_output="",
    mutable_array="",
    implied_geometry="",
)

RUST = Language(
    name="rust",
    comment="//",
    has_complex_numbers=False,
    forces_opt_outs=True,
    shows_launch_lines=True,
    opt_out="`unsafe { }`",
    block_barrier="thread::sync_threads()",
    warp_barrier="warp::sync_mask(mask)",
    grid_barrier="grid::sync()",
    warp_vote="warp::any_sync",
    block_vote="a flag in shared memory",
    atomic_add="fetch_add",
    atomic_add_example="slot.fetch_add(x, AtomicOrdering::Relaxed)",
    atomic_load="load",
    atomic_store="store",
    release_order="AtomicOrdering::Release",
    acquire_order="AtomicOrdering::Acquire",
    device_scope="a DeviceAtomic, not a BlockAtomic",
    dynamic_shared_array="DynamicSharedArray",
    product_in_64_bits="row as i64 * n",
    negative_index="A computed negative index does not wrap round to the end.",
    own_slice="let own = &mut {}[start..stop]",
    owned_output="DisjointSlice<T>",
    mutable_array="&mut [T]",
    implied_geometry="a DisjointSlice output and #[launch_contract(domain = 1, block = (256, 1, 1))]",
)

CPP = Language(
    name="cpp",
    comment="//",
    has_complex_numbers=False,
    forces_opt_outs=False,
    shows_launch_lines=False,
    has_bare_declarations=True,
    between_indices="][",
    opt_out="braces after the line `#pragma unsafe`",
    block_barrier="__syncthreads()",
    warp_barrier="__syncwarp()",
    grid_barrier="cooperative_groups::this_grid().sync()",
    warp_vote="__any_sync",
    block_vote="__syncthreads_or",
    ballot="__ballot_sync(0xffffffff, condition)",
    warp_reduction="",
    device_fence="__threadfence()",
    block_fence="__threadfence_block()",
    global_index="blockIdx.x * blockDim.x + threadIdx.x counts",
    warp_index="threadIdx.x / 32",
    atomic_add="atomicAdd",
    atomic_add_example="atomicAdd(&array[index], x)",
    atomic_load="atomicAdd(p, 0)",
    atomic_store="atomicExch",
    release_order="",
    acquire_order="",
    device_scope="the atomic whose name does not end in _block",
    dynamic_shared_array="extern __shared__ array",
    shared_parts="{second} = (T*)({first} + n), where {first} has n elements",
    product_in_64_bits="(size_t)row * n",
    negative_index="A negative index reaches before the start of the array.",
    own_slice="",
    owned_output="",
    mutable_array="",
    implied_geometry="",
)

LANGUAGES = {language.name: language for language in (PYTHON, RUST, CPP)}
