"""Whatever slip is made in C++ or in cutile-rs, the answer is a KernelError or a result."""

import random
import re

import numpy as np
import pytest

import playground as pg
from playground.cuda import toolchain
from playground.kernel.define import define_cell

CPP = """
#define REAL float
typedef const REAL* Input;
namespace ours {
template <class T, int N = 2>
__global__ __launch_bounds__(64) void k(T* z, Input x, unsigned n = 3) { z[n] = x[N]; }
extern "C" { __device__ auto f(float in, int (&m)[2]) -> float { return in; } }
}
int main() { return 0; }
"""
RUST = """
#[cutile::entry()]
fn k<const N: i32>(z: &mut Tensor<f32, { [N] }>, x: &Tensor<f32, { [-1] }>) {
    let parts = x.partition(const_shape![N]);
    let mut sum: Tile<f32, { [N] }> = constant(0.0, z.shape());
    for j in 0..2 {
        if j != get_tile_block_id().0 { sum = sum + exp(parts.load([j])); }
    }
    z.store(sum * load_tile_like(x, z));
}
"""


def check_cpp(source):
    for function in vars(pg.cpp(source)).values():
        if "kernel" in repr(function):
            assert function[1, 4].compile(np.zeros(4, "f4"), np.ones(4, "f4")).cuda


def run_rust(source):
    for kernel in define_cell(f"%%tile{source}", "tile", {}, "In[1]").checked:
        kernel(pg.partition(np.zeros(8, "f4"), 4), np.ones(8, "f4"))


@pytest.mark.parametrize(
    ("source", "attempt", "mutants"), [(CPP, check_cpp, 100), (RUST, run_rust, 80)], ids=["c++", "rust"]
)
def test_only_kernel_errors_escape(sim, monkeypatch, source, attempt, mutants):
    # NVRTC would refuse most of the C++ before our own reader had to cope with it.
    monkeypatch.setattr(toolchain, "has", lambda _: False)
    attempt(source)
    chance, pieces, survivors = random.Random(0), re.split(r"(\w+|[^\w\s])", source), 0
    for _ in range(mutants):
        mutant = list(pieces)
        mutant[chance.randrange(1, len(pieces), 2)] = chance.choice(["", *pieces[1::2]])
        try:
            attempt("".join(mutant))
            survivors += 1
        except pg.KernelError:
            pass
        except Exception as error:
            error.add_note("".join(mutant))
            raise
    assert 0 < survivors < mutants
