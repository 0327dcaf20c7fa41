"""The IPython side: `%%tile`, `%%simt` and `%%cpp`. Internal: load it with `%load_ext playground`."""

from __future__ import annotations

from functools import partial
from typing import Any

from playground.runtime import sites

from .cell_kinds import NAMES
from .cell_magics import PlaygroundMagics, refuse_below_code
from .cell_names import cell_named, number_cell_files
from .completion import add_completion
from .help import add_help
from .races import show_race
from .raw_cells import lift_magic


def _callbacks(magics: PlaygroundMagics) -> list[tuple[str, object]]:
    before = magics.cells.remember, sites.count_cell, magics.redefinitions.before_cell
    after = show_race, magics.redefinitions.after_cell
    return [("pre_run_cell", each) for each in before] + [("post_run_cell", each) for each in after]


def load(shell: Any) -> None:
    earlier = shell.magics_manager.registry.get(PlaygroundMagics.__name__)
    if earlier is not None:
        for event, callback in _callbacks(earlier):
            shell.events.unregister(event, callback)
    else:
        add_completion(shell)
        add_help(shell)
    magics = PlaygroundMagics(shell)
    shell.register_magics(magics)
    number_cell_files(shell)
    sites.cell_named = partial(cell_named, shell)
    for name in NAMES:
        # Below other code, IPython reads `%%simt` as the line magic `%simt`.
        shell.register_magic_function(partial(refuse_below_code, name), "line", f"%{name}")
    for event, callback in _callbacks(magics):
        shell.events.register(event, callback)
    if lift_magic not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.insert(0, lift_magic)
