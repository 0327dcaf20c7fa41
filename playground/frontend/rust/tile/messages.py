"""Printing and assertions, under the names of cutile-rs."""

from __future__ import annotations

from playground.frontend.rust.arguments import Call
from playground.frontend.rust.core.macros import assertion, print_line
from playground.frontend.rust.values import Marker

from .hooks import DIALECT
from .items import TOKEN

DIALECT.macro("cuda_tile_print")(print_line)
DIALECT.macro("cuda_tile_assert")(assertion)


@DIALECT.function("print_tko", takes=3)
def _print_one(call: Call) -> Marker:
    """Its format is that of printf."""
    call.builtin("printf", call.instance(0, str, "a format string"), call.argument(1))
    return TOKEN
