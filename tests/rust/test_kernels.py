"""cuda-oxide kernels: their parameters, contracts and device API, and what is proved of them."""

import re

import numpy as np
import pytest

import playground as pg
from needs import needs_nvrtc
from support import distinct, run, simt

ADD = """
    #[kernel]
    #[launch_contract(domain = 1, block = (128, 1, 1), requires = (x.len() >= z.len(), y.len() == x.len()))]
    pub fn add(mut z: DisjointSlice<f32>, x: &[f32], y: &[f32]) {
        let own = thread::index_1d();
        let i = own.get();
        if let Some(sum) = z.get_mut(own) {
            *sum = x[i] + y[i];
        }
    }
"""

REVERSE = """
    #[kernel]
    fn reverse(x: &[f32], out: &mut [f32]) {
        static mut HELD: SharedArray<f32, 64> = SharedArray::UNINIT;
        let t = thread::threadIdx_x() as usize;
        UNSAFE { HELD[t] = x[t]; }
        BARRIER
        UNSAFE { out[t] = HELD[63 - t]; }
    }
"""


def reverse(unsafe, barrier):
    return simt(REVERSE.replace("UNSAFE", "unsafe" * unsafe).replace("BARRIER", "sync_threads();" * barrier))[
        1, 64
    ]


def test_a_contract_implies_the_geometry_and_a_matrix_is_a_flat_slice(backend):
    x, y, z = distinct((10, 30)), distinct(300, seed=1), np.zeros((3, 100), "f4")
    assert run(simt(ADD), z, x, y).grid == (3, 1, 1)
    np.testing.assert_array_equal(z.ravel(), x.ravel() + y)


