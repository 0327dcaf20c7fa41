import re
from html import unescape

import numpy as np
import pytest
from widgets.examples import MATMUL
from widgets.kernels import add, scatter

import playground as pg
from needs import needs_nvrtc
from playground.cuda import toolchain
from playground.runtime.display import mimebundle
from playground.runtime.results import Launch

Z, X = np.zeros(1024, "f4"), np.ones(1024, "f4")


def html_of(result):
    return mimebundle(result)[0]["text/html"]


def text_of(html):
    return unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", html))


def unfolded(html):
    return text_of(re.sub(r"(?s)<details>.*?</details>", "", html))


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
def test_compiled_has_every_instruction_and_opens_on_those_that_do_the_work():
    compiled = add.compile(pg.partition(Z, 128), X, X, arch="sm_80")
    html = html_of(compiled)
    instructions = [line.split() for line in compiled.ptx.splitlines() if line.endswith(";")]
    boxes = "\n".join(map(text_of, re.findall(r"(?s)<pre.*?</pre>", html)[:2]))
    assert [line.split() for line in boxes.splitlines() if line.endswith(";")] == instructions
    assert ".loc" not in boxes
    assert ".param" not in unfolded(html)
    assert "ld.global" in "".join(unfolded(html).splitlines()[:18])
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


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="int is not a result"):
        mimebundle(3)


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_matmuls_ptx_opens_on_the_tensor_cores(arch):
    compiled = eval(f"matmul.compile({MATMUL.arguments}, arch=arch)", MATMUL.names(), {"arch": arch})
    assert "mma" in "".join(unfolded(html_of(compiled)).splitlines()[:6])
