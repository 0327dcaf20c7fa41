import numpy as np
import pytest

from support import run, simt

pytestmark = pytest.mark.usefixtures("backend")


def test_integers_wrap_as_in_ptx():
    kernel = simt("def k(out, x):\n    out[0], out[1] = x[0] * 2, (i32(grid(1)) + 70_000) * 70_000")
    out = np.zeros(2, "i8")
    run(kernel[1, 1], out, np.array([2**31 - 1], "i4"))
    assert out.tolist() == [-2, 605_032_704]


def test_negative_zero_is_below_zero():
    kernel = simt("""
        def k(out, x):
            i = grid(1)
            out[0, i], out[1, i] = min(x[i], x[1 - i]), max(x[i], x[1 - i])
    """)
    out = np.ones((2, 2), "f4")
    run(kernel[1, 2], out, np.array([0.0, -0.0], "f4"))
    assert np.signbit(out).tolist() == [[True, True], [False, False]]
