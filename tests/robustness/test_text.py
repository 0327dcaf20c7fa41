"""Names, strings and comments stay text in C++, PTX and HTML."""

from unittest import mock

import numpy as np
import pytest

from needs import needs_nvrtc
from playground.kernel.define import define_cell

MARKUP = "</pre><marquee onstart='x()'>"
# Ends a comment and a string, splices the next line, and is a trigraph, a format and a template.
WORDS = f"*/ {MARKUP} %n ${{x}} ??/ \\\\"
CELLS = {
    "python": f'''%%simt
def int(asm: Mut[f32, 1]):
    """{WORDS}"""
    print("{WORDS}")  # {WORDS}
    assert asm[0] == 0, "{WORDS}"  # \\
    asm[0] = 1234.5
''',
    "rust": f"""%%simt
/// {WORDS}
#[kernel]
fn int(asm: &mut [f32]) {{
    gpu_printf!("{WORDS.replace("{x}", "{{x}}")}"); // {WORDS}
    asm[0] = 1234.5; // \\
}}
""",
}


def html_of(result):
    bundle = result._repr_mimebundle_()
    return (bundle[0] if isinstance(bundle, tuple) else bundle).get("text/html", "")


@needs_nvrtc
@pytest.mark.parametrize("language", CELLS)
def test_text_is_never_taken_for_code(backend, capsys, language):
    (kernel,) = define_cell(CELLS[language], "simt", {}, f'"{MARKUP}\\').kernels
    kernel, z = kernel[1, 1], np.zeros(1, "f4")
    results = [kernel.compile(z), kernel.check(z), kernel.trace(z), kernel(z)]
    assert (z[0], capsys.readouterr().out) == (1234.5, WORDS[:-1] + "\n")
    assert "1150963712" in results[0].ptx or "0f449A5000" in results[0].ptx
    with mock.patch("socket.socket", side_effect=AssertionError("a picture needs no server")):
        pages = "".join(map(html_of, results))
    assert ("<marquee" in pages, "&lt;" in pages) == (False, True)
