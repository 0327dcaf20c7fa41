"""Each built-in exercise: its solution passes, and its starter and a wrong answer fail helpfully."""

from collections import Counter
from functools import cache

import nbformat
import pytest
from notebooks.regenerate import SOLUTIONS

import playground as pg
from playground import exercises

# For each exercise: the part that its starter fails, and words of that report. Then a slip that spoils the
# solution, as the text before and after, and the same for that.
FAILURES = {
    "add_ten": ("values: nothing is written to out", ("x[i] + 10", "i + 10"), "values: should be"),
    "weighted_sum": (
        "values: nothing is written",
        ("a * x[i] + y[i]", "a * (x[i] + y[i])"),
        "values: all 8 elements of out are wrong",
    ),
    "mirror": ("safety: x[8] is out of range", ("x.size - 1 - i", "7 - i"), "values: was right with n = 8."),
    "add_blocks": ("values: 64 are not written", ("x[i]", "x[threadIdx.x]"), "values: thread 0 of block 1"),
    "square": ("safety: x[1000] is out of range", ("i < out", "i <= out"), "safety: x[1000] is out of range"),
    "double_all": ("values: 384 are not written", ("gridDim.x * ", ""), "safety: two threads write"),
    "launch_cubes": (
        "values: 104 are not written",
        ("(out.size + 127) // 128", "1"),
        "values: 128 are not written",
    ),
    "outer_add": (
        "values: nothing is written",
        ("row < out.shape[0] and ", ""),
        "safety: a[5] is out of range",
    ),
    "outer_add_tiles": (
        "values: all 35 elements of out are wrong",
        ("bid(1)", "0"),
        "values: block (0, 1) makes it",
    ),
    "brighten": (
        "values: 399 are not written",
        ("image[row, column]", "image[column, row]"),
        "values: belongs in out[1, 0]",
    ),
    "interleaved_copy": (
        "budget: x[i] takes 2,003 sectors",
        ("gridsize(1)", "blockDim.x"),
        "safety: two threads write",
    ),
    "negate_image": (
        "budget: 5,328 sectors (666 allowed)",
        ("32 + threadIdx.y", "32 + threadIdx.x"),
        "values: are not written",
    ),
    "fused": (
        "budget: 2 launches (1 allowed)",
        ("out[i] = abs(x[i] - y[i])", "out[i] = max(x[i] - y[i], y[i] - x[i])"),
        "budget: 4,012 global reads",
    ),
    "cubic": (
        "budget: 6,018 global reads",
        ("2 * value", "2 * x[i]"),
        "budget: 2,006 global reads (1,003 allowed)",
    ),
    "reverse_blocks": (
        "safety: no barrier between them",
        ("    syncthreads()", "        syncthreads()"),
        "safety: divergent barrier",
    ),
    "smooth": (
        "budget: 607 global reads (211 allowed)",
        ("near[0] = x_or_zero(x, i - 1)", "near[0] = 0"),
        "values: out[64] should be",
    ),
    "differences": (
        "safety: divergent barrier",
        ("    syncthreads()\n", ""),
        "safety: no barrier between them",
    ),
    "block_sums": (
        "values: all 2 elements of out are wrong",
        ("        syncthreads()\n", ""),
        "safety: no barrier between them",
    ),
    "dot_product": (
        "budget: 1,003 global writes (16 allowed)",
        ("atomic.add(total, 0, of_block)", "total[0] += of_block"),
        "safety: one update can be lost",
    ),
    "histogram": (
        "safety: one update can be lost",
        ("bins[i], 1", "bins[i], bins[i]"),
        "values: counts[0] should be",
    ),
    "warp_sums": (
        "values: all 4 elements of out are wrong",
        (", 2, 1)", ", 2)"),
        "values: all 4 elements of out are wrong",
    ),
    "transpose_naive": (
        "values: nothing is written",
        ("row < x.shape[0] and column < x.shape[1]", "row < out.shape[0] and column < out.shape[1]"),
        "safety: out of range",
    ),
    "transpose_shared": (
        "budget: takes 4,160 sectors",
        ("= square[tx, ty]", "= square[ty, tx]"),
        "safety: read before anything has been written",
    ),
    "transpose_padded": (
        "budget: square[lane, r] takes 4,160 bank passes",
        ("(32, 33)", "(33, 32)"),
        "budget: 4,160 bank passes",
    ),
    "matmul_naive": (
        "values: nothing is written to c",
        ("range(a.shape[1])", "range(c.shape[0])"),
        "values: was right with m = 16",
    ),
    "matmul_shared": (
        "safety: a[19, 0] is out of range",
        ("tx]\n        syncthreads()\n    if", "tx]\n    if"),
        "safety: no barrier between them",
    ),
    "matmul_tiles": (
        "values: was right with m = 16",
        ("cdiv(a.shape[1], 16)", "a.shape[1] // 16"),
        "values: k = 50",
    ),
    "midpoint": (
        "values: makes it -",
        ("low[i] + (high[i] - low[i]) // 2", "low[i] // 2 + high[i] // 2"),
        "values: wrong",
    ),
    "row_totals": (
        "budget: 1,400 global writes (70 allowed)",
        ("        out[r] = total", "            out[r] = total"),
        "budget: 1,330 global writes",
    ),
    "row_max": (
        "values: makes it 0",
        ("(4, 64))", '(4, 64), padding_mode="pos_inf")'),
        "values: makes it inf",
    ),
    "softmax_rows": (
        "values: makes it nan",
        ("(x, out)", '(x, out, padding_mode="zero")'),
        "values: was right with rows = 4, columns = 64.",
    ),
    "online_softmax": (
        "budget: 3,045 global reads (2,030 allowed)",
        (" * exp(largest - new_largest)", ""),
        "values: are wrong",
    ),
    "row_range": (
        "values: nothing is written to high",
        ("max(rows", "max(load(x, (bid(0), 0), (8, 16))"),
        "budget: 864 global reads",
    ),
    "blur_twice": (
        "safety: both the output and an input",
        ("once = np.empty_like(x)", "once = x"),
        "safety: OwnershipError",
    ),
    "lazy_chain": ("values: nothing is written", (".sync()", "; once.sync()"), "values: nothing is written"),
    "rust_axpy": (
        "safety: x[203] is out of range",
        ("y[i]", "y[thread::threadIdx_x() as usize]"),
        "values: of block 1",
    ),
    "rust_neighbours": (
        "safety: no barrier between them",
        ("(t + 1) % 64", "t + 1"),
        "safety: PIECE[64] is out of range",
    ),
    "rust_relu": ("values: should be 0", ("max_tile", "min_tile"), "values: are wrong"),
    "count_positive": (
        "safety: one update can be lost",
        ("%%simt", "%%simt --unsafe"),
        "safety: asks for an answer that is proved",
    ),
    "prefix_sums": (
        "safety: no barrier between them",
        ("        syncthreads()\n        earlier", "        earlier"),
        "safety: no barrier between them",
    ),
    "unshuffle": (
        "safety: can only be checked",
        ("x[inverse[i]]", "x[order[i]]"),
        "values: which belongs in out[",
    ),
    "matmul_half": (
        "values: makes it inf",
        ("mma(left, right, total)", "total + (left @ right).astype(f32)"),
        "values: makes it inf",
    ),
    "attention": ("values: keys = 48", ("cdiv(k.shape[0], 16)", "k.shape[0] // 16"), "values: keys = 21"),
}


