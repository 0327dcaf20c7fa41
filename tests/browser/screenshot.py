"""Takes the screenshots in docs/images: `PYTHONPATH=tests python -m browser.screenshot`."""

import io
from pathlib import Path

from browser.inspector import Inspector
from browser.lab import notebook_of, opened_alone
from PIL import Image
from widgets.examples import MATMUL, REVERSE, SETUP, STRIDED, TRANSPOSE, TREE, VECADD

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"
FIRST_LOOK = VECADD.given("z, x, y")
RACY = REVERSE.cell("").replace("  # <img src=x>", "")
EXERCISE = """%%simt pg.exercises.check(add_blocks)
def add_blocks(out, x, y):
    i = blockIdx.x * blockDim.x + threadIdx.x
    out[i] = x[i] + y[threadIdx.x]"""

CHAIN = """from lazy.kernels import add
x, y, s, t, z = (pg.ones(1024) for _ in range(5))
left = add.lazy(s.partition(128), x, y).first().unpartition()
right = add.lazy(t.partition(128), y, y).first().unpartition()
add.lazy(z.partition(128), left, right).first().to_host()"""

TRITON = """%%tile softmax[(9,)].trace(*np.zeros((2, 9, 100), "f4"), 100, 100, 128)
@triton.jit
def softmax(y, x, stride, n, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * stride + cols, mask=cols < n, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(y + row * stride + cols, powers / tl.sum(powers), mask=cols < n)"""


def save(name, part, down_to=None):
    box = part.bounding_box()
    if down_to is not None:
        last = down_to.bounding_box()
        box["height"] = last["y"] + last["height"] - box["y"] + 2
    png = part.page.screenshot(clip=box, style=".jp-cell-toolbar { display: none !important }")
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    image.save(IMAGES / f"{name}.png", optimize=True)


def main():
    cells = [f'%load_ext playground\n{SETUP}\nx, y, z = np.ones((3, 1000), "f4")', FIRST_LOOK.cell("")]
    cells += [*(example.cell() for example in (MATMUL, STRIDED, TRANSPOSE, TREE)), RACY, EXERCISE, CHAIN]
    cells += [TRITON, ""]
    page = {"viewport": {"width": 1050, "height": 8000}, "device_scale_factor": 1.5}
    with opened_alone(notebook_of(cells, may_fail=[RACY]), **page) as notebook:
        notebook.run_all()
        save("exercise", notebook.cell("def add_blocks").locator(".jp-OutputArea"))
        save("op", notebook.cell("left = add").locator(".pg-op"))
        save("triton", Inspector(notebook.cell("%%tile softmax")).root)
        racy = notebook.cell("%%simt reverse")
        Inspector(racy)
        save("race", racy.locator(".jp-OutputArea"))

        cell = notebook.cell("%%simt vecadd")
        inspector = Inspector(cell)
        inspector.choose("Colour by", "warp")
        inspector.hover("Elements of c", 4, 69, (8, 128))
        save("first-look", cell, inspector.root)

        inspector = Inspector(notebook.cell("%%simt every_third")).open("Memory")
        save("sectors", inspector.root)
        inspector = Inspector(notebook.cell("%%simt transpose")).open("Memory")
        save("banks", inspector.root)

        inspector = Inspector(notebook.cell("%%simt tree_sum")).open("Steps")
        inspector.set("Thread", 5)
        inspector.set("Phase", 2)
        save("steps", inspector.root)
        inspector.open("Code").region("Cell").locator(".pg-line", has_text="+=").click()
        save("code", inspector.root)

        inspector = Inspector(notebook.cell("%%tile matmul")).open("Ownership")
        inspector.choose("Chip", "sm_80")
        inspector.hover("Close-up of acc", 1, 2, (16, 16))
        save("registers", inspector.root)
        notebook.use_dark_theme()
        inspector.open("Partition").set("Loop step", 1)
        save("partition", inspector.root)


if __name__ == "__main__":
    main()
