"""A compiled kernel as plain HTML: its PTX in view, its CUDA C++ and IR folded."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Sequence
from html import escape
from importlib.resources import files

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from playground.analysis.occupancy import occupancy
from playground.diagnostics import Source, count_of
from playground.runtime.compiled import Compiled
from playground.widgets.markup import code, display_block, folded, machine_dependent, summary
from playground.widgets.wording import byte_size

_BOX = (
    "max-height:310px;overflow:auto;margin:4px 0 6px;padding:6px 10px;white-space:pre;"
    "font-size:12px;line-height:1.35;border:1px solid rgba(128,128,128,0.35);border-radius:4px"
)
_NUMBER = "opacity:0.45;user-select:none;-webkit-user-select:none"
_MARKED = "background:rgba(230,150,0,0.2)"
_LINES_IN_VIEW = 18
_PTX_SET_UP = re.compile(r"(?!\s)|\s+(\.|ld\.param)")
# The listing opens at the first of these instructions that the kernel has.
_PTX_KEY_INSTRUCTIONS = ("mma_async", "mma.sync", ".global")
# Memory, floats, tensor cores and barriers. Most of the rest works out indices and addresses.
_PTX_WORK = re.compile(
    r"\s+(@\S+\s+)?(?!mov|selp|\.|(ld|st)\.param)"
    r"((ld|st|atom|red)\.|cp\.|ldmatrix|stmatrix|w?g?mma|bar|mbarrier|shfl|\S+\.b?f(16|32|64)\b)"
)


def listings_block(parts: Iterable[str], kind: str = "") -> str:
    """A display that holds highlighted code, with the colours that it needs."""
    rules = files(__package__).joinpath("static/listings.css").read_text(encoding="utf-8")
    html = "\n".join([f"<style>{rules}</style>", *parts])
    return display_block(f"compiled pg-{kind}" if kind else "compiled", html, "font-size:13px")


def compiled_html(compiled: Compiled) -> str:
    if compiled.compiler == "tileir":
        return _tileir_html(compiled)
    if compiled.unavailable is None:
        outcome = f"compiled for <b>{escape(compiled.arch)}</b>: {escape(resources(compiled))}."
        before_cuda = f"<details open>{_ptx_listing(compiled.ptx)}</details><details>"
    else:
        outcome = f"was translated to CUDA C++. <b>PTX is unavailable.</b> {escape(compiled.unavailable)}"
        before_cuda = "<details open>"
    parts = [
        f"<div>{code(compiled.kernel)} {machine_dependent(outcome)}</div>",
        machine_dependent("".join(f"<div>{escape(note)}</div>" for note in compiled.notes) + before_cuda),
        summary("CUDA C++") + box(highlighted(compiled.cuda_kernel, "cuda")) + "</details>",
        folded("IR", box(escape(compiled.ir))),
    ]
    return listings_block(parts)


def _tileir_html(compiled: Compiled) -> str:
    source = highlighted(compiled._build.cuda.text, "python")
    outcome = f"compiled by Tile IR for <b>{escape(compiled.arch)}</b>: {escape(resources(compiled))}."
    parts = [
        f"<div>{code(compiled.kernel)} {machine_dependent(outcome)}</div>",
        *(f"<div>{escape(note)}</div>" for note in compiled.notes),
        folded("cuTile Python", box(source), is_open=True),
    ]
    return listings_block(parts)


def resources(compiled: Compiled, dynamic_bytes: int = 0) -> str:
    """The kernel's resources, in words. `dynamic_bytes` is the shared memory that a launch adds."""
    build, shared_bytes = compiled._build, compiled.shared_bytes + dynamic_bytes
    facts = [
        f"{count_of(compiled.registers, 'register')} a thread",
        f"{byte_size(compiled.spill_bytes)} spilled" if compiled.spill_bytes else "no spills",
        f"{byte_size(shared_bytes)} of shared memory a block" if shared_bytes else "no shared memory",
    ]
    if split := build.lowered.warp_split:
        facts.append(f"{count_of(split.producer_threads, 'more thread')} a block to start its copies")
    if build.block and compiled.compiler != "tileir":
        threads = math.prod(build.lowered.launched_block(build.block))
        if found := occupancy(build.target, threads, compiled.registers, shared_bytes):
            facts.append(str(found))
    return ", ".join(facts)


def ptx_lines(ptx: str) -> list[str]:
    """Without comments, blank lines and debugging sections. The `.loc` lines are kept."""
    program = re.split(r"\.section\s+\.debug", ptx)[0]
    return [line for line in program.splitlines() if not re.match(r"\s*($|//|\.file\s)", line)]


def _ptx_listing(ptx: str) -> str:
    """The instructions that do the work are marked, and what would keep them out of view is folded."""
    lines = [line for line in ptx_lines(ptx) if not re.match(r"\s*\.loc\s", line)]
    start = _opening_line(lines)
    rows = highlighted("\n".join(lines), "ptx").rstrip("\n").split("\n")
    rows = [
        f'<span style="{_MARKED}">{row}</span>' if _PTX_WORK.match(line) else row
        for line, row in zip(lines, rows, strict=True)
    ]
    set_up = folded(f"The first {start:,} lines", box("\n".join(rows[:start])))
    title = "PTX, with its loads, stores and arithmetic marked"
    return f'{summary(title)}<div style="margin-left:16px">{set_up}</div>{box(chr(10).join(rows[start:]))}'


def _opening_line(lines: list[str]) -> int:
    """The first instruction if all the work then fits in view, or else just above the key instruction."""
    entry = next((at for at, line in enumerate(lines) if ".entry" in line), 0)
    first = next((at for at in range(entry, len(lines)) if not _PTX_SET_UP.match(lines[at])), entry)
    work = [at for at in range(first, len(lines)) if _PTX_WORK.match(lines[at])] or [first]
    key_lines = (at for key in _PTX_KEY_INSTRUCTIONS for at in work if key in lines[at])
    return max(first, min(next(key_lines, work[0]) - 2, work[-1] + 1 - _LINES_IN_VIEW))


def box(html: str, style: str = "") -> str:
    """For code that may have to be scrolled."""
    return f'<pre tabindex="0" style="{_BOX};{style}">{html}</pre>'


def numbered(source: Source, numbers: Sequence[int], marked: Collection[int] = ()) -> list[str]:
    """Some lines in colour, with the numbers that errors and the inspector use."""
    # Pygments drops blank lines at the ends, and closes its tags on each line.
    text = "\n".join(source.line(number) or " " for number in numbers)
    rows = highlighted(text, source.language.name).split("\n")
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
