"""The cell beside what it compiles to, with each line of one tied to the lines of the other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pygments.lexers import get_lexer_by_name
from pygments.token import STANDARD_TYPES

from playground.cuda import sass, toolchain
from playground.diagnostics import CompileError, Source, Span
from playground.ir.printer import print_program
from playground.ir.targets import parse_target
from playground.runtime.builds import Build
from playground.runtime.compiled import Compiled
from playground.widgets.inspector.drawing import colour_of
from playground.widgets.inspector.frame import Choice, CodeLine, Listing, ViewFrame, options
from playground.widgets.inspector.subject import Subject
from playground.widgets.listings import ptx_lines, resources

_LEXERS = {"IR": "python", "CUDA C++": "cuda", "PTX": "ptx", "SASS": "text"}
_MOST_LINES = 4000
# A line of the listing, and the source and the line that it came from.
_Line = tuple[str, tuple[Source, int] | None]


def code_frame(subject: Subject, choice: Choice) -> ViewFrame:
    recording = subject.recording
    target = recording.build.target if choice.arch is None else parse_target(choice.arch)
    build = recording.launched if target == recording.build.target else recording.build_for(target)
    compiled = Compiled(build)
    languages = list(_LEXERS)[: 2 if compiled.unavailable else None]
    language = choice.language if choice.language in languages else languages[:3][-1]
    controls = [options("Show", "language", languages, language), subject.chip_control(choice.arch)]
    frame = ViewFrame("", controls=[*controls], notes=list(compiled.notes))
    if compiled.unavailable:
        frame.caption = f"PTX is unavailable. {compiled.unavailable}"
    else:
        frame.caption = (
            f"Compiled for {compiled.arch}: {resources(compiled, recording.geometry.shared_bytes)}."
        )
    try:
        lines = list({"IR": _ir, "CUDA C++": _cuda, "PTX": _ptx, "SASS": _sass}[language](build))
    except CompileError as error:
        frame.notes.insert(0, f"{error.message.capitalize()} {error.hint}")
        return frame
    if len(lines) > _MOST_LINES:
        frame.notes.append(
            f"These are the first {_MOST_LINES:,} of {len(lines):,} lines. compile() gives them all."
        )
    frame.listing = _listing(subject, language, lines[:_MOST_LINES], choice.line or "")
    frame.hint = (
        "Point at a line on either side to highlight the matching lines. Click it to scroll them into view."
    )
    return frame


def _listing(subject: Subject, language: str, lines: list[_Line], chosen: str) -> Listing:
    def key(source: Source, line: int) -> str:
        return subject.line_key(Span(source, line, 0, 0))

    origins = sorted(
        {origin for _, origin in lines if origin}, key=lambda at: (subject.sources.index(at[0]), at[1])
    )
    colours = {key(*origin): colour_of(number) for number, origin in enumerate(origins)}
    cell: list[CodeLine] = []
    for source in subject.sources:
        language_of_cell, comment = source.language.name, source.language.comment
        if source is not subject.sources[0]:
            cell += [CodeLine("", "", []), CodeLine("", "", [("c", f"{comment} {source.name}")])]
        texts = "\n".join(source.lines).rstrip().split("\n")
        for number, tokens in enumerate(_tokens(texts, language_of_cell), source.first_line):
            cell.append(CodeLine(own := key(source, number), str(number), tokens, colours.get(own, "")))
    keys = [key(*origin) if origin else "" for _, origin in lines]
    listed = [
        CodeLine(own, own.rpartition(":")[2], tokens, colours.get(own, ""))
        for own, tokens in zip(keys, _tokens([text for text, _ in lines], _LEXERS[language]), strict=True)
    ]
    body = (own for own in keys if own not in ("", subject.line_key(subject.recording.build.source.span)))
    return Listing(language, cell, listed, chosen, chosen or next(body, ""))


def _tokens(lines: Sequence[str], language: str) -> list[list[tuple[str, str]]]:
    lexer = get_lexer_by_name(language, stripnl=False)
    rows: list[list[tuple[str, str]]] = [[]]
    for kind, text in lexer.get_tokens(
        "\n".join(line.replace("\r", "").expandtabs(4) for line in lines) + "\n"
    ):
        # Only the first letter of the class is styled, and only for keywords, numbers, strings and comments.
        style = STANDARD_TYPES.get(kind, "")[:1]
        style = style if style in ("k", "m", "s", "c") else ""
        for at, part in enumerate(text.split("\n")):
            if at:
                rows.append([])
            if rows[-1] and rows[-1][-1][0] == style:
                part = rows[-1].pop()[1] + part
            rows[-1].append((style, part))
    return rows[: len(lines)]


def _origin(span: Span | None) -> tuple[Source, int] | None:
    return None if span is None else (span.source, span.line)


def _ir(build: Build) -> Iterator[_Line]:
    for program in dict.fromkeys((build.source, build.lowered)):
        ops = iter(program.all_ops)
        for text in print_program(program).split("\n"):
            statement = re.fullmatch(r"(.*?) *# line \d+", text)
            span = next(ops).span if statement else None
            yield statement[1] if statement else text, _origin(span)


def _cuda(build: Build) -> Iterator[_Line]:
    for text, span in zip(build.cuda.kernel.split("\n"), build.cuda.spans, strict=False):
        yield text, _origin(span)


def _files(build: Build) -> dict[str, Source]:
    """The names that the C++ gives the cells, in its #line directives."""
    sources = dict.fromkeys(span.source for span in build.cuda.spans if span)
    return {f"cell_{number}" if number > 1 else "cell": source for number, source in enumerate(sources, 1)}


def _ptx(build: Build) -> Iterator[_Line]:
    """An instruction of an inlined function belongs to the line of the cell that was named last."""
    ptx, names, origin = build.binary.ptx, _files(build), None
    files = {number: names.get(name) for number, name in re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', ptx)}
    for text in ptx_lines(ptx[max(ptx.find(".visible .entry"), 0) :]):
        if re.match(r"\s*\.loc\s", text):
            for file, line in re.findall(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)", text)[::-1]:
                origin = (source, int(line)) if (source := files.get(file)) and int(line) else origin
        else:
            is_instruction = text[:1].isspace() and not text.lstrip().startswith(".")
            yield re.sub(r"\s+", " ", text), origin if is_instruction else None


def _sass(build: Build) -> Iterator[_Line]:
    try:
        code = sass.disassemble(build.binary.cubin, with_callers=True)
    except toolchain.Unavailable as error:
        raise CompileError(f"there is no SASS: {error.problem}", hint=error.fix) from None
    names, origin = _files(build), None
    for text in code.splitlines():
        if place := re.match(r'\s*//## File "(cell\w*)", line (\d+)', text):
            origin = (names[place[1]], int(place[2])) if place[1] in names else origin
        elif instruction := re.match(r"\s*/\*\w+\*/\s+(.*)", text):
            if not instruction[1].startswith("NOP"):
                yield f" {instruction[1]}", origin
        elif re.fullmatch(r"\.L\w+:", text):
            yield text, None
