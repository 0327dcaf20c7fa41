"""The tile track's GPU groups. The arrays are PyTorch's, of normal random numbers."""

from functools import partial

import playground as pg
from benchmarks import tile_kernels, wide
from benchmarks.gpu import timed_rows
from benchmarks.report import OURS

MEMORY_GOAL = 0.97


def _randn(*shape, dtype="float32"):
    import torch

    return torch.randn(shape, device="cuda", dtype=getattr(torch, dtype))


def _verifier(output, expected, tolerance):
    """Every element must be written, and the relative error in the 2-norm be under `tolerance`."""
    import torch

    def verify(enqueue):
        output.fill_(float("nan") if output.numel() > 1 and output.is_floating_point() else 0)
        returned = enqueue()
        is_array = hasattr(returned, "__cuda_array_interface__")
        found = torch.as_tensor(returned, device="cuda") if is_array else output
        error = (found.float().view(expected.shape) - expected).norm() / expected.float().norm()
        if not error < tolerance:
            raise ArithmeticError(f"the relative error is {error:.1e}")

    return verify


def _ours(kernel, output, inputs, tiles, note="", **schedule):
    def prepare(tile):
        pieces = pg.partition(output, tile)
        return partial(kernel.launch, pieces.map(**schedule) if schedule else pieces, *inputs)

    words = "".join(f", {name} {count}" for name, count in schedule.items())
    return {f"tile {tile}{words}{note}": partial(prepare, tile) for tile in tiles}


def _multiprocessors():
    import torch

    return torch.cuda.get_device_properties().multi_processor_count


def _triton(name, arrays, option, choices):
    def prepare(choice):
        from benchmarks import triton_peers

        return getattr(triton_peers, name)(*arrays, *choice)

    return {f"{option} {', '.join(map(str, choice))}": partial(prepare, choice) for choice in choices}


def _library(call):
    return {"": lambda: call}


def _against_all(name, contenders, verify):
    return timed_rows(name, contenders, verify, dict.fromkeys(contenders, MEMORY_GOAL))


