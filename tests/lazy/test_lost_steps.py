"""A takeover is for running a cell again, and never loses a step of the same run in silence."""

import pytest
from refusals import refusal
from shells import fresh_notebook

import playground as pg

SETUP = "import playground as pg\nfrom lazy.kernels import blend\nx, y, z = (pg.ones(32) for _ in 'xyz')"
LOSING = {
    "one line": "for _ in range(3):\n    op = blend.lazy(z, x)",
    "a list": "ops = [blend.lazy(z, x) for _ in range(3)]",
    "two lines": "for _ in range(2):\n    a = blend.lazy(z, x)\n    b = blend.lazy(z, y)",
    "swapped buffers": "for _ in range(3):\n    op = blend.lazy(z, x)\n    z, x = x, z",
    "a chain": "for _ in range(2):\n    op = blend.lazy(y, blend.lazy(z, x).first()).first().to_host()",
    "a function": "def step():\n    return blend.lazy(z, x)\nop = step()\nop = step()",
    "written out": "op = blend.lazy(z, x)\nop = blend.lazy(z, y)\nop.sync()",
}


@pytest.fixture
def notebook(sim):
    with fresh_notebook() as fresh:
        fresh.run(f"%load_ext playground\n{SETUP}")
        yield fresh
        fresh.names.clear()


@pytest.mark.parametrize("code", LOSING.values(), ids=LOSING)
def test_a_step_that_would_be_lost_is_refused_in_a_cell_and_in_a_script(notebook, code):
    names = {}
    for run in (notebook.run, lambda text: exec(f"{SETUP}\n{text}", names)):
        with refusal(pg.OwnershipError, "would never run", "step = blend.lazy(step, ...).first()"):
            run(code)
    names.clear()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("step = z\nfor _ in range(3):\n    step = blend.lazy(step, x).first()\nstep.sync()", 22),
        ("for _ in range(3):\n    op = blend.lazy(z, x)\n    op.sync()", 22),
        ("for _ in range(3):\n    op = blend.lazy(z, x)\n    op.cancel()", 1),
    ],
)
def test_each_fix_that_the_error_offers_works(notebook, code, expected):
    notebook.run(code)
    assert notebook.names["z"].to_host()[0] == expected


@pytest.mark.parametrize("store_history", [True, False])
@pytest.mark.parametrize("cell", ["op = blend.lazy(z, x)", "op = step()"])
def test_running_a_cell_again_takes_over(notebook, cell, store_history):
    notebook.run("def step():\n    return blend.lazy(z, x)")
    for _ in range(3):
        notebook.shell.run_cell(cell, store_history=store_history).raise_error()
    assert notebook.run("print(op.first().to_host().sync()[0])").printed == "4.0\n"


def test_so_does_another_input_of_a_repl(sim):
    names = {}
    for text in (SETUP, *3 * ["op = blend.lazy(z, x)"], "op.sync()"):
        exec(text, names)
    assert names["z"].to_host()[0] == 4
