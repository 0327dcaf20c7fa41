"""Help on the built-ins: `name?`, alone or on a line of a kernel's cell, and Shift-Tab."""

from __future__ import annotations

import builtins
import re
from html import escape
from typing import Any

from IPython.core.magic import no_var_expand
from IPython.core.page import page
from IPython.utils.tokenutil import token_at_cursor

from playground.frontend.core.functions import HoldsFunction

from .cell_kinds import magic_track, python_track
from .vocabulary import describe

_NAME = r"[A-Za-z_][\w.]*"
# A line that ends in `name?`, outside a comment or a string, or that is `?name`.
_QUESTION = re.compile(rf"""(?m)^(?:[^#"'\n]*?(?<![\w.])({_NAME})\?\??|\s*\?\??({_NAME}))\s*$""")


class _Help:
    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def _lookup(self, name: str, in_a_kernel: bool) -> str | None:
        """The notebook's names and Python's come first, except where a kernel would not see them."""
        if in_a_kernel:
            own = self._shell.user_ns.get(name)
            is_helper = isinstance(own, HoldsFunction) and own._function.returns_value
            return None if is_helper else describe(name, as_member=True)
        first = name.split(".")[0]
        return None if first in self._shell.user_ns or hasattr(builtins, first) else describe(name)

    def extend_magic(self, magic: str) -> None:
        """`name?` runs %pinfo, and `name??` runs %pinfo2."""
        usual = self._shell.find_line_magic(magic)

        @no_var_expand
        def with_builtins(line: str = "", namespaces: Any = None) -> None:
            if text := self._lookup(line.strip(), in_a_kernel=False):
                page(text)
            else:
                usual(line, namespaces)

        with_builtins.__doc__ = usual.__doc__
        self._shell.register_magic_function(with_builtins, "line", magic)

    def extend_tooltips(self, kernel: Any) -> None:
        """Only the kernel's own handler is told which cell the name is in."""
        usual = kernel.do_inspect

        def with_builtins(code: str, cursor_pos: int, *more: Any, **options: Any) -> Any:
            name = token_at_cursor(code, cursor_pos)
            if not (text := self._lookup(name, python_track(code[:cursor_pos]) is not None)):
                return usual(code, cursor_pos, *more, **options)
            data = {
                "text/plain": text,
                "text/html": f'<pre style="white-space:pre-wrap">{escape(text)}</pre>',
            }
            return {"status": "ok", "found": True, "data": data, "metadata": {}}

        kernel.do_inspect = with_builtins

    def answer_question(self, lines: list[str]) -> list[str]:
        """An input transformer. A question would be a syntax error, which disables the cell's kernels."""
        cell = "".join(lines)
        for question in _QUESTION.finditer(cell) if magic_track(cell) and python_track(cell) else ():
            if text := self._lookup(question[1] or question[2], in_a_kernel=True):
                text += "\n\nThe cell was not run. Remove the question mark to run it."
                return [f"__import__('IPython.core.page').core.page.page({text!r})\n"]
        return lines


def add_help(shell: Any) -> None:
    helper = _Help(shell)
    for magic in ("pinfo", "pinfo2"):
        helper.extend_magic(magic)
    if hasattr(kernel := getattr(shell, "kernel", None), "do_inspect"):
        helper.extend_tooltips(kernel)
    shell.input_transformers_cleanup.append(helper.answer_question)