def memory_bound():
    import cupy
    import torch

    x, y = _randn(8192, 8192), _randn(8192, 8192)
    contenders = {
        OURS: _ours(tile_kernels.transpose, y, [x], [(32, 32), (64, 64)]),
        "Triton": _triton("transpose", [y, x], "tile", [[32], [64]]),
    }
    yield _against_all("tile transpose f32 8192^2", contenders, _verifier(y, x.T, 1e-9))

    x, y = _randn(2**27).abs(), _randn(1)
    ours = {
        f"tile {tile}": wide.ours(tile_kernels.total[len(x) // tile], y, x, tile) for tile in (8192, 16384)
    }
    contenders = {OURS: ours, "CuPy": _library(cupy.from_dlpack(x).sum), "PyTorch": _library(x.sum)}
    yield _against_all("sum f32 2^27", contenders, _verifier(y, x.double().sum().view(1), 1e-4))

    x, y = _randn(16384, 4096), _randn(16384, 4096)
    contenders = {
        OURS: _ours(tile_kernels.softmax, y, [x], [(1, 4096)]),
        "Triton": _triton("softmax", [y, x], "warps", [[4], [8], [16]]),
        "PyTorch": _library(partial(x.softmax, 1)),
    }
    yield _against_all("softmax f32 16384x4096", contenders, _verifier(y, x.softmax(1), 1e-5))

    x, y, (scale, shift) = x.half(), y.half(), _randn(2, 4096, dtype="float16")
    norm = partial(torch.nn.functional.layer_norm, x, (4096,), scale, shift)
    contenders = {
        OURS: _ours(tile_kernels.layer_norm, y, [x, scale, shift], [(1, 4096)]),
        "Triton": _triton("layer_norm", [y, x, scale, shift], "warps", [[4], [8]]),
        "PyTorch": _library(norm),
    }
    yield _against_all("layer norm f16 16384x4096", contenders, _verifier(y, norm(), 1e-3))


def gemm():
    import torch

    def plain(name, side, dtype, kernel, goal):
        a, b, c = _randn(3, side, side, dtype=dtype)
        ours = _ours(kernel, c, [a, b], [(128, 256), (128, 128)])
        if side > 2048:
            ours |= _ours(kernel, c, [a, b], [(128, 256)], band=16, blocks=_multiprocessors())
        else:
            ours |= _ours(kernel, c, [a, b, 128], [(64, 128), (128, 64)], ", steps of 128")
        contenders = {OURS: ours, "cuBLAS": _library(partial(torch.mm, a, b, out=c))}
        verify = _verifier(c, a.float() @ b.float(), 4e-3)
        return timed_rows(name, contenders, verify, {"cuBLAS": goal}, in_graphs=side <= 2048)

    for side in (1024, 2048):
        yield plain(f"GEMM f16 {side}^3", side, "float16", tile_kernels.matmul, 1)
    for dtype, short in (("float16", "f16"), ("bfloat16", "bf16")):
        for side in (4096, 8192):
            yield plain(f"GEMM {short} {side}^3", side, dtype, tile_kernels.matmul, 1)
    yield plain("GEMM f16 4096^3, sm_80", 4096, "float16", tile_kernels.matmul.options(arch="sm_80"), 0.5)

    a, b, bias, c = (
        _randn(*shape, dtype="float16") for shape in ((4000, 4200), (4200, 4104), (4104,), (4000, 4104))
    )
    fused = partial(_ours, tile_kernels.matmul_bias_relu, c, [a, b, bias], [(128, 256), (256, 128)])
    contenders = {
        OURS: fused() | fused(band=16, blocks=_multiprocessors()),
        "PyTorch": _library(lambda: torch.mm(a, b, out=c).add_(bias).relu_()),
    }
    verify = _verifier(c, (a.float() @ b.float() + bias).relu(), 2e-3)
    yield timed_rows("GEMM, bias, ReLU, ragged", contenders, verify, {"PyTorch": 0.9})


def variations():
    """The f16 GEMM with one choice changed, and no tuning."""
    import torch

    def vary(name, side=4096, tile=(128, 256), depth=64, kernel=tile_kernels.matmul, transposed=False):
        a, b, c = _randn(3, side, side, dtype="float16")
        a, b = (a.T, b.T) if transposed else (a, b)
        contenders = {
            OURS: _ours(kernel, c, [a, b, depth], [tile]),
            "cuBLAS": _library(partial(torch.mm, a, b, out=c)),
        }
        return timed_rows(name, contenders, _verifier(c, a.float() @ b.float(), 4e-3), {})

    yield vary("as it is")
    yield vary("both transposed", transposed=True)
    for tile in ((256, 128), (128, 128), (64, 256), (128, 64), (64, 64)):
        yield vary(f"tiles of {tile}", tile=tile)
    for depth in (32, 128):
        yield vary(f"steps of {depth}", depth=depth)
    yield vary("3072^3", side=3072)
    yield vary("acc += x @ y", tile=(128, 128), kernel=tile_kernels.matmul_by_operator)


def attention():
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    q, k, v, out = _randn(4, 128, 4096, 128, dtype="float16")

    def library(backend, causal):
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(
                *(x.view(4, 32, 4096, 128) for x in (q, k, v)), is_causal=causal
            )

    shapes = [(128, 128, 8, 2), (128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3)]
    for causal in (False, True):
        # Two ways to give neighbouring blocks one head, so that its keys stay in the L2 cache.
        mapped = _ours(tile_kernels.attention, out, [q, k, v, causal], [(1, 128, 128)], band=1)
        inputs = [q.transpose(0, 1), k, v, causal, 128, 1]
        transposed = _ours(tile_kernels.attention, out.transpose(0, 1), inputs, [(128, 1, 128)])
        contenders = {
            OURS: mapped | transposed,
            "Triton": _triton("attention", [out, q, k, v, causal], "M, N, warps, stages", shapes),
            "cuDNN": _library(partial(library, SDPBackend.CUDNN_ATTENTION, causal)),
        }
        verify = _verifier(out, library(SDPBackend.EFFICIENT_ATTENTION, causal), 2e-3)
        yield timed_rows(
            f"attention f16{', causal' * causal}", contenders, verify, {"Triton": 1, "cuDNN": 0.9}
        )
