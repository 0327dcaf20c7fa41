"""Pieces of HTML that the plain displays share.

Styles are inline and take their colours from the surrounding text, so they suit any theme and
survive in an untrusted notebook, where Jupyter drops `<style>`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape

QUIET = "font-size:13px;opacity:0.8"
SUMMARY = '<summary style="cursor:pointer;display:list-item">'
_CELL = "text-align:left;padding:3px 12px 3px 6px"


def code(text: str) -> str:
    return f'<code style="background:none;padding:0">{escape(text)}</code>'


def prose(text: str) -> str:
    """Plain text, with code between backticks."""
    pieces = re.split(r"`([^`]+)`", text)
    return "".join(code(piece) if at % 2 else escape(piece) for at, piece in enumerate(pieces))


def summary(html: str) -> str:
    return f"{SUMMARY}{html}</summary>"


def folded(title: str, html: str, is_open: bool = False) -> str:
    return f"<details{' open' if is_open else ''}>{summary(title)}{html}</details>"


def machine_dependent(html: str) -> str:
    """Marks what differs between machines, so that notebook tests can compare all the rest."""
    return f"<!--machine-->{html}<!--/machine-->"


def display_block(kind: str, html: str, style: str = "") -> str:
    # The two `ignore` classes keep MathJax from typesetting the dollar signs of PTX labels.
    return f'<div class="pg-{kind} tex2jax_ignore mathjax_ignore" style="{style}">{html}</div>'


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A left-aligned table of cells that are HTML already."""
    head = "".join(f'<th style="{_CELL}">{heading}</th>' for heading in headings)
    body = "\n".join(
        "<tr>" + "".join(f'<td style="{_CELL}">{cell}</td>' for cell in row) + "</tr>" for row in rows
    )
    return (
        '<table style="margin:6px 0;table-layout:auto">'
        f"<thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>"
    )
