"""Whole files in a cell, the notebook around them, and what is said of mistakes."""

import random
import re

import numpy as np
import pytest

import playground as pg
from playground.kernel.define import define_cell
from support import run, simt

FILE = """%%simt
//! Scales a vector.
use cuda_core::{CudaContext, DeviceBuffer};
use cuda_device::{DisjointSlice, cuda_module, kernel, thread as own};

const BASE: u32 = 3;

#[cuda_module]
mod kernels {
    use super::*;
    const FACTOR: f32 = BASE as f32 * 2.0;

    /// Multiplies by six.
    #[kernel]
    pub fn scale(x: &[f32], mut out: DisjointSlice<f32>) {
        let i = own::index_1d();
        let Some(slot) = out.get_mut(i) else { return };
        *slot = match x.get(i.get()) { Some(&v) => FACTOR * v, None => -1.0 };
    }
}

fn report(values: Vec<f32>) -> Result<(), Box<dyn std::error::Error>> { todo!() }

fn main() {
    let context = CudaContext::new(0).unwrap();
    println!("{:?}", context);
}
"""


def scaled(kernel):
    out = np.zeros(3, "f4")
    run(kernel[1, 32], np.array([1, 2], "f4"), out, targets=())
    return out.tolist()


@pytest.mark.parametrize("change", [("\n", "\n"), ("\n", "\r\n"), ("    ", "\t"), ("    ", "\u00a0\u00a0")])
def test_a_whole_file_pastes_in(change, backend):
    names = {}
    defined = define_cell(FILE.replace(*change), "simt", names, "In[1]")
    assert defined.notes == ("Skipped main at line 24: host code is not run.",)
    assert (names["BASE"], names["FACTOR"], names["scale"].__doc__) == (3, 6.0, "Multiplies by six.")
    assert "main" not in names
    assert scaled(names["scale"]) == [6, 12, -1]


def test_after_a_failed_cell_its_functions_refuse(sim):
    names = {}
    define_cell(FILE, "simt", names, "In[1]")
    with pytest.raises(pg.CompileError, match="; is missing") as caught:
        define_cell(FILE.replace("index_1d();", "index_1d()"), "simt", names, "In[2]")
    assert caught.value.line == 16
    with pytest.raises(pg.CompileError, match="its cell failed to compile"):
        scaled(names["scale"])


def test_a_sweep_can_vary_a_constant(sim):
    names = {}
    define_cell(FILE, "simt", names, "In[1]")
    function = names["scale"]._function
    assert function.constants() == {"FACTOR": 6.0, "BASE": 3}
    assert scaled(type(names["scale"])(function.with_constants({"BASE": 5}))) == [10, 20, -1]


def test_the_languages_call_each_other_and_see_changes(backend):
    names = {"OFFSET": 100}
    simt("def floored(n):\n    return n // 2", names)
    simt("fn both(n: i32, x: &[i32]) -> (i32, i32) { (n / 2 + x[0], floored(n) + OFFSET) }", names)
    kernel = simt("def k(x, out):\n    out[0], out[1] = both(-7, x)", names)[1, 1]
    x, out = np.array([10], "i4"), np.zeros(2, "i4")
    run(kernel, x, out, targets=())
    assert out.tolist() == [7, 96]
    names["OFFSET"] = 200
    run(kernel, x, out, targets=())
    assert out.tolist() == [7, 196]


@pytest.mark.parametrize(
    ("statement", "culprit", "words"),
    [
        ("let y = n + x.len();", "n + x.len()", "write `as usize`"),
        ("let y = x[n];", "n", "usize or u64 is expected here, but this is u32"),
        ("let y = x[0] * 2;", "x[0] * 2", "write 2.0"),
        ("let y = x[thread::index_1d()];", "thread::index_1d()", "Take its number with .get()"),
        ("let y: u8 = 300;", "300", "does not fit in u8"),
        ("n += 1;", "n", "it is not mutable"),
        ("let y; if n > 0 { y = 1; } let w = y;", "y", "y is used before it is assigned"),
        ("x[0] = 1.0;", "x[0]", "Declare x as DisjointSlice<T>"),
        ("z.get_mut(3);", "3", "is not its own index"),
        ("z[0] = 1.0;", "z[0]", "cannot be indexed"),
        ("*z.get_mut(index_1d()) = 1.0;", "*z.get_mut(index_1d())", "if let Some"),
        ("thread::sync_thread();", "thread::sync_thread", "Did you mean sync_threads?"),
        ("let y = x[0].sqr();", "x[0].sqr()", "Did you mean sqrt?"),
        ("let y = load_tile_like(x, z);", "load_tile_like", "belongs to %%tile kernels"),
        ("let y = vec![1];", "vec![1]", "kernels do not have the heap"),
        ("let y = async { 1 };", "async { 1 }", "kernels do not have async blocks"),
        ("let y = cluster::block_rank();", "cluster::block_rank", "kernels do not have clusters"),
        ("let y = if n > 0 { 1.0 } else { n };", "if n > 0 { 1.0 } else { n }", "on one path"),
        ("fn f(n: u32) -> u32 { f(n) } f(n);", "f(n)", "kernels do not have recursion"),
        ("let y = (n + 1;", "(", "this ( is never closed"),
    ],
)
@pytest.mark.parametrize("generics", ["", "<const UNUSED: usize>"])
def test_a_mistake_is_shown_with_a_caret(statement, culprit, words, generics):
    source = f"#[kernel]\nfn k{generics}(x: &[f32], n: u32, mut z: DisjointSlice<f32>) {{\n{statement}\n}}"
    arguments = np.zeros(4, "f4"), 1, np.zeros(4, "f4")
    with pytest.raises(pg.KernelError, match=re.escape(words)) as caught:
        simt(source)[1, 1].check(*arguments, UNUSED=1)
    assert (caught.value.line, caught.value.labels[0].span.text) == (4, culprit)


