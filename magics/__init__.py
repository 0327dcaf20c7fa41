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


def load(shell: Any) -> None:
    earlier = shell.magics_manager.registry.get(PlaygroundMagics.__name__)
    if earlier is not None:
        shell.events.unregister("pre_run_cell", earlier.cells.remember)
        shell.events.unregister("pre_run_cell", sites.count_cell)
        shell.events.unregister("post_run_cell", show_race)
        shell.events.unregister("pre_run_cell", earlier.redefinitions.before_cell)
        shell.events.unregister("post_run_cell", earlier.redefinitions.after_cell)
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
    shell.events.register("pre_run_cell", magics.cells.remember)
    shell.events.register("pre_run_cell", sites.count_cell)
    shell.events.register("post_run_cell", show_race)
    shell.events.register("pre_run_cell", magics.redefinitions.before_cell)
    shell.events.register("post_run_cell", magics.redefinitions.after_cell)
    if lift_magic not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.insert(0, lift_magic)