@needs_nvrtc
def test_rust_and_python_give_the_same_instructions():
    python = simt("""
        @contract(block=128)
        def add(z: Disjoint[f32], x: Tensor[f32], y: Tensor[f32]):
            i = index_1d()
            if i < z.size:
                z[i] = x[i] + y[i]
    """)
    arguments = [np.zeros(1000, "f4") for _ in range(3)]
    ptx = [kernel.compile(*arguments, arch="sm_80").ptx for kernel in (simt(ADD), python)]
    rust_code, python_code = (re.findall(r"(?m)^\s+(?:@\S+ )?([a-z][\w.]*)", text) for text in ptx)
    assert "add.f32" in rust_code
    assert rust_code == python_code


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        (lambda z, x: (z, z, x), pg.OwnershipError, "z is both the output and an input"),
        (lambda z, x: (z, x[:9], x[:9]), pg.LaunchError, "requires x.size >= z.size, but x.size is 9"),
        (lambda z, x: (z, x.astype("f8"), x), pg.LaunchError, "x is declared as &[f32]"),
        (lambda z, x: (z, x.reshape(8, 8).T, x), pg.LaunchError, "not contiguous"),
    ],
)
def test_wrong_arguments_are_refused(arguments, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        simt(ADD)(*arguments(np.zeros(64, "f4"), np.ones(64, "f4")))


def test_bounds_and_dynamic_shared_memory_are_part_of_the_contract(backend):
    kernel = simt("""
        #[kernel]
        #[launch_bounds(64)]
        #[launch_contract(domain = 1, dynamic_shared = 512)]
        fn rotate(x: &[f32], mut out: DisjointSlice<f32>) {
            let held: *mut f32 = DynamicSharedArray::<f32>::offset(256);
            let t = thread::threadIdx_x() as usize;
            unsafe { held.add(t).write(x[t]) };
            thread::sync_threads();
            *out.get_mut(thread::index_1d()).unwrap() = unsafe { *held.add((t + 1) % 64) };
        }
    """)
    x, out = distinct(64), np.zeros(64, "f4")
    assert run(kernel, x, out).block == (64, 1, 1)
    np.testing.assert_array_equal(out, np.roll(x, -1))
    with pytest.raises(pg.LaunchError, match="bounded to 64 threads"):
        kernel[1, 128](x, out)
    with pytest.raises(pg.LaunchError, match="asks for 512 bytes"):
        kernel[1, 64, 0, 1024](x, out)


def test_check_says_that_a_proved_unsafe_block_was_not_needed():
    verdict = reverse(unsafe=True, barrier=True).check(distinct(64), np.zeros(64, "f4"))
    assert verdict.unsafe_lines == [6, 8]
    assert "safe; not needed: unsafe at line 6, unsafe at line 8" in repr(verdict)


def test_a_race_under_unsafe_keeps_its_opt_out_and_warns(sim):
    kernel, arguments = reverse(unsafe=True, barrier=False), (distinct(64), np.zeros(64, "f4"))
    assert "opted out with unsafe at line 6, unsafe at line 8" in repr(kernel.check(*arguments))
    with pytest.warns(pg.RaceWarning):
        kernel(*arguments)


def test_without_unsafe_a_race_is_refused_with_advice_in_rust():
    with pytest.raises(pg.RaceError, match=r"Call thread::sync_threads\(\) between lines 6 and 8"):
        reverse(unsafe=False, barrier=False)(distinct(64), np.zeros(64, "f4"))


@pytest.mark.parametrize(
    ("body", "blocks", "advice"),
    [
        ("z[0] += 1;", 1, "slot.fetch_add(x, AtomicOrdering::Relaxed)"),
        ("let i = index_1d().get(); z[i] = z[(i + 32) % 64];", 2, "or call grid::sync()"),
        ("let i = index_1d().get(); let v = z[i ^ 1]; z[i] = v;", 1, "warp::sync_mask(mask)"),
    ],
)
def test_advice_on_a_race_is_spelled_as_in_rust(body, blocks, advice):
    with pytest.raises(pg.RaceError) as caught:
        simt(f"fn k(z: &mut [u32]) {{ {body} }}")[blocks, 32](np.zeros(64, "u4"))
    assert advice in caught.value.hint


def test_a_disjoint_slice_reached_by_a_plain_index_is_proved():
    kernel = simt(
        "fn k(mut z: DisjointSlice<u32>) { *z.get_unchecked_mut(index_1d().get() / 2) = lane_id(); }"
    )
    with pytest.raises(pg.RaceError):
        kernel[1, 32](np.zeros(32, "u4"))


def test_a_two_dimensional_index_takes_its_width_from_the_array(backend):
    kernel = simt("""
        #[kernel]
        #[launch_contract(domain = 2)]
        fn product(a: &[f32], b: &[f32], k: usize, mut c: DisjointSlice<f32, thread::Runtime2DIndex>) {
            let n = c.row_width() as usize;
            let (row, col) = (thread::index_2d_row(), thread::index_2d_col());
            if let Some(own) = thread::index_2d_runtime(&c) && let Some(out) = c.get_mut(own) {
                *out = (0..k).map(|i| a[row * k + i] * b[i * n + col]).sum();
            }
        }
    """)
    a, b, c = distinct((9, 5)), distinct((5, 37)), np.zeros((9, 37), "f4")
    run(kernel, a, b, 5, c)
    np.testing.assert_array_equal(c, a @ b)


def test_generics_are_inferred_or_named_and_a_helper_stands_for_a_closure(backend):
    names = {}
    kernel = simt(
        """
        #[kernel]
        fn repeat<T: Copy, F: Fn(T) -> T, const TIMES: usize>(f: F, x: &[T], mut out: DisjointSlice<T>) {
            if let Some((slot, i)) = out.get_mut_indexed() {
                *slot = (0..TIMES).fold(x[i.get()], |value, _| f(value));
            }
        }
    """,
        names,
    )[1, 32]
    double = simt("def double(x):\n    return x + x", names)
    for dtype in ("f8", "i4"):
        x, out = distinct(20, dtype), np.zeros(20, dtype)
        run(kernel, double, x, out, TIMES=3, targets=())
        np.testing.assert_array_equal(out, 8 * x)
    with pytest.raises(pg.LaunchError, match="T cannot be both"):
        kernel(double, x, np.zeros(20, "f4"), TIMES=1)
    with pytest.raises(pg.LaunchError, match="TIMES"):
        kernel(double, x, out)


def test_a_struct_is_passed_as_a_tuple(backend):
    kernel = simt("""
        #[derive(Clone, Copy)]
        struct Line { slope: f32, ends: [i32; 2] }

        #[kernel]
        fn rise(line: Line, out: &mut [f32]) { out[0] = line.slope * (line.ends[1] - line.ends[0]) as f32; }
    """)[1, 1]
    out = np.zeros(1, "f4")
    run(kernel, (0.5, (1, 8)), out, targets=())
    assert out[0] == 3.5


def test_runs_cover_a_ragged_slice_without_unsafe(backend):
    kernel = simt("""
        #[kernel(launch_context = context)]
        #[launch_contract(domain = 1, coordinates = u32, block = (32, 1, 1))]
        fn count_up(mut data: DisjointSlice<u32, LinearTiles<4>>) {
            let mut runs = data.grid_stride_runs32(thread::index_1d_u32(context));
            while let Some(mut run) = runs.next_run() {
                for k in 0..run.len() {
                    run.at(k).unwrap().write(k + 10 * run.is_clipped() as u32);
                }
            }
        }
    """)
    data = np.zeros(603, "u4")
    run(kernel[2], data, targets=())
    assert data.tolist() == [0, 1, 2, 3] * 150 + [10, 11, 12]


def test_warps_groups_and_atomics(backend):
    kernel = simt("""
        #[kernel]
        fn totals(
            x: &[u32],
            sums: &[DeviceAtomicU32],
            mut ranks: DisjointSlice<u32>,
            mut warps: DisjointSlice<f32, WarpIndex>,
        ) {
            let value = x[thread::index_1d().get()];
            let eight = this_thread_block().tiled_partition::<8>();
            *ranks.get_mut(thread::index_1d()).unwrap() = warp_scan::<u32, ops::Sum, 8>(&eight, value);
            let (sum, most) = (warp::reduce_sum_f32(value as f32), warp::redux_sync_max_u32(u32::MAX, value));
            if let Some(own) = thread::warp_index() && let Some(slot) = warps.get_mut(own) {
                *slot = sum;
                sums[0].fetch_add(most, AtomicOrdering::Relaxed);
                if sums[1].compare_exchange(0, 7, AtomicOrdering::AcqRel, AtomicOrdering::Relaxed).is_err() {
                    sums[2].fetch_add(1, AtomicOrdering::Relaxed);
                }
            }
        }
    """)
    x, sums, ranks, warps = distinct(128, "u4"), np.zeros(3, "u4"), np.zeros(128, "u4"), np.zeros(4, "f4")
    run(kernel[2, 64], x, sums, ranks, warps)
    np.testing.assert_array_equal(ranks, x.reshape(-1, 8).cumsum(1).ravel())
    np.testing.assert_array_equal(warps, x.reshape(4, 32).sum(1))
    assert sums.tolist() == [x.reshape(4, 32).max(1).sum(), 7, 3]


def test_printing(backend, capsys):
    kernel = simt(r"""
        #[kernel]
        fn say(n: i32, x: f32) {
            gpu_printf!("{} {:#x} [{:6.2}] {{{n:04}}} {} {:?}\n", n, n, x, n < 0, [n, 1]);
        }
    """)
    run(kernel[1, 1], -2, 3.14159, targets=())
    assert capsys.readouterr().out == "-2 0xfffffffe [  3.14] {-002} true [-2, 1]\n"


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("let _ = x[n] + 1;", "x[8] is out of range"),
        ("let _ = x.get(n).unwrap();", "unwrap() is called on None"),
        ("let _ = &x[2..n + 1];", "2..9 is not within a slice of 8"),
        ("let _ = unsafe { *x.as_ptr().add(n) };", "x[8] is out of range"),
        ("assert_eq!(n, 3);", "n == 3, but they are 8 and 3"),
        ('gpu_assert!(n < 3, "too many");', "too many"),
        ("let _ = 1 / (n - 8);", "division by zero"),
    ],
)
def test_a_panic_is_a_fault_at_the_users_line(statement, words, backend):
    kernel = simt(f"#[kernel]\nfn k(x: &[i32], n: usize) {{\n{statement}\n}}")
    with pytest.raises(pg.KernelFault, match=re.escape(words)) as caught:
        kernel[1, 1](np.zeros(8, "i4"), 8)
    assert caught.value.line == 4
