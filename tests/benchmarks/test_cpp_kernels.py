"""The C++ benchmarks compute the right thing, and their code for a GPU has no needless checks."""

import numpy as np
import pytest

from benchmarks.cpp_kernels import CASES, HostArrays, kernel_for
from playground.ir import ops, reports
from support import run_lowered

# Its indices and its loop's bounds come from memory.
IRREGULAR = "sparse_times_vector"


class UntouchedArrays(HostArrays):
    """Zeros take no memory."""

    def floats(self, *shape):
        return self.zeros(*shape)

    def integers(self, below, size, dtype="int32"):
        return self.zeros(size, dtype=dtype)


@pytest.mark.parametrize("name", CASES)
def test_the_code_for_a_gpu_gives_what_numpy_gives(name):
    build, size, _ = CASES[name]
    case = build(HostArrays(), size)
    run_lowered(kernel_for(name, case), *case.arguments)
    output, *inputs = case.arguments
    np.testing.assert_allclose(output, case.expected(*inputs), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", [name for name in CASES if name != IRREGULAR])
def test_at_full_size_no_check_is_left_and_no_loop_is_polled(name):
    build, _, size = CASES[name]
    case = build(UntouchedArrays(), size)
    final = kernel_for(name, case)._plan(case.arguments, {})[0].build.final
    assert not final.has(reports.RecordFault)
    assert all(op in final.body for op in final.all_ops if isinstance(op, reports.StopRequested))
    assert all(op.access.mask.constant for op in final.all_ops if isinstance(op, ops.MemoryOp))
