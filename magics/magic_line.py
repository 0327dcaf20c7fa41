"""Reads what follows a magic: flags, and perhaps a launch."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from playground.diagnostics import CompileError, KernelError, LaunchError, Source, Span
from playground.frontend.core.text import split_lines, visible
from playground.kernel import Kernel
from playground.kernel.inspection import launch_and_inspect

from .raw_cells import RawCell

_FLAG = re.compile(r"(?<!\S)[-\u2013\u2014]+[A-Za-z][\w-]*(?!\S)")


@dataclass(frozen=True)
class MagicLine:
    unsafe: bool
    launch: ast.Call | None
    span: Span

    @property
    def names(self) -> set[str]:
        """The names that its launch uses."""
        nodes = ast.walk(self.launch) if self.launch else ()
        return {node.id for node in nodes if isinstance(node, ast.Name)}

    def run(self, namespace: dict[str, Any]) -> Iterable[object]:
        """Makes the call, and returns what to show. Each expression in it is evaluated once."""
        assert self.launch is not None
        collector = ast.parse("lambda callee, /, *args, **kwargs: (callee, args, kwargs)", mode="eval").body
        call = ast.Call(collector, [self.launch.func, *self.launch.args], self.launch.keywords)
        code = compile(ast.fix_missing_locations(ast.Expression(call)), "<launch>", "eval")
        try:
            callee, args, kwargs = eval(code, namespace)
            if not isinstance(callee, Kernel):
                return [callee(*args, **kwargs)]
        except KernelError:
            raise
        except Exception as error:
            raise LaunchError(
                f"the launch on the magic's line failed with {type(error).__name__}: {error}",
                self.span,
                hint="Its arguments come from the notebook: make them in an earlier cell.",
            ) from None
        return launch_and_inspect(callee, args, kwargs)


def read_magic_line(cell: RawCell) -> MagicLine:
    source = Source(cell.name, tuple(map(visible, split_lines(cell.text))))
    text = re.sub(r"\s", " ", source.line(cell.magic_line))
    text = re.sub(r"^.*?%%\w+", lambda match: " " * len(match[0]), text, count=1)
    unsafe = False
    for flag in _FLAG.finditer(text):
        before = text[: flag.start()]
        if "#" in before or before.count("(") > before.count(")"):
            continue
        if flag[0] != "--unsafe":
            raise CompileError(
                f"there is no flag {flag[0]}",
                Span(source, cell.magic_line, *flag.span()),
                hint="The only flag is --unsafe, with two hyphens.",
            )
        unsafe, text = True, before + " " * len(flag[0]) + text[flag.end() :]
    launch = text.strip()
    span = Span(source, cell.magic_line, len(text) - len(text.lstrip()), len(text.rstrip()))
    if not launch or launch.startswith("#"):
        return MagicLine(unsafe, None, span)
    try:
        statements = ast.parse(launch).body
    except (SyntaxError, ValueError):
        statements = []
    match statements:
        case [ast.Expr(value=ast.Call() as call)]:
            return MagicLine(unsafe, call, span)
    raise CompileError(
        "only flags and one launch can follow the magic",
        span,
        hint="Write a call, as in add(pg.partition(z, 128), x, y) or add[8, 128](z, x, y).\n"
        "Code starts on the next line.",
    )
