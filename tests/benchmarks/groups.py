"""The groups of benchmarks, and their jobs."""

from functools import partial

from benchmarks import (
    attentions,
    cpp_kernels,
    decode,
    gemm_dtypes,
    gemm_shapes,
    gpu,
    latency,
    llm,
    pipelines,
    proofs,
    random_shapes,
    scaling,
    simulator,
    tiles,
    wide,
)

WIDE_SETS = {
    "llm": llm.SET,
    "llm-edits": llm.EDITS,
    "triton": llm.SAME_SOURCE,
    "cpp": cpp_kernels.SET,
    "dtypes": gemm_dtypes.SET,
    "shapes": random_shapes.SET,
    "textbook": attentions.TEXTBOOK,
    "tuned-attention": attentions.TUNED,
    "gemm-tuned": gemm_shapes.AUTOTUNED,
    "gemm-default": gemm_shapes.BY_DEFAULT,
}
GROUPS = {
    "add": gpu.add,
    "simt": gpu.simt,
    "memory": tiles.memory_bound,
    "gemm": tiles.gemm,
    "variations": tiles.variations,
    "attention": tiles.attention,
    "pipelines": pipelines.pipelined,
    "decode": decode.decode,
    "latency": latency.latency,
    "growth": latency.growth,
    "tile-simulator": simulator.tiles_against_triton,
    "triton-simulator": simulator.against_triton,
    "simulator": simulator.against_numba,
    "stencil": simulator.stencil,
    "proof": proofs.corpus,
    "scaling": scaling.tenfold,
}
ALL_GROUPS = (*WIDE_SETS, *GROUPS)
PLOTTED = (*WIDE_SETS, "add", "memory", "gemm", "attention", "simt", "pipelines")
IN_WORKERS = (*PLOTTED, "variations", "decode")
GPU_GROUPS = (*IN_WORKERS, "latency")


def jobs_of(group, only):
    """Each job holds only names, since it is pickled for the process that runs it."""
    if group not in WIDE_SETS:
        return {group: GROUPS[group]}
    return {
        f"{group}: {name}": partial(_race, group, name) for name in WIDE_SETS[group].races if only in name
    }


def _race(group, name):
    return (WIDE_SETS[group].job or wide.run)(name, WIDE_SETS[group].races[name])
