"""The inspector draws a Triton kernel's programs on the arrays in their own shapes."""

import numpy as np
import pytest
from triton_dialect.kernels import ADD, IMPORTS, MATMUL, SOFTMAX

from playground.widgets.inspector import masked
from playground.widgets.inspector.frame import Choice
from playground.widgets.inspector.still import still_bundle
from playground.widgets.inspector.views import frame_of
from support import tile


def add(shape, source=ADD, n=1000):
    return tile(IMPORTS + source)[(8,)].trace(*np.zeros((3, *shape), "f4"), n, 128)


def softmax(x):
    stride = x.strides[0] // 4
    return tile(IMPORTS + SOFTMAX)[(9,)].trace(np.zeros(x.shape, "f4"), x, stride, 100, 9, 100, 128, 1)


def matmul():
    a, b, c = np.ones((100, 40), "f2"), np.ones((40, 70), "f2"), np.ones((100, 70), "f2", order="F")
    return tile(IMPORTS + MATMUL)[(12,)].trace(a, b, c, 100, 70, 40, 40, 1, 70, 1, 1, 100, 32, 32, 16, 2)


def skipped(trace, name, program, is_fault=False):
    recording = trace._recording
    uses = recording.journal(program, as_written=True).uses
    return set(map(tuple, masked.skipped(uses, recording.inputs.arrays[name], is_fault).T.tolist()))


def box(*axes):
    return set(map(tuple, np.reshape(np.meshgrid(*axes), (len(axes), -1)).T.tolist()))


def test_masked_pointers_lie_beyond_the_end_of_a_vector():
    assert skipped(add((1000,)), "z", 7) == box(range(1000, 1024))
    assert skipped(add((1000,)), "z", 6) == set()


def test_a_flat_kernel_goes_on_below_the_last_row():
    assert skipped(add((5, 200)), "x", 7) == box([5], range(24))


@pytest.mark.parametrize("width", [100, 120])
def test_masked_pointers_lie_beyond_their_own_row(width):
    assert skipped(softmax(np.zeros((9, width), "f4")[:, :100]), "x", 3) == box([3], range(100, 128))


def test_a_corner_tile_and_rows_that_wrap_round():
    trace = matmul()
    assert skipped(trace, "c", 11) == box(range(96, 128), range(64, 96)) - box(range(96, 100), range(64, 70))
    assert skipped(trace, "a", 11) == box([*range(96, 100), *range(28)], range(40, 48))
    assert trace.writers("c").block[[0, 32, 0, 99], [0, 0, 32, 69]].tolist() == [0, 1, 2, 11]


def test_a_pointer_that_faults_is_not_drawn_as_masked():
    trace = add((1000,), n=1010)
    assert skipped(trace, "z", 7, is_fault=True) == box(range(1000, 1010))
    assert skipped(trace, "z", 7) == box(range(1010, 1024))


def test_every_view_speaks_of_programs():
    racy = add((1000,), ADD.replace("* BLOCK +", "* 100 +"))
    assert racy.views == ("partition", "ownership", "memory", "race", "code")
    for trace in (racy, matmul()):
        for view in trace.views:
            frame = frame_of(trace, Choice(view))
            assert "programs of" in frame.title
            assert view == "code" or "block" not in f"{frame.caption} {frame.hint} {frame.drawing}".split()
            assert still_bundle(frame)
