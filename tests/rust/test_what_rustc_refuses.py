"""A cell refuses what rustc refuses, and accepts what it accepts.

Each line of the files in `verdicts` is the body of the kernel below. rustc 1.95 sorted them into the two
files, with stand-ins for cuda-oxide's types. A refused line ends with the code of rustc's error.
"""

from pathlib import Path

import pytest

import playground as pg
from playground.frontend.cells import read_cell
from playground.frontend.core import specialise
from playground.frontend.core.lookup import Dependencies
from support import simt, tile

CELL = """%%simt
#[derive(Clone, Copy, PartialEq)]
struct P { x: f32, n: i32 }
impl P {
    fn bump(&mut self) { self.n += 1; }
    fn get(&self) -> f32 { self.x }
    fn take(self) -> f32 { self.x }
    fn set(&mut self, v: f32) { self.x = v; }
}
#[derive(Clone, Copy, PartialEq)]
enum E { A, B(i32), C }
const K: usize = 4;
fn val(v: f32) -> f32 { v }
fn shared(v: &f32) -> f32 { *v }
fn change(v: &mut f32) { *v = 1.0; }
fn total(s: &[f32]) -> f32 { s[0] }
fn clear(s: &mut [f32]) { s[0] = 0.0; }
fn four(s: [f32; 4]) -> f32 { s[0] }
fn same<T: Copy>(a: T, b: T) -> T { a }

#[kernel]
fn k(
    xs: &[f32], ys: &mut [f32], ns: &[i32], mut out: DisjointSlice<f32>,
    a: f32, n: i32, u: u32, i: usize, t: bool,
) {
    BODY
}
"""


def bodies(name):
    return (Path(__file__).with_name("verdicts") / name).read_text().splitlines()


def error_of(body):
    try:
        (kernel,) = read_cell("In[1]", CELL.replace("BODY", body), 1, "simt", {}, False).to_check
        specialise.check(kernel, Dependencies())
    except (pg.CompileError, pg.OwnershipError) as error:
        return error
    return None


def test_what_rustc_refuses_is_refused():
    assert [body for body in bodies("refused.txt") if error_of(body) is None] == []


def test_what_rustc_accepts_is_accepted():
    assert [(body, error.message) for body in bodies("accepted.txt") if (error := error_of(body))] == []


@pytest.mark.parametrize(
    ("mistake", "hint", "fixed"),
    [
        ("for v in ys.iter_mut() { v = 1.0; }", "Write *v", "for v in ys.iter_mut() { *v = 1.0; }"),
        ("let mut v = &mut ys[0]; v = a;", "Write *v", "let mut v = &mut ys[0]; *v = a;"),
        ("for v in xs { ys[0] = v; }", "Write * before it", "for v in xs { ys[0] = *v; }"),
        ("ys[u as u64] = a;", "`as usize`", "ys[u as u64 as usize] = a;"),
        ("shared(a);", "Borrow it with &", "shared(&a);"),
        ("for v in ys.iter() { *v = a; }", "iter_mut()", "for v in ys.iter_mut() { *v = a; }"),
        ("ys[0] = f32::from(n);", "`as f32`", "ys[0] = n as f32;"),
        ("match n { 0 => {} }", "`_ => ...`", "match n { 0 => {} _ => {} }"),
    ],
)
def test_the_error_has_its_line_and_a_fix_that_works(mistake, hint, fixed):
    error = error_of(mistake)
    assert error.line == CELL[: CELL.index("BODY")].count("\n") + 1
    assert hint in error.hint
    assert error_of(fixed) is None


def test_a_generic_kernel_and_a_tile_kernel_are_checked_too():
    with pytest.raises(pg.CompileError, match="is not a reference"):
        simt("#[kernel] fn k<T: Copy>(mut x: DisjointSlice<T>, n: u32) { let m = *n; }")
    with pytest.raises(pg.CompileError, match="Tensor<f32, _> is expected"):
        tile("""
            fn clear(z: &mut Tensor<f32, { [8] }>) { z.store(constant(0.0, z.shape())); }
            #[cutile::entry()]
            fn k(z: &mut Tensor<f32, { [8] }>) { clear(&*z); }
            """)
