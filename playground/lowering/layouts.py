"""Gives every tile a layout.

Tiles that meet in an elementwise op or in a variable form a group with one layout.
Matmuls dictate theirs; then the largest group left takes the one that suits its stores and loads.
Each choice spreads through broadcasts, reshapes, transposes and reductions. Where two
layouts still meet, `distribute` converts.

Tiles made only of indices, scalars and loads on demand get no layout: they are computed afresh
in each one that needs them, which is cheaper than moving them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from playground.analysis.addresses import Place
from playground.ir import ops
from playground.ir.layout import Layout, coalesced
from playground.ir.program import Program
from playground.ir.values import Value
from playground.ir.walk import operands, place_of, result_of, writes

from .coalescing import best_layout
from .matmul.choice import MatmulPlans, operand_layout
from .matmul.staging import Staging

Layouts = dict[Value, Layout]


def source_layout(op: ops.Broadcast | ops.Reshape | ops.Permute, result: Layout) -> Layout:
    """The layout of an op's source from which the result needs no data from another thread."""
    if isinstance(op, ops.Broadcast):
        return result.narrowed(op.source.shape)
    if isinstance(op, ops.Reshape):
        return result.reshaped(op.source.shape)
    return result.permuted([op.axes.index(axis) for axis in range(len(op.axes))])


class _LayoutGroups:
    def __init__(self) -> None:
        self.parent: dict[Value, Value] = {}

    def find(self, tile: Value) -> Value:
        while (parent := self.parent.setdefault(tile, tile)) is not tile:
            self.parent[tile] = self.parent[parent]
            tile = parent
        return tile

    def merge(self, tiles: list[Value]) -> None:
        for tile in tiles:
            self.parent[self.find(tile)] = self.find(tiles[0])


def assign_layouts(program: Program, threads: int, matmuls: MatmulPlans, staging: Staging) -> Layouts:
    groups = _LayoutGroups()
    links: list[tuple[Value, Value, Callable[[Layout], Layout]]] = []
    anchors: list[tuple[Value, Place]] = []
    # The layouts that tensor cores dictate, for their results and then for their operands.
    dictated: list[tuple[Value, Layout]] = []
    for op in program.all_ops:
        if result_of(op) in staging.views or op in staging.on_demand:
            continue
        if isinstance(op, ops.Mma):
            matmul = matmuls[op]
            groups.merge([op.result, op.accumulator] if op.accumulator in groups.parent else [op.result])
            dictated.insert(0, (op.result, matmul.accumulator))
            if matmul.left_in_registers and op.a in groups.parent:
                dictated.append((op.a, operand_layout(op, matmul.accumulator, left=True)))
            continue
        if isinstance(op, ops.Repack):
            groups.find(op.result)
            continue
        if isinstance(op, ops.Reduce):
            groups.find(op.result)
            if op.source in groups.parent:
                links.append((op.source, op.result, partial(Layout.narrowed, shape=op.result.shape)))
            continue
        if isinstance(op, ops.Sort):
            groups.find(op.result)
            continue
        if isinstance(op, ops.Declare) and op.variable.shape:
            groups.find(op.variable)
        held = [value for value in operands(op) if value in groups.parent]
        result = result_of(op)
        if (
            result is not None
            and result.shape
            and (held or isinstance(op, ops.Scan) or not isinstance(op, ops.Pure))
        ):
            groups.find(result)
        else:
            result = None
        if isinstance(op, ops.Broadcast | ops.Reshape | ops.Permute):
            if result is not None:
                links.append((result, op.source, partial(source_layout, op)))
                if isinstance(op, ops.Reshape):
                    links.append((op.source, result, partial(Layout.reshaped, shape=result.shape)))
                elif isinstance(op, ops.Permute):
                    links.append((op.source, result, partial(Layout.permuted, axes=op.axes)))
            continue
        groups.merge(held + ([result] if result else []))
        if (place := place_of(op)) and (result or held):
            anchors.insert(0 if writes(op) else len(anchors), (result or held[0], place))

    neighbours = defaultdict(list)
    for known, other, derive in links:
        neighbours[groups.find(known)].append((groups.find(other), derive))
    accesses = [(tile, staging.addresses.of(place)) for tile, place in anchors]
    # Among tiles of one size, a scatter or gather with no contiguous axis has the least to gain.
    accesses.sort(key=lambda pair: pair[1].axis is None)
    reduced = defaultdict(set)
    for op in program.all_ops:
        if isinstance(op, ops.Reduce | ops.Scan) and op.source in groups.parent:
            reduced[groups.find(op.source)].add(op.axis)
    seeds = [(tile, best_layout(access, threads, reduced[groups.find(tile)])) for tile, access in accesses]
    seeds += [(tile, coalesced(tile.shape, threads)) for tile in groups.parent]
    chosen: Layouts = {}
    seeds.sort(key=lambda pair: -math.prod(pair[0].shape))
    for first_choices in [dictated, *([seed] for seed in seeds)]:
        queue = [(groups.find(tile), layout) for tile, layout in first_choices]
        for group, layout in queue:
            if group not in chosen:
                chosen[group] = layout
                queue.extend((other, derive(layout)) for other, derive in neighbours[group])
    return {tile: chosen[groups.find(tile)] for tile in list(groups.parent)}