def test_a_cell_of_helpers_is_checked_though_none_can_be_launched():
    assert repr(simt("fn bump(n: &mut u32) { *n += 1; }")).endswith("bump(n: &mut u32)>")
    with pytest.raises(pg.CompileError, match="write `as f32`"):
        simt("fn bump(n: &mut u32, by: f32) { *n += by; }")


def test_a_kernel_of_the_other_track_says_which_magic_it_needs():
    with pytest.raises(pg.CompileError, match="Start the cell with %%tile"):
        simt("#[cutile::entry()]\nfn k(z: &mut Tensor<f32, { [4] }>) {}")


@pytest.mark.parametrize(
    "body",
    [
        "(" * 3000 + "n" + ")" * 3000,
        "n" + " + n" * 3000,
        "if n > 0 {" * 200 + "}" * 200,
        "macro_rules! again { ($($t:tt)*) => { again!($($t)* $($t)*) }; } again!(n)",
        "const A: u32 = A; A",
        "[[0u8; 60000]; 60000]",
        "let t = [n, n];" + " let t = [t, t];" * 40,
    ],
    ids=["brackets", "sum", "branches", "macro", "cycle", "array", "nested arrays"],
)
def test_excess_is_an_error_of_ours(body):
    with pytest.raises(pg.CompileError):
        simt(f"#[kernel] fn k(n: u32) {{ let _ = {{ {body} }}; }}")


def test_whatever_slip_is_made_the_answer_is_a_kernel_error_or_a_kernel():
    chance, pieces = (
        random.Random(0),
        re.split(r"(\w+|[^\w\s])", FILE[FILE.index("const BASE") : FILE.index("fn report")]),
    )
    outcomes = set()
    for _ in range(200):
        mutant = list(pieces)
        mutant[chance.randrange(1, len(pieces), 2)] = chance.choice(pieces[1::2])
        try:
            define_cell(
                "%%simt\n" + "".join(mutant).replace("&[f32]", "&[T]").replace("scale(", "scale<T>("),
                "simt",
                {},
                "In[1]",
            )
            outcomes.add("accepted")
        except pg.KernelError as error:
            outcomes.add(error.message)
    assert "accepted" in outcomes
    assert len(outcomes) > 10


PARTLY_SUPPORTED = """%%simt
#[kernel]
fn timed(mut out: DisjointSlice<u64>) { debug::clock64(); }

#[kernel]
fn ones(mut out: DisjointSlice<u64>) { *out.get_mut(thread::index_1d()).unwrap() = 1; }
"""


def test_a_kernel_that_needs_a_missing_feature_spares_the_others(sim):
    names, out = {}, np.zeros(4, "u8")
    (note,) = define_cell(PARTLY_SUPPORTED, "simt", names, "In[1]").notes
    assert note.startswith("timed cannot be launched. At line 3, debug::clock64 cannot be used")
    names["ones"][1, 4](out)
    assert out.all()
    with pytest.raises(pg.CompileError, match="do not have clocks"):
        names["timed"][1, 4](out)


@pytest.mark.parametrize(
    ("unknown", "words"),
    [
        ("thread::index1d()", "Did you mean index_1d?"),
        ("other_crate::onez()", "Did you mean ones?"),
        ("helper()", "the function helper is not defined"),
        ("LIMIT", "the name LIMIT is not defined"),
        ("let x: Quaternion", "the type Quaternion is not defined"),
        ("1.0f32.sqr()", "f32 has no method sqr"),
        ("gpu_print!()", "the macro gpu_print! is not available"),
        ("out.pointer", "has no field pointer"),
        ("program_id(0)", "belongs to %%tile kernels"),
        ("let p = 64usize as *mut u32", "pointers made from integers"),
        ("let pair = *(out.as_mut_ptr() as *mut (u64, u64))", "cannot be used as"),
    ],
)
def test_anything_unknown_spares_the_other_kernels(unknown, words, sim):
    names, out = {}, np.zeros(4, "u8")
    (note,) = define_cell(PARTLY_SUPPORTED.replace("debug::clock64()", unknown), "simt", names, "In[1]").notes
    assert note.startswith("timed cannot be launched. At line 3")
    assert words in note
    names["ones"][1, 4](out)
    assert out.all()
    with pytest.raises(pg.CompileError):
        names["timed"][1, 4](out)


def test_a_type_error_in_one_kernel_fails_the_cell():
    with pytest.raises(pg.CompileError, match="needs one type"):
        define_cell(PARTLY_SUPPORTED.replace("debug::clock64()", "1u32 + 1i32"), "simt", {}, "In[1]")
