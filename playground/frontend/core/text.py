"""A cell's text, as people paste it: its language, its lines, and the odd characters that come with it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from playground.diagnostics import CompileError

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
_BLOCK_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_PYTHON = re.compile(r"(?m)^[^\S\n]*def\s+\w+\s*\(")
# A line that starts with # is a comment in Python, unless it reads as a directive.
_COMMENT = re.compile(r'(?m)//.*|/\*(?s:.*?)(?:\*/|\Z)|^[^\S\n]*#(?!\s*(?:include\s*[<"]|define\b)).*')
_CPP = re.compile(
    r"""(?m)\b__(?:global|device|constant|shared)__\b|^[^\S\n]*(?:#\s*include\s*[<"]|void\s+\w+\s*\(|template\s*<)"""
)
_RUST = re.compile(
    r"(?m)^[^#\n]*\bfn\s+\w+\s*[(<]|^[^\S\n]*(?:#!?\[[\w:]+(?:\]|\().*\bfn\s|#\[(?:kernel|cuda_module|cutile::)|macro_rules!"
    r"|(?:pub(?:\(\w+\))?\s+)?(?:use\s+\w+::|(?:mod|struct|enum)\s+\w+\s*\{|(?:const|static)\s+\w+\s*:))"
)


def is_rust(text: str) -> bool:
    return not is_python(text) and bool(_RUST.search("\n".join(split_lines(text)))) and not is_cpp(text)


def is_cpp(text: str) -> bool:
    code = _COMMENT.sub("", visible("\n".join(split_lines(text))))
    return bool(_CPP.search(code)) and not is_python(text)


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


def readings(lines: list[str], tab_widths: Sequence[int] = (4, 8)) -> Iterator[list[str]]:
    """The text as it is, then with its whitespace fixed. In that order, valid strings are never changed."""
    yield lines
    spaced = list(map(visible, lines))
    for width in tab_widths:
        if (fixed := [line.expandtabs(width) for line in spaced]) != lines:
            yield fixed


def hint_for_typography(text: str) -> str:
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
    return hint_for_stray_line(line) or hint_for_typography(line)
