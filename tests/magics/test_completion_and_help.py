"""Tab, Shift-Tab and `?`, through a real kernel. In a cell's text, | marks the cursor."""

import pytest
from jupyter_client.manager import start_new_kernel

from magics.vocabulary import describe, names_after
from playground import lang

PATIENCE_SECONDS = 120
SIMT, TILE = "%%simt\ndef k(out, x):\n    ", "# A comment.\n%%tile k(z)\ndef k(out, x):\n    "
RUST_TILE = "%%tile\nfn k(out: &mut Tensor<f32, { [8] }>) {\n    "


class Editor:
    def __init__(self, client):
        self._client, self._waiting = client, {"reply": True, "timeout": PATIENCE_SECONDS}

    def run(self, cell):
        """What the pager shows."""
        reply = self._client.execute(cell, **self._waiting)["content"]
        assert reply["status"] == "ok"
        return "".join(page["data"]["text/plain"] for page in reply["payload"])

    def tab(self, cell):
        """The cursor's line, as each completion would leave it."""
        text = cell.replace("|", "")
        reply = self._client.complete(text, cell.index("|"), **self._waiting)["content"]
        return [(text[: reply["cursor_start"]] + match).split("\n")[-1].strip() for match in reply["matches"]]

    def shift_tab(self, cell):
        reply = self._client.inspect(cell.replace("|", ""), cell.index("|"), **self._waiting)["content"]
        return reply["data"].get("text/plain", "")


@pytest.fixture(scope="module")
def editor():
    # Jedi takes seconds to start, and Colab has none.
    manager, client = start_new_kernel(extra_arguments=["--IPCompleter.use_jedi=False"])
    try:
        editor = Editor(client)
        editor.run("%load_ext playground\n%reload_ext playground\nimport numpy as np\ngrid = (4, 4)")
        yield editor
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        (SIMT + "syncth|", "syncthreads"),
        (SIMT + "i = 2*blockI|\n    pass", "i = 2*blockIdx"),
        (SIMT + "out[threadIdx.|", "out[threadIdx.x"),
        (SIMT + "cuda.atomic.a|", "cuda.atomic.add"),
        (SIMT + "n = x.sh|", "n = x.shape"),
        ("%%simt\n@contr|", "@contract"),
        (TILE + "out.store(load_tile_l|", "out.store(load_tile_like"),
        (TILE + "out.st|", "out.store"),
        (TILE + "ct.mm|", "ct.mma"),
        (RUST_TILE + "let t = get_tile_b|", "let t = get_tile_block_id"),
        (RUST_TILE + "out.sto|", "out.store"),
        ("%%simt\n#[kernel]\nfn k() {\n    thread::sync_t|", "thread::sync_threads"),
        ("@pg.tile\ndef k(out: Parti|", "def k(out: Partition"),
    ],
)
def test_tab_completes_a_built_in(editor, cell, line):
    assert editor.tab(cell).count(line) == 1


@pytest.mark.parametrize(
    "cell",
    [
        "syncth|",
        TILE + "syncth|",
        SIMT + "load_tile_l|",
        SIMT + "# syncth|",
        SIMT + "load_ex|",
        "%%cpp\nsyncth|",
        RUST_TILE + "load_a|",
    ],
)
def test_tab_offers_nothing_that_cannot_be_used_there(editor, cell):
    assert editor.tab(cell) == []


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (SIMT + "i = grid(|", "grid(ndim"),
        (SIMT + "i = threadIdx.x|", "The thread's place in its block"),
        (SIMT + "cuda.shared.array(|", "cuda.shared.array(shape, dtype"),
        (TILE + "out.store(|", "Partition.store(tile, index=None, *, mask=None)"),
        (TILE + "t = max(|", "Elementwise on two"),
        (TILE + "t = np.ex|p(x)", "e to the power x."),
        ("max(|", "biggest item"),
    ],
)
def test_shift_tab_explains_what_the_name_means_in_that_cell(editor, cell, words):
    assert words in editor.shift_tab(cell)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("syncthreads?", "Built into %%simt kernels."),
        ("?atomic", "It has add, and_,"),
        ("load??", "Built into %%tile kernels."),
        ("grid?", "(4, 4)"),
        ("%load?", "Load code into the current frontend"),
        (SIMT + "i = grid?", "The cell was not run."),
    ],
)
def test_a_question_mark_opens_the_pager(editor, cell, words):
    assert words in editor.run(cell)


def test_a_question_in_a_comment_is_not_one(editor):
    assert editor.run(SIMT + "pass  # What of the grid?") == ""


def test_whatever_is_offered_has_help():
    assert set(lang.__all__) <= names_after("", None)
    for name in names_after("", None):
        assert "As in Python" not in describe(name)
    for owner in ("cuda", "atomic", "fragment", "threadIdx"):
        assert all(describe(f"{owner}.{name}") for name in names_after(owner, None) - {"e"})
