"""Times a 1024 by 1024 picture from Shift-Enter: `PYTHONPATH=tests python -m browser.latency`."""

import statistics
import time

from browser.lab import notebook_of, opened_alone
from widgets.examples import ADD, MATMUL, SETUP, TRANSPOSE, VECADD

RUNS = 5
ARRAYS = """
x, y, z = ramp(3, 1024, 1024)
a, b = ramp(2, 1024, 1024, dtype="f2")"""
LAUNCHES = {
    "tile add": ADD.given("pg.partition(z, (32, 32)), x, y"),
    "SIMT add": VECADD.given("z.ravel(), x.ravel(), y.ravel()"),
    "SIMT transpose": TRANSPOSE.given("z, x", kernel="transpose[(32, 32), (32, 8)]"),
    "tile matmul": MATMUL.given("pg.partition(z, (128, 128)), a, b"),
}
CPP = """%%simt transpose[(32, 32), (32, 8)](z, x, 1024)
__global__ void transpose(float* out, const float* a, int n) {
    __shared__ float tile[32][33];
    int row = blockIdx.y * 32, col = blockIdx.x * 32, t = threadIdx.x;
    for (int j = threadIdx.y; j < 32; j += 8) tile[j][t] = a[(row + j) * n + col + t];
    __syncthreads();
    for (int j = threadIdx.y; j < 32; j += 8) out[(col + j) * n + row + t] = tile[t][j];
}"""
CELLS = {name: example.cell("") for name, example in LAUNCHES.items()} | {"C++ transpose": CPP}
_BYTES_SO_FAR = """() => {
    window.pgBytes ??= 0;
    if (!window.pgCounting) {
        jupyterapp.shell.currentWidget.sessionContext.session.kernel.iopubMessage.connect(
            (_, message) => { window.pgBytes += JSON.stringify(message.content).length; },
        );
    }
    window.pgCounting = true;
    return window.pgBytes;
}"""
_NEW_PICTURE = """(old) => {
    const shown = [...document.querySelectorAll('.pg-inspector[aria-busy="false"]')].at(-1);
    return shown && shown !== old;
}"""


def shift_enter(notebook, index):
    """The seconds until the picture is drawn, and the bytes of all that the cell sends."""
    page = notebook.page
    page.evaluate("(index) => { jupyterapp.shell.currentWidget.content.activeCellIndex = index; }", index)
    page.evaluate("jupyterapp.shell.currentWidget.content.activate()")
    old = page.evaluate_handle("[...document.querySelectorAll('.pg-inspector')].at(-1)")
    sent, start = page.evaluate(_BYTES_SO_FAR), time.perf_counter()
    page.keyboard.press("Shift+Enter")
    page.wait_for_function(_NEW_PICTURE, arg=old)
    seconds = time.perf_counter() - start
    notebook.wait_until_idle()
    return seconds, page.evaluate(_BYTES_SO_FAR) - sent


def main():
    print(f"| Launch | First in its kernel | Median of {RUNS} more | Sent |\n|---|---|---|---|")
    for name, cell in CELLS.items():
        with opened_alone(notebook_of([f"%load_ext playground\n{SETUP}{ARRAYS}", cell, ""])) as notebook:
            notebook.command("notebook:run-cell")
            (first, sent), *others = (shift_enter(notebook, 1) for _ in range(1 + RUNS))
            median = statistics.median(seconds for seconds, _ in others)
            print(f"| {name} | {first:.1f} s | {median:.1f} s | {sent / 1e6:.2f} MB |", flush=True)


if __name__ == "__main__":
    main()
