import re
from html import unescape

import numpy as np
import pytest
from widgets.kernels import add, scatter

import playground as pg
from needs import needs_nvrtc
from playground.cuda import toolchain
from playground.runtime.results import Launch, Timing
from playground.widgets import mimebundle
from playground.widgets.timing import timing_figure

Z, X = np.zeros(1024, "f4"), np.ones(1024, "f4")


def html_of(result):
    return mimebundle(result)[0]["text/html"]


def text_of(html):
    return unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", html))


def unfolded(html):
    return text_of("".join(re.findall(r"(?s)<details open>.*?</details>", html)))


def portable_part(html):
    return re.sub(r"(?s)<!--machine-->.*?<!--/machine-->", "", html)


@pytest.fixture
def remove_nvrtc(monkeypatch):
    def missing():
        raise toolchain.Unavailable("NVRTC is not installed.", "Install the <ptx> extra.")

    return lambda: monkeypatch.setattr(toolchain, "nvrtc", missing)


def test_a_launch_says_where_it_ran(sim):
    launch = add(pg.partition(Z, 128), X, X)
    assert text_of(html_of(launch)) == f"add ran as 8 blocks of {launch.block[0]} threads on the simulator."


def test_a_launch_gives_the_reason_for_simulating_as_text():
    html = html_of(Launch("k", "sim", (3, 2, 1), (1, 1, 1), "simulator", "No <b>driver</b>. Get <one>."))
    line, folded = map(text_of, html.split("</summary>"))
    assert "2 blocks of 1 thread on the simulator. No <b>driver</b>." in line
    assert folded == "Get <one>."
    assert portable_part(html) == portable_part(html_of(Launch("k", "gpu", (3, 2, 1), (1, 1, 1), "H100")))


def test_a_verdict_lists_every_owner():
    verdict = add.check(pg.partition(Z, 128), X, X)
    text = text_of(html_of(verdict))
    assert "cannot race" in text
    assert all(f"{row.name}{row.role}{row.owner}{row.reason}" in text for row in verdict.arguments)


def test_a_verdict_with_an_opt_out_promises_nothing():
    verdict = scatter[1, 4].check(Z, np.arange(4, dtype="i4"))
    text = text_of(html_of(verdict))
    assert "cannot race" not in text
    assert f"{verdict.opt_outs[0].line}{verdict.opt_outs[0].text}" in text


@needs_nvrtc
def test_compiled_shows_every_instruction_and_folds_the_rest():
    compiled = add.compile(pg.partition(Z, 128), X, X, arch="sm_80")
    html = html_of(compiled)
    instructions = [line.split() for line in compiled.ptx.splitlines() if line.endswith(";")]
    assert [line.split() for line in unfolded(html).splitlines() if line.endswith(";")] == instructions
    assert ".loc" not in unfolded(html)
    assert f"sm_80: {compiled.registers} registers" in text_of(html)
    assert compiled.ir in text_of(html)
    assert "__global__" in text_of(html)
    assert "__global__" not in unfolded(html)


def test_without_nvrtc_the_cuda_is_shown_with_the_fix(remove_nvrtc):
    usual = html_of(add.compile(pg.partition(Z, 128), X, X))
    remove_nvrtc()
    html = html_of(add.compile(pg.partition(Z, 128), X, X))
    assert "PTX is unavailable. NVRTC is not installed." in text_of(html)
    assert "Install the <ptx> extra." in text_of(html)
    assert "__global__" in unfolded(html)
    assert portable_part(html) == portable_part(usual)


def test_the_timing_plot_holds_each_sample_and_the_median():
    timing = Timing("add", "gpu", "NVIDIA H100", (0.002, 0.001, 0.006), bytes_moved=4 * 10**9)
    figure = timing_figure(timing)
    (axes,) = figure.axes
    samples, median = axes.lines
    assert list(samples.get_ydata()) == pytest.approx([2, 1, 6])
    assert median.get_ydata()[0] == pytest.approx(2)
    assert (axes.get_ylabel(), axes.get_ylim()[0]) == ("GPU time (ms)", 0)
    headline, meaning = (text.get_text() for text in figure.texts)
    assert headline == "add takes 2.00 ms on the NVIDIA H100"
    assert "2,000 GB/s" in meaning


def test_a_tiny_kernel_is_given_no_bandwidth():
    description = mimebundle(Timing("add", "gpu", "H100", (5e-6,), 12288))[1]["image/png"]["alt"]
    assert "cost of a launch" in description
    assert "GB/s" not in description


def test_simulator_time_is_not_passed_off_as_gpu_time(sim):
    figure = timing_figure(add.time(pg.partition(Z, 128), X, X))
    headline, meaning = (text.get_text() for text in figure.texts)
    assert headline.startswith("Not GPU time")
    assert "GB/s" not in meaning
    assert figure.axes[0].get_ylabel().startswith("simulator time")


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="int is not a result"):
        mimebundle(3)
