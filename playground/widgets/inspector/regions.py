"""Rectangles and borders in a plane of ids, found without a Python loop over its cells."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .sheet import NOBODY, Cells, Mask

Regions = NDArray[np.int64]
"""One row for each region: left, top, right and bottom, in cells, and then its id."""


def rectangles(ids: Cells, least_width: int = 1) -> Regions:
    """Cuts the cells that have an owner into rectangles of one id each."""
    columns = ids.shape[1]
    starts_run = np.ones(ids.shape, bool)
    starts_run[:, 1:] = ids[:, 1:] != ids[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=ids.size)
    owners = ids.ravel()[starts]
    wanted = (owners != NOBODY) & (lengths >= least_width)
    if not wanted.any():
        return np.empty((0, 5), np.int64)
    top, left = np.divmod(starts[wanted], columns)
    runs = np.stack([left, top, left + lengths[wanted], top + 1, owners[wanted]], axis=1)

    # Once sorted, runs that stack into one rectangle are neighbours, each a row below the last.
    runs = runs[np.lexsort((runs[:, 1], runs[:, 2], runs[:, 0], runs[:, 4]))]
    continues = (np.diff(runs, axis=0) == (0, 1, 0, 1, 0)).all(axis=1)
    stacked: Regions = runs[np.append(True, ~continues)]
    stacked[:, 3] = runs[np.append(~continues, True), 3]
    return stacked


def covering(mask: Mask) -> Regions:
    return rectangles(mask.astype(np.int32) + NOBODY)


def borders(ids: Cells, most_cell_edges: float = np.inf) -> Regions:
    """The lines between different ids, as regions with no area; none if they would be too dense."""
    framed = np.pad(ids, 1, constant_values=NOBODY)
    above = framed[1:, 1:-1] != framed[:-1, 1:-1]
    beside = framed[1:-1, 1:] != framed[1:-1, :-1]
    if np.count_nonzero(above) + np.count_nonzero(beside) > most_cell_edges:
        return np.empty((0, 5), np.int64)
    vertical = _horizontal_lines(beside.T)[:, [1, 0, 3, 2, 4]]
    return np.concatenate([_horizontal_lines(above), vertical])


def _horizontal_lines(edges: Mask) -> Regions:
    # With its row as its id, no line stacks on the one above.
    row_numbers = np.arange(len(edges), dtype=np.int32)[:, None]
    lines = rectangles(np.where(edges, row_numbers, np.int32(NOBODY)))
    lines[:, 3] = lines[:, 1]
    return lines
