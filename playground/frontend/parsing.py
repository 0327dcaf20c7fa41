"""Text, as people paste it, to a syntax tree whose positions are those of the cell."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from playground.diagnostics import CompileError, Source, Span

MOST_CHARACTERS = 500_000

_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# Python's parser and NVRTC would stop at these even in a comment.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_TYPOGRAPHY = {
    "[\u2018\u2019\u201c\u201d]": "This is a curly quote, as word processors make them. Type a straight one.",
    "[\u2010-\u2014\u2212]": "This is a dash, as word processors make them. Type a hyphen.",
    "\ufffd": "This is a null byte, or a character that was damaged on its way here. Delete it.",
}
_OTHER_LANGUAGES = {
    r"\b__(global|device|shared)__\b": "This looks like CUDA C++. Start the cell with %%cpp.",
    r"(?m)^[^\S\n]*(pub\s+)?(unsafe\s+)?fn\s+\w+": "This looks like Rust beside Python. "
    "A cell holds one language: move the Rust to a cell of its own.",
}
_BLOCK_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_PYTHON = re.compile(r"(?m)^[^\S\n]*def\s+\w+\s*\(")
_RUST = re.compile(
    r"(?m)^[^#\n]*\bfn\s+\w+\s*[(<]|^[^\S\n]*(?:#!?\[[\w:]+(?:\]|\().*\bfn\s|#\[(?:kernel|cuda_module|cutile::)|macro_rules!"
    r"|(?:pub(?:\(\w+\))?\s+)?(?:use\s+\w+::|(?:mod|struct|enum)\s+\w+\s*\{|(?:const|static)\s+\w+\s*:))"
)


def is_rust(text: str) -> bool:
    return not is_python(text) and bool(_RUST.search("\n".join(split_lines(text))))


def is_python(text: str) -> bool:
    return bool(_PYTHON.search(_BLOCK_COMMENT.sub("", "\n".join(split_lines(text)))))


def split_lines(text: str) -> list[str]:
    # str.splitlines would also break at form feeds and the like, where Python's parser does not.
    return re.split(r"\r\n|\r|\n", _NOT_TEXT.sub("\ufffd", text.removeprefix("\ufeff")))


def visible(text: str) -> str:
    """Without the odd spaces and invisible marks that a paste from a web page brings along."""
    return _INVISIBLE.sub("", _ODD_SPACE.sub(" ", text))


def require_short(name: str, text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise CompileError(
            f"{name} has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}",
            hint="Split it into several cells, and pass tables of numbers as arrays.",
        )


def parse(name: str, text: str, first_line: int = 1, skipped_lines: int = 0) -> tuple[Source, list[ast.stmt]]:
    """Parses all but the first `skipped_lines` of `text`, which hold the magic."""
    require_short(name, text)
    failure, misindented = None, False
    for lines in readings(split_lines(text)):
        source = Source(name, tuple(lines), first_line)
        try:
            return source, _parse_lines([""] * skipped_lines + lines[skipped_lines:], first_line)
        except SyntaxError as error:
            # Expanding tabs is a guess, so it must not take the blame for bad indentation.
            if not (misindented and isinstance(error, IndentationError)):
                failure, misindented = _syntax_error(source, error), isinstance(error, IndentationError)
        except (RecursionError, MemoryError, ValueError) as error:
            raise CompileError(f"{name} cannot be parsed: {error}", hint="Split long expressions.") from None
    assert failure is not None
    raise failure


def readings(lines: list[str], tab_widths: Sequence[int] = (4, 8)) -> Iterator[list[str]]:
    """The text as it is, then mended. Mending comes second so that valid strings are never touched."""
    yield lines
    spaced = list(map(visible, lines))
    for width in tab_widths:
        if (mended := [line.expandtabs(width) for line in spaced]) != lines:
            yield mended


def _parse_lines(lines: list[str], first_line: int) -> list[ast.stmt]:
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    # Wrapping an indented body, unlike dedenting it, keeps its columns.
    indented = bool(code) and code[0][0] in " \t"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("\n".join(["if 1:"] * indented + lines) + "\n")
    except SyntaxError as error:
        error.lineno = (error.lineno or 1) + first_line - 1 - indented
        raise
    if shift := first_line - 1 - indented:
        ast.increment_lineno(tree, shift)
    if indented and isinstance(wrapper := tree.body[0], ast.If):
        return wrapper.body + tree.body[1:]
    return tree.body


def _syntax_error(source: Source, error: SyntaxError) -> CompileError:
    line = min(error.lineno or 1, source.first_line + len(source.lines) - 1)
    start = max((error.offset or 1) - 1, 0)
    span = Span(source, line, start, max((error.end_offset or 0) - 1, start + 1))
    whole = "\n".join(source.lines)
    hint = next((hint for pattern, hint in _OTHER_LANGUAGES.items() if re.search(pattern, whole)), "")
    hint = hint_for_stray_line(source.line(line)) or _hint_for_typography(error.msg) or hint
    return CompileError(error.msg, span, hint=hint)


def _hint_for_typography(text: str) -> str:
    return next((hint for pattern, hint in _TYPOGRAPHY.items() if re.search(pattern, text)), "")


def hint_for_stray_line(line: str) -> str:
    culprit = line.lstrip()
    if culprit.startswith("```"):
        return "This line is Markdown's fence around the code. Leave it out."
    if culprit.startswith("%%"):
        return "A cell has one cell magic. Move this one, and what follows it, to the next cell."
    if culprit.startswith(("%", "!")):
        return "This is a command for IPython, so it is host code. Move it to the next cell."
    return ""


def hint_for_paste(line: str) -> str:
    """What to say of a line that does not parse, if it bears the marks of having been pasted."""
    return hint_for_stray_line(line) or _hint_for_typography(line)


def span_of(source: Source, node: ast.AST, caller: Span | None = None) -> Span:
    """A node's place. One that covers several lines is cut at the end of its first."""
    number: int = getattr(node, "lineno", source.first_line)
    line, start = source.line(number), getattr(node, "col_offset", 0)
    one_line = getattr(node, "end_lineno", None) == number
    stop = _column(line, getattr(node, "end_col_offset", 0)) if one_line else len(line.rstrip())
    return Span(source, number, _column(line, start), stop, caller)


def _column(line: str, offset: int) -> int:
    """Python's offsets count UTF-8 bytes."""
    return offset if line.isascii() else len(line.encode(errors="replace")[:offset].decode(errors="ignore"))


def assigned_names(nodes: Sequence[ast.AST]) -> list[str]:
    """A generator's variables are its own."""
    found = [node for root in nodes for node in ast.walk(root)]
    own = {name for node in found if isinstance(node, ast.comprehension) for name in ast.walk(node.target)}
    stored = (node for node in found if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return list(dict.fromkeys(node.id for node in stored if node not in own))


def last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def unquoted(quoted: ast.expr, text: str) -> ast.expr:
    """The expression inside a string, each part of which takes the place of the whole."""
    try:
        expression = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return quoted
    for part in ast.walk(expression):
        ast.copy_location(part, quoted)
    return expression
