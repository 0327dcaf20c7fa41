"""Expands `macro_rules!`, from tokens to text that is then parsed like any other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from .grammar import CLOSERS

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|b?"(?:\\.|[^"\\])*"|b?'(?:\\.[^']*|[^'\\])'|'\w+|\d\w*(?:\.\d\w*)?(?:(?<=e)[-+]\w+)?"""
    r"|\$?\w+|\.\.=?|<<=?|>>=?|[-=]>|::|&&|\|\||[-+*/%^&|=!<>]=|\S",
    re.DOTALL,
)
_SINGLE = ("ident", "tt", "block", "lifetime")
_ENDINGS = (",", ";", "=>")


@dataclass(frozen=True)
class Group:
    opener: str
    tokens: tuple[Token, ...]

    def __str__(self) -> str:
        return f"{self.opener} {_text(self.tokens)} {CLOSERS[self.opener]}"


@dataclass(frozen=True)
class Repetition:
    """`$( ... ),*`"""

    tokens: tuple[Token, ...]
    separator: str


Token = str | Group | Repetition
# Each fragment's text; inside a repetition, a list of what each round bound.
Fragments = dict[str, Any]


def _text(tokens: Sequence[Token]) -> str:
    return " ".join(map(str, tokens))


def _nested(words: Iterator[str]) -> tuple[Token, ...]:
    tokens: list[Token] = []
    for word in words:
        if word in CLOSERS.values():
            break
        match tokens[-3:], word:
            case [*_, "$", Group("(", inner)], "*" | "+" | "?":
                tokens[-2:] = [Repetition(inner, "")]
            case ["$", Group("(", inner), str(separator)], "*" | "+":
                tokens[-3:] = [Repetition(inner, separator)]
            case _:
                tokens.append(Group(word, _nested(words)) if word in CLOSERS else word)
    return tuple(tokens)


def _tokens(text: str) -> tuple[Token, ...]:
    """What lies between the outer brackets."""
    return _nested(word for word in _TOKEN.findall(text[1:-1]) if not word.startswith(("//", "/*")))


def _fragment_end(kind: Token, tokens: Sequence[Token], start: int) -> int:
    if kind in _SINGLE or kind == "literal":
        return min(start + 1 + (kind == "literal" and tokens[start : start + 1] == ("-",)), len(tokens))
    depth = 0
    for at in range(start, len(tokens)):
        if depth <= 0 and tokens[at] in _ENDINGS:
            return at
        # In an expression, only a turbofish opens an angle bracket.
        if tokens[at] == "<" and (kind != "expr" or depth or tokens[at - 1] == "::"):
            depth += 1
        elif depth and tokens[at] in (">", ">>"):
            depth -= len(str(tokens[at]))
    return len(tokens)


def _match(pattern: Sequence[Token], tokens: Sequence[Token], at: int, found: Fragments) -> int | None:
    """Returns where the pattern's match ends."""
    parts = iter(pattern)
    for part in parts:
        token, end = tokens[at] if at < len(tokens) else None, None
        if isinstance(part, Repetition):
            end = _match_rounds(part, tokens, at, found)
        elif isinstance(part, Group):
            if isinstance(token, Group) and token.opener == part.opener:
                end = at + 1 if _match(part.tokens, token.tokens, 0, found) == len(token.tokens) else None
        elif part.startswith("$") and next(parts, "") == ":":
            kind = next(parts, "")
            stop = _fragment_end(kind, tokens, at)
            if stop > at and (kind != "ident" or str(token).isidentifier()):
                text, end = _text(tokens[at:stop]), stop
                found[part] = f"({text})" if kind == "expr" else text
        elif part == token:
            end = at + 1
        if end is None:
            return None
        at = end
    return at


def _match_rounds(repetition: Repetition, tokens: Sequence[Token], at: int, found: Fragments) -> int:
    found.update({name: [] for name in _variables(repetition.tokens)})
    for number in count():
        is_separated = bool(number and repetition.separator)
        if is_separated and tokens[at : at + 1] != (repetition.separator,):
            break
        own: Fragments = {}
        if (end := _match(repetition.tokens, tokens, at + is_separated, own)) in (None, at):
            break
        at = end or at
        for name, fragment in own.items():
            found[name].append(fragment)
    return at


def _variables(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        if not isinstance(token, str):
            yield from _variables(token.tokens)
        elif token.startswith("$"):
            yield token


def _own_names(tokens: Sequence[Token]) -> Iterator[str]:
    """The variables that a macro declares for itself, which must not capture those of its arguments."""
    is_pattern = False
    for token in tokens:
        if isinstance(token, str):
            is_pattern = token in ("let", "for") or (is_pattern and token not in ("=", ":", "in", ";", "<"))
            is_name = token.isidentifier() and token.islower() and token not in ("let", "for", "mut", "ref")
            if is_pattern and is_name:
                yield token
        else:
            yield from _own_names(("let", *token.tokens) if is_pattern else token.tokens)


def _filled(tokens: Sequence[Token], found: Fragments) -> str:
    words = []
    for at, token in enumerate(tokens):
        if isinstance(token, Repetition):
            lists = {
                name: found[name] for name in _variables(token.tokens) if isinstance(found.get(name), list)
            }
            rounds = (dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=False))
            words.append(f" {token.separator} ".join(_filled(token.tokens, found | each) for each in rounds))
        elif isinstance(token, Group):
            words.append(f"{token.opener} {_filled(token.tokens, found)} {CLOSERS[token.opener]}")
        else:
            is_member = at and tokens[at - 1] in (".", "::") and not token.startswith("$")
            words.append(token if is_member else str(found.get(token, token)))
    return " ".join(words)


def expand(rules: Sequence[tuple[str, str]], arguments: str, number: int) -> str | None:
    """Each rule is a pattern and a template. All texts have their brackets. None if no rule matches."""
    tokens = _tokens(arguments)
    for pattern, template in rules:
        found: Fragments = {"$crate": "crate"}
        if _match(_tokens(pattern), tokens, 0, found) == len(tokens):
            body = _tokens(template)
            return _filled(body, found | {name: f"{name}_in_macro{number}" for name in _own_names(body)})
    return None
