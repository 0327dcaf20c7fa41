"""What a Rust cell shows in a real IPython shell."""

import html
import re

import numpy as np
import pytest
from shells import fresh_notebook

SCALE = """%%tile
use std::sync::Arc;

#[cutile::module]
mod kernels {
    use cutile::core::*;

    /// Has <b>tags</b>, $dollars and {braces}?
    #[cutile::entry()]
    fn scale<const N: i32, const PART: i32>(z: &mut Tensor<f32, { [1, N] }>, x: &Tensor<f32, { [-1, N] }>) {
        let _unused: Option<Option<Option<
            i32
        >>> = None;
        let (shape, row) = (const_shape![1, PART], get_tile_block_id().0);
        let mut parts = z.partition_mut(shape);
        for j in 0..N / PART {
            parts.store(x.load_tile(shape, [row, j]) * constant(2.0, shape), [0, j]);
        }
    }
}

fn helper_of_the_host() -> Vec<f32> { vec![] }
fn main() {}
"""


@pytest.fixture
def notebook(sim):
    with fresh_notebook() as opened:
        opened.run("%load_ext playground\nimport numpy as np, playground as pg")
        opened.run("x, z = np.ones((2, 3, 32), 'f4')")
        yield opened


def listing_of(outcome):
    page = next(bundle["text/html"] for bundle in outcome.bundles if "in Rust" in bundle["text/plain"])
    return page, html.unescape(re.sub(r"<[^>]+>", "", re.search(r"<pre.*?</pre>", page, re.DOTALL)[0]))


@pytest.mark.parametrize("above", ["", "// From the book\n"])
def test_the_listing_is_the_device_code_as_it_was_typed(above, notebook):
    page, text = listing_of(notebook.run(above + SCALE))
    lines = (above + SCALE).split("\n")
    numbered = {int(row[:2]): row[4:].rstrip() for row in text.split("\n")}
    assert list(numbered.values()) == SCALE.split("\n")[3:20]
    assert all(lines[number - 1] == row for number, row in numbered.items())
    assert re.search(r'<span class="k\w?">fn', page)
    assert "<b>" not in page


def test_the_launch_line_runs(notebook):
    line = notebook.run(SCALE).shown[-1].split("\n")[-1].strip()
    assert line == "scale(pg.partition(z, (1, x.shape[1])), x, PART=16)"
    notebook.run(line)
    np.testing.assert_array_equal(notebook.names["z"], 2)


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        ("%%tile\n#[cutile::entry()]\nfn k<T: ElementType>(from: i32) {}", "k[blocks](from_, T=np.float32)"),
        (
            "%%simt\n#[kernel]\nfn k() { DynamicSharedArray::<f32>::get(); }",
            "k[blocks, threads, 0, shared_bytes]()",
        ),
        ("%%simt\n#[kernel]\nfn k(a: &[f32], mut c: DisjointSlice<f32>) {}", "k[blocks, threads](a, c)"),
        (
            "%%simt\n#[kernel]\n#[launch_contract(domain=1, block=(64,1,1))] fn k(c: DisjointSlice<u8>) {}",
            "k(c)",
        ),
    ],
)
def test_the_launch_line_has_the_geometry_that_nothing_implies(cell, line, notebook):
    assert notebook.run(cell).shown[0].endswith(f"\n    {line}")


def test_a_launch_on_the_magics_line_folds_the_listing(notebook):
    outcome = notebook.run(SCALE.replace("%%tile", "%%tile scale(pg.partition(z, (1, 32)), x, PART=8)"))
    np.testing.assert_array_equal(notebook.names["z"], 2)
    assert "<details>" in listing_of(outcome)[0]
