"""Who may write: the roles, the thread's own index, aliasing, and opting out."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from refusals import assert_cell_refused, marked_kernel, refusal, underlined

import playground as pg
from support import distinct, run, simt, tile, unsafe_simt

pytestmark = pytest.mark.usefixtures("sim")

ADD = "def add(z: Partition, x: Tensor, y):\n z.store(load_tile_like(x, z) + load_tile_like(y, z))"


@pytest.mark.parametrize("annotation", ["Tensor", "Tensor[f32, 1]"])
@pytest.mark.parametrize(
    ("track", "statement"),
    [
        ("simt", "«x[index_1d()]» = 1"),
        ("simt", "«x[n]» += 1"),
        ("simt", "«x[:]» = 0"),
        ("simt", "y = x; «y[0]» = 0"),
        ("simt", "with unsafe(): «x[0]» = 1"),
        ("simt", "«atomic.add(x, 0, n)»"),
        ("tile", "«store(x, 0, zeros(8))»"),
    ],
)
def test_a_tensor_is_read_only(track, statement, annotation):
    source = f"def k(x: {annotation}, n):\n {statement}"
    assert_cell_refused(track, source, pg.OwnershipError, "x is a Tensor, which is read-only", "Declare x as")


@pytest.mark.parametrize(
    "statement",
    ["«x[1:][0]» = 1", "«x.T[0]» = 1", "y = x if index_1d() else m; «y[0]» = 1", "y = x[::2]; «y[:]» = 1"],
)
def test_so_is_every_view_of_it(statement):
    source = f"def k(x: Tensor, m: Mut):\n {statement}"
    with refusal(pg.OwnershipError, "is a Tensor", at=source):
        marked_kernel("simt", source, unsafe=True)[1, 1](np.zeros(4), np.zeros(4))


def test_a_helper_cannot_write_a_tensor_either():
    source = "def clear(a: Mut):\n «a[0]» = 0\ndef k(x: Tensor):\n clear(x)"
    assert_cell_refused("simt", source, pg.OwnershipError, "x is a Tensor", "clear(x)", "called from here")


@pytest.mark.parametrize(
    "statement",
    [
        "«c[i + 1]» = 1",
        "«c[i + 0]» = 1",
        "«c[0]» = 1",
        "«c[grid(1)]» = 1",
        "«c[threadIdx.x]» = 1",
        "«c[i32(i)]» = 1",
        "«c[shfl_xor_sync(-1, i, 1)]» = 1",
        "«c[i if i else 0]» = 1",
        "«c[index_2d().col]» = 1",
        "v = «c[i - 1]»",
        "v = «c[1:]»",
        "i //= 2; «c[i]» = 1",
        "if i > 3: i = 3\n «c[i]» = 1",
        "while i < 9: «c[i]» = 1; i += 4",
        "if i: j = i\n «c[j]» = 1",
        "with unsafe(): «c[i + 1]» = 1",
        "«atomic.add(c, 0, 1)»",
    ],
)
def test_an_index_cannot_be_forged(statement):
    source = f"def k(c: Disjoint[f32, 1]):\n i = index_1d()\n {statement}"
    assert_cell_refused("simt", source, pg.OwnershipError, "c is Disjoint", "index_1d()", "declare it as Mut")


def test_a_two_dimensional_index_cannot_be_swapped():
    source = "def k(c: Disjoint):\n row, col = index_2d()\n «c[col, row]» = 1"
    assert_cell_refused("simt", source, pg.OwnershipError, "index_2d(), row first")


def test_an_index_stays_the_threads_own_when_it_is_passed_on():
    kernel = simt("""
        def mine():
            return index_2d()

        def bump(c, index, by):
            c[index] += by

        def k(c: Disjoint):
            index = mine()
            for _ in range(2):
                bump(c, index, 10 * index.row)
            row, col = index
            c[row, col] += col
    """)
    c = np.zeros((2, 3), "i4")
    run(kernel[1, (3, 2)], c)
    assert c.tolist() == [[0, 1, 2], [20, 21, 22]]


@pytest.mark.parametrize(
    "statement", ["«z[0]» = 1", "v = «z[0]»", "v = «load(z, 0, 8)»", "«store(z, 0, zeros(8))»"]
)
def test_a_block_has_only_its_own_piece(statement):
    source = f"def k(z: Partition[f32, (8,)]):\n {statement}"
    assert_cell_refused("tile", source, pg.OwnershipError, "z is a Partition", "z.store(tile)")


@pytest.mark.parametrize(
    ("output", "other", "relation"),
    [
        (np.s_[:8], np.s_[:8], "the same array"),
        (np.s_[:8], np.s_[7:15], "share elements"),
        (np.s_[:8], np.s_[7::-1], "share elements"),
        (np.s_[:16:2], np.s_[3:27:3], "share elements"),
    ],
)
def test_an_output_shares_no_element_with_an_input(output, other, relation):
    memory, add = distinct(32), tile(ADD)
    for verb in (add, add.check, add.time, add.trace):
        with refusal(
            pg.OwnershipError, "z is both the output and an input", relation, "Nothing was"
        ) as caught:
            verb(pg.partition(memory[output], 8), np.ones(8, "f4"), memory[other])
        assert (caught.value.line, underlined(caught.value)) == (2, ["z: Partition", "y"])
    np.testing.assert_array_equal(memory, distinct(32))


def test_bytes_are_shared_whatever_the_dtype():
    z = np.zeros(8, "f4")
    with refusal(pg.OwnershipError, "share elements"):
        tile(ADD)(pg.partition(z, 8), z.view("u1")[3::4], np.ones(8))


def test_inputs_may_be_the_same_array():
    z, x = np.zeros(8, "f4"), distinct(8)
    tile(ADD)(pg.partition(z, 8), x, x)
    np.testing.assert_array_equal(z, 2 * x)


@pytest.mark.parametrize("strides", [(0, 8), (8, 8), (8, -8)])
def test_an_output_shares_no_element_with_itself(strides):
    z = as_strided(np.zeros(16)[8:], (2, 2), strides)
    with refusal(pg.OwnershipError, "overlaps itself", "Pass a copy"):
        tile(ADD)(pg.partition(z, (2, 2)), np.ones((2, 2)), np.ones((2, 2)))


def test_a_read_only_array_is_no_output():
    with refusal(pg.OwnershipError, "read-only"):
        simt("def k(c: Disjoint):\n c[index_1d()] = 1")[1, 1](np.frombuffer(bytes(8)))


@pytest.mark.parametrize("parameters", ["a, b", "a: Mut, b", "a: Mut, b: Mut"])
def test_the_very_same_view_is_one_array(backend, parameters):
    kernel = unsafe_simt(f"def k({parameters}):\n i = grid(1)\n a[i] += 1\n a[i] += b[i]")[1, 4]
    z = np.arange(8.0)
    run(kernel, z[::2], z[::2])
    assert z.tolist() == [2, 1, 6, 3, 10, 5, 14, 7]
    with refusal(pg.OwnershipError, "share elements"):
        kernel(z[:4], z[1:5])


def test_a_race_through_two_names_for_one_array_is_seen():
    z = np.zeros(5)
    findings = unsafe_simt("def k(a, b):\n i = grid(1)\n a[i] = b[i + 1]")[1, 4].trace(z, z).findings
    assert [type(finding) for finding in findings] == [pg.RaceError]


@pytest.mark.parametrize("parameters", ["a: Disjoint, b", "a: Mut, b: Tensor", "a: Disjoint, b: Disjoint"])
def test_no_other_role_shares_its_array(parameters):
    z = np.zeros(4)
    with refusal(pg.OwnershipError, "a is both the output and", "the same array"):
        unsafe_simt(f"def k({parameters}):\n i = index_1d()\n a[i] = b[i]")[1, 4](z, z)


@pytest.mark.parametrize("annotation", [": Mut", ""])
def test_a_write_that_cannot_be_proved_is_refused_if_a_proof_is_required(annotation):
    source = f"def k(out{annotation}, order):\n i = grid(1)\n «out[order[i]]» = i + 1"
    kernel, out = marked_kernel("simt", source).options(require_proof=True)[1, 4], np.zeros(4)
    for verb in (kernel, kernel.check, kernel.time):
        with refusal(
            pg.UnprovedError, "with unsafe():", "%%simt --unsafe", "Nothing was launched", at=source
        ):
            verb(out, np.arange(4))
    assert kernel.trace(out, np.arange(4)).writers("out").thread.tolist() == [0, 1, 2, 3]
    assert not out.any()


def test_opting_out_covers_only_what_is_inside():
    source = """
        def k(a, b, order):
            i = grid(1)
            with unsafe():
                a[order[i]] = i
            b[order[i]] = i
    """
    assert simt(source)[1, 4].check(np.zeros(4), np.zeros(4), np.arange(4)).checked_lines == [6]


def test_check_lists_each_opt_out_and_bounds_checks_stay(backend):
    kernel = simt("""
        def k(a, order):
            i = grid(1)
            with unsafe():
                a[order[i]] = i
            with unsafe():
                a[order[i]] += 1
    """)[1, 4]
    a = np.zeros(4)
    assert kernel.check(a, np.arange(4)).unsafe_lines == [4, 6]
    run(kernel, a, np.arange(4)[::-1])
    assert a.tolist() == [4, 3, 2, 1]
    with refusal(pg.KernelFault, "a[4] is out of range"):
        kernel(a, np.arange(4) + 1)


def test_the_simulator_warns_of_a_race_that_opted_out_and_finishes():
    kernel = unsafe_simt("def k(a):\n a[0] = blockDim.y\n a[1 + grid(1)] = 2")[1, 2]
    a = np.zeros(3)
    assert kernel.check(a).unsafe_lines == [1]
    with pytest.warns(pg.RaceWarning, match=r"two threads write a\[0\]"):
        kernel(a)
    assert a.tolist() == [1, 2, 2]


def test_atomics_need_no_opt_out(backend):
    counts = np.zeros(3, "i4")
    run(simt("def k(counts: Mut):\n atomic.add(counts, grid(1) % 3, 1)")[4, 25], counts)
    assert counts.tolist() == [34, 33, 33]
