"""Faults and `print`. The source program, the final program and a GPU must all give these very words."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playground as pg
from support import distinct, run, simt, simulating_final_programs


@pytest.fixture(autouse=True, params=["sim", "final", pytest.param("gpu", marks=pytest.mark.gpu)])
def every_way(request):
    with simulating_final_programs() if request.param == "final" else pg.use(request.param):
        yield


def fault_of(statement, geometry=(2, 8)):
    kernel = simt(f"def k(out, x, grid2):\n    i = grid(1)\n    {statement}")
    with pytest.raises(pg.KernelFault) as raised:
        kernel[geometry](np.zeros(16, "i4"), np.arange(10, dtype="i4"), np.zeros((3, 4)))
    assert raised.value.line == 4
    return raised.value


def test_a_bad_index_is_explained_in_full():
    assert str(fault_of("out[i] = x[i]")) == (
        "x[10] is out of range: x has shape (10,)\n"
        "\n"
        "  In[1], line 4 |     out[i] = x[i]\n"
        "                |              ^^^^ thread 2 of block 1 reads it\n"
        "\n"
        "  Guard the access with an `if`, or launch fewer threads.\n"
        "  6 threads faulted; this is the lowest. The outputs of k are unspecified."
    )


@pytest.mark.parametrize(
    ("statement", "message", "who"),
    [
        ("out[i - 1] = 1", "out[-1] is out of range: out has shape (16,)", "thread 0 of block 0 writes it"),
        (
            "out[i] = grid2[1, i]",
            "grid2[1, 4] is out of range: grid2 has shape (3, 4)",
            "thread 4 of block 0",
        ),
        ("out[i] = grid2[i][0]", "grid2[3] is out of range: grid2 has shape (3, 4)", "thread 3 of block 0"),
        ("out[i] = x[2:5][i]", "x[2:5][3] is out of range: x[2:5] has shape (3,)", "thread 3 of block 0"),
        ("atomic.add(x, i64(i) << 32, 1)", f"x[{2**32}] is out of range: x has shape (10,)", "updates it"),
        ("own = local.array(4, f32); own[i] = 0", "own[4] is out of range: own has shape (4,)", "thread 4"),
        ("out[i] = 7 // (i - 9)", "integer division by zero", "thread 1 of block 1"),
        ("out[i] = 7 % (i - 9)", "integer division by zero", "thread 1 of block 1"),
        ("assert i != 5", "assertion failed: i != 5", "thread 5 of block 0"),
        ("assert i < 12, f'{i / 8} is big'", "assertion failed: 1.5 is big", "thread 4 of block 1"),
        ("for n in range(0, 2, i): pass", "the step of this range is zero", "thread 0 of block 0"),
        ("syncwarp(3)", "the mask 0x00000003 leaves out the caller, lane 2", "thread 2 of block 0"),
    ],
)
def test_a_fault_names_its_values_and_the_lowest_thread(statement, message, who):
    fault = fault_of(statement)
    assert fault.message == message
    assert who in fault.labels[0].note


def test_a_negative_index_is_said_not_to_wrap():
    assert "does not wrap" in fault_of("out[i] = x[i % 4 - 1]").hint


def test_threads_of_a_3d_launch_are_named_by_their_coordinates():
    fault = fault_of("assert threadIdx.z * blockIdx.y == 0", ((2, 3), (2, 2, 2)))
    assert fault.labels[0].note == "in thread (0, 0, 1) of block (0, 1)"


def test_a_fault_spares_the_neighbours_of_an_array_and_the_next_launch():
    kernel = simt("def k(out):\n    atomic.add(out, grid(1), 1)")
    memory = np.zeros(2000, "i4")
    with pytest.raises(pg.KernelFault, match="999,990 threads faulted"):
        kernel[1000, 1000](memory[:10])
    run(kernel[1, 10], memory[1990:])
    assert_array_equal(memory[10:], np.arange(10, 2000) >= 1990)


def test_a_fault_ends_a_search_that_would_never_stop():
    assert "x[10]" in fault_of("while x[i] != 77: i += 1", (1, 1)).message


def test_a_fault_does_not_strand_threads_at_later_barriers():
    fault = fault_of("out[i] = block_reduce(x[i]); grid_sync(); syncthreads()")
    assert "x[10]" in fault.message


def test_without_checks_the_answer_is_the_same_and_the_verdict_says_so():
    kernel = simt("""
        @contract(block=32)
        def k(out: Disjoint[f32], x: Tensor[f32]):
            out[index_1d()] = x[63 - index_1d()]
    """)
    unchecked, x, out = kernel.options(checks=False), distinct(64), np.zeros(64, "f4")
    run(unchecked, out, x)
    assert_array_equal(out, x[::-1])
    assert (kernel.check(out, x).unsafe_lines, len(unchecked.check(out, x).unsafe_lines)) == ([], 1)
    assert "watch.check(" in kernel.compile(out, x).cuda
    assert "watch.check(" not in unchecked.compile(out, x).cuda


def test_print_is_ordered_by_thread_and_then_by_time(capsys):
    kernel = simt("""
        def k(x):
            i = grid(1)
            if i % 2:
                print("odd", i)
            for n in range(2):
                print(f"{i}:{x[i] / 3:.2f}", n == 0, (x[i], -n))
    """)
    run(kernel[2, 2], np.arange(4, dtype="f4") / 10)
    expected = []
    for i in range(4):
        expected += [f"odd {i}"] * (i % 2) + [f"{i}:{i / 30:.2f} {n == 0} ({i / 10}, {-n})" for n in range(2)]
    assert capsys.readouterr().out.splitlines() == expected


@pytest.mark.parametrize("blocks", [50, 1000])
def test_print_is_capped_and_counts_what_it_left_out(blocks, capsys):
    kernel = simt("def k():\n    print(grid(1))\n    print('again')")
    for _ in range(2):
        kernel[blocks, 128]()
        first = [line for i in range(512) for line in (str(i), "again")]
        assert capsys.readouterr().out.splitlines() == [
            *first,
            f"... {blocks * 256 - 1024} more lines left out",
        ]


def test_what_was_printed_before_a_fault_is_shown(capsys):
    fault_of("print(i); out[i] = x[i + 9]", (1, 2))
    assert capsys.readouterr().out == "0\n1\n"
