"""The parts of CUDA that our headers leave out. A kernel that uses one is built by NVRTC alone."""

from __future__ import annotations

import re

# For each part, the pattern of its headers, namespaces and names.
_PARTS = {
    "CUB": r"cub([/:].*)?",
    "Thrust": r"thrust(/.*)?",
    "CUTLASS": r"(cutlass|cute)(/.*)?",
    "cuRAND": r"curand.*|skipahead.*",
    "PyTorch's C++ types": r"torch|at|c10",
    "textures and surfaces": r"texture|surface|(tex|surf)([123]D|Cubemap)\w*|cuda(Texture|Surface)Object_t",
    "floats of 8 bits and fewer": r"cuda_fp[468]\.h|__nv_(cvt_\w+|fp[468]\w*)",
    "asynchronous copies": (
        r"cuda_(pipeline|awbarrier)\w*\.h|__(pipeline|mbarrier)_\w+|(cooperative_groups/)?memcpy_async(\.h)?"
        r"|make_pipeline|pipeline_shared_state|aligned_size_t|wait_prior|CUtensorMap"
    ),
    "thread block clusters": r"this_cluster|cluster_group|__cluster\w+|__threadfence_cluster",
    "addresses in a state space": r"__cvta_\w+|__is(Global|Shared|Constant|Local)",
    "the runtime API on the device": r"cuda[A-Z]\w+",
    "this part of libcu++": r"cuda(/.*)?|std::(mdspan|extents)<.*|layout_(left|right|stride)|submdspan",
    "this part of cooperative groups": (
        r"block_tile_memory|multi_grid_group|this_multi_grid|invoke_one_broadcast|\w+_(update|store)_async"
    ),
    "the raw forms of 16-bit floats": r"__(half|nv_bfloat16)2?_raw",
    "this SIMD intrinsic": r"__v[a-z]+[24]|__vi(add|b|m)\w+|__dp2a_(lo|hi)",
    "this math function": (
        r"([jy][01n]|cyl_bessel_i[01]|erfcinv|erfcx|r?norm|remquo|scalbln)f?"
        r"|h2?tanh_approx|__hcmadd|__fmaf_ieee_r."
    ),
    "this intrinsic": r"__fns|__brkpt|__prof_trigger|__barrier_sync\w*|__nv_\w+",
}


def lacked(name: str) -> str | None:
    """The part of CUDA that an undeclared name or a missing header belongs to, if any."""
    return next((part for part, pattern in _PARTS.items() if re.fullmatch(pattern, name)), None)
