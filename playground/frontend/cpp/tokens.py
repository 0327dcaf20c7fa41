"""C++ as tokens. A declaration may be made of macros, which no grammar would expand."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z))
      | ^[^\S\n]*\#(?:\\\n|/\*.*?(?:\*/|\Z)|[^\n])*
      | R"(?P<fence>\w*)\(.*?(?:\)(?P=fence)"|\Z) | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'?
      | \d[\w.']* | \w+ | :: | -> | \.\.\. | [=!<>]= | \S""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_MOST_EXPANDED = 4096


class Token(NamedTuple):
    text: str
    start: int
    end: int

    @property
    def is_directive(self) -> bool:
        return self.text.lstrip().startswith("#")


def tokenise(text: str) -> list[Token]:
    return [Token(found[0], *found.span()) for found in _TOKEN.finditer(text) if not found["comment"]]


def words(tokens: Iterable[Token]) -> list[str]:
    return [token.text for token in tokens]


def closing(tokens: Sequence[Token], opening: int) -> int:
    """Where the bracket at `opening` is closed; the end, if nowhere."""
    opener, depth = tokens[opening].text, 0
    for position in range(opening, len(tokens)):
        depth += (tokens[position].text == opener) - (tokens[position].text == _CLOSERS[opener])
        if not depth:
            return position
    return len(tokens)


def outermost(tokens: Sequence[Token], brackets: str = "([{") -> Iterator[int]:
    """The positions outside those brackets, and of the ones that open."""
    position = 0
    while position < len(tokens):
        yield position
        position = (closing(tokens, position) if tokens[position].text in [*brackets] else position) + 1


def split(tokens: Sequence[Token], separator: str) -> list[Sequence[Token]]:
    cuts = [at for at in outermost(tokens, "([{<") if tokens[at].text == separator]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]


def expanded(tokens: Iterable[Token], meanings: Mapping[str, Sequence[str]]) -> list[Token]:
    """Each name is replaced by its meaning, whose tokens take the name's place in the source."""
    done: list[Token] = []
    pending = [(token, frozenset[str]()) for token in tokens][::-1]
    for _ in range(_MOST_EXPANDED):
        if not pending:
            break
        token, used = pending.pop()
        if token.text in meanings and token.text not in used:
            inner = used | {token.text}
            pending += [(token._replace(text=word), inner) for word in reversed(meanings[token.text])]
        else:
            done.append(token)
    return done + [token for token, _ in reversed(pending)]
