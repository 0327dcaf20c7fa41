"""A compiled kernel as plain HTML: its PTX in view, its CUDA C++ and IR folded."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from html import escape
from importlib.resources import files

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from playground.diagnostics import Source, count_of
from playground.runtime.compiled import Compiled
from playground.runtime.occupancy import occupancy
from playground.widgets.markup import code, display_block, machine_dependent
from playground.widgets.wording import byte_size

BOX = (
    "max-height:200px;overflow:auto;margin:4px 0 6px;padding:6px 10px;white-space:pre;"
    "font-size:12px;line-height:1.35;border:1px solid rgba(128,128,128,0.35);border-radius:4px"
)
_NUMBER = "opacity:0.45;user-select:none;-webkit-user-select:none"
_MARKED = "background:rgba(230,150,0,0.2)"


def stylesheet() -> str:
    rules = files(__package__).joinpath("static/listings.css").read_text(encoding="utf-8")
    return f"<style>{rules}</style>"


def compiled_html(compiled: Compiled) -> str:
    if compiled.compiler == "tileir":
        return _tileir_html(compiled)
    if compiled.unavailable is None:
        summary = f"compiled for <b>{escape(compiled.arch)}</b>: {escape(resources(compiled))}."
        ptx = _listing("PTX", highlighted(_without_noise(compiled.ptx), "ptx"))
        before_cuda = f"<details open>{ptx}</details><details>"
    else:
        summary = f"was translated to CUDA C++. <b>PTX is unavailable.</b> {escape(compiled.unavailable)}"
        before_cuda = "<details open>"
    parts = [
        stylesheet(),
        f"<div>{code(compiled.kernel)} {machine_dependent(summary)}</div>",
        machine_dependent("".join(f"<div>{escape(note)}</div>" for note in compiled.notes) + before_cuda),
        f"{_listing('CUDA C++', highlighted(compiled.cuda_kernel, 'cuda'))}</details>",
        f"<details>{_listing('IR', escape(compiled.ir))}</details>",
    ]
    return display_block("compiled", "\n".join(parts), "font-size:13px")


def _tileir_html(compiled: Compiled) -> str:
    source = highlighted(compiled._build.cuda.text, "python")
    summary = f"compiled by Tile IR for <b>{escape(compiled.arch)}</b>: {escape(resources(compiled))}."
    parts = [
        stylesheet(),
        f"<div>{code(compiled.kernel)} {machine_dependent(summary)}</div>",
        *(f"<div>{escape(note)}</div>" for note in compiled.notes),
        f"<details open>{_listing('cuTile Python', source)}</details>",
    ]
    return display_block("compiled", "\n".join(parts), "font-size:13px")


def resources(compiled: Compiled, dynamic_bytes: int = 0) -> str:
    """In words. `dynamic_bytes` is the shared memory that a launch adds."""
    build, shared_bytes = compiled._build, compiled.shared_bytes + dynamic_bytes
    facts = [
        f"{count_of(compiled.registers, 'register')} a thread",
        f"{byte_size(compiled.spill_bytes)} spilled" if compiled.spill_bytes else "no spills",
        f"{byte_size(shared_bytes)} of shared memory a block" if shared_bytes else "no shared memory",
    ]
    if (
        build.block
        and compiled.compiler != "tileir"
        and (found := occupancy(build.target, math.prod(build.block), compiled.registers, shared_bytes))
    ):
        facts.append(str(found))
    return ", ".join(facts)


def _without_noise(ptx: str) -> str:
    """Drops comments, blank lines and debugging information, which would fill the box."""
    program = re.split(r"\.section\s+\.debug", ptx)[0]
    return "\n".join(
        line for line in program.splitlines() if not re.match(r"\s*($|//|\.loc\s|\.file\s)", line)
    )


def _listing(title: str, html: str) -> str:
    return f'<summary style="cursor:pointer">{title}</summary><pre tabindex="0" style="{BOX}">{html}</pre>'


def numbered(source: Source, numbers: Sequence[int], marked: Collection[int] = ()) -> list[str]:
    """Some lines in colour, with the numbers that errors and the inspector use."""
    # Pygments drops blank lines at the ends, and closes its tags on each line.
    text = "\n".join(source.line(number) or " " for number in numbers)
    rows = highlighted(text, "rust" if source.is_rust else "python").split("\n")
    width = len(str(max(numbers, default=0)))
    rows = [
        f'<span style="{_NUMBER}">{number:>{width}}  </span>{row}'
        for number, row in zip(numbers, rows, strict=False)
    ]
    return [
        f'<span style="{_MARKED}">{row}</span>' if n in marked else row
        for n, row in zip(numbers, rows, strict=True)
    ]


def highlighted(source: str, language: str) -> str:
    lexer = get_lexer_by_name(language, tabsize=4)
    lexer.add_filter("tokenmerge")
    html: str = highlight(source, lexer, HtmlFormatter(nowrap=True))
    return html