@cache
def solutions():
    """Each solution's cell, which has its exercise's name for an id, and the notebook that it is in."""
    cells = ((cell, path) for path in SOLUTIONS for cell in nbformat.read(path, as_version=4).cells)
    return {cell.id: (cell, path) for cell, path in cells}


def assert_fails(notebook, name, cell, how):
    # The cell's own check is left out, since it would be the same one again.
    notebook.run(cell.replace(f"exercises.check({name})", ""))
    report = exercises.check(notebook.names[name])
    part, words = how.split(": ", 1)
    mark = getattr(report, part)
    assert (report.passed, mark.passed) == (False, False), report
    assert words in f"{mark.message}\n{mark.details}", report


def test_every_lesson_has_exercises_with_a_task_a_starter_and_staged_hints():
    everything = [exercises.get(name) for name in exercises.names()]
    assert len(everything) >= 30
    assert min(Counter(each.lesson for each in everything).values()) >= 2
    assert sorted(FAILURES) == sorted(exercises.names())
    for each in everything:
        assert each.task
        assert len(each.hints) >= 2
        assert f"exercises.check({each.name})" in each.starter


@pytest.mark.parametrize("name", exercises.names())
def test_the_saved_solution_passes(name):
    """nbval runs the cell again, and holds it to this output."""
    cell, path = solutions()[name]
    assert path.name.startswith(f"{exercises.get(name).lesson:02}_")
    assert cell.outputs[-1].data["text/plain"].startswith(f"{name}: passed\n")


@pytest.mark.parametrize("name", exercises.names())
def test_the_starter_fails_helpfully(name, notebook):
    assert_fails(notebook, name, exercises.get(name).starter, FAILURES[name][0])


@pytest.mark.parametrize("name", exercises.names())
def test_a_plausible_wrong_answer_fails_helpfully(name, notebook):
    (right, wrong), how = FAILURES[name][1:]
    solution = solutions()[name][0].source
    assert right in solution
    assert_fails(notebook, name, solution.replace(right, wrong, 1), how)


@pytest.mark.gpu
@pytest.mark.parametrize("name", exercises.names())
def test_the_solution_is_right_on_a_gpu_too(name, notebook):
    notebook.run(solutions()[name][0].source)
    for case in exercises.get(name)._cases():
        with pg.use("gpu"):
            case.call(notebook.names[name])()
        for output, expected in case.expected.items():
            assert (abs(case.arguments[output] - expected) <= case.allowed.get(output, 0)).all()
