"""The corpus with one small change each: to a barrier, a guard, a stride, an atomic or the geometry."""

import ast
import copy
import random
from dataclasses import replace

from .corpus import CASES

BARRIERS = ("syncthreads", "syncwarp", "grid_sync")
LOOSER = {ast.Lt: ast.LtE, ast.Gt: ast.GtE, ast.Eq: ast.LtE, ast.LtE: ast.NotEq}
OTHER_OPERATOR = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
    ast.BitXor: ast.BitOr,
    ast.LShift: ast.RShift,
}
SLIPS = [
    ("gridsize(1)", "blockDim.x"),
    ("grid(1)", "threadIdx.x"),
    ("gridDim.x", "1"),
    ("blockIdx.x", "blockIdx.y"),
    ("blockIdx.y", "blockIdx.x"),
    ("threadIdx.y", "threadIdx.x"),
    ("blockDim.x", "gridDim.x"),
    ("shape[1]", "shape[0]"),
    ("bid(1)", "bid(0)"),
    ("bid(0)", "bid(1)"),
    ("num_blocks(0)", "1"),
    ("syncthreads()", "syncwarp()"),
    ("grid_sync()", "syncthreads()"),
    ("counts[j])", "counts[j], scope='block')"),
    ("atomic.add(out, j, counts[j])", "out[j] += counts[j]"),
    ("atomic.add(counts, x[i] % 100, 1)", "counts[x[i] % 100] += 1"),
    ("return\n", "pass\n"),
]


def _is_barrier(statement):
    return isinstance(statement, ast.Expr) and ast.unparse(statement).split("(")[0].endswith(BARRIERS)


def _with_barrier_changed(body, at):
    """The statements without the barrier, and with it past or inside either neighbour."""
    barrier, rest = body[at], body[:at] + body[at + 1 :]
    yield rest or [ast.Pass()]
    for neighbour in (at - 1, at):
        if 0 <= neighbour < len(rest):
            place = neighbour + (neighbour == at)
            yield [*rest[:place], barrier, *rest[place:]]
            if hasattr(rest[neighbour], "body"):
                holder = copy.copy(rest[neighbour])
                holder.body = [barrier, *holder.body] if neighbour == at else [*holder.body, barrier]
                yield [*rest[:neighbour], holder, *rest[neighbour + 1 :]]


def _changes(node):
    """Pairs of a field of the node and another value for it."""
    if isinstance(node, ast.FunctionDef | ast.If | ast.For | ast.While):
        for at, statement in enumerate(node.body):
            if _is_barrier(statement):
                yield from (("body", body) for body in _with_barrier_changed(node.body, at))
    if isinstance(node, ast.If):
        yield "test", ast.Constant(True)
    if isinstance(node, ast.BoolOp):
        yield from (("values", node.values[:at] + node.values[at + 1 :]) for at in range(len(node.values)))
    if isinstance(node, ast.Compare) and type(node.ops[-1]) in LOOSER:
        yield "ops", [*node.ops[:-1], LOOSER[type(node.ops[-1])]()]
    if isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in OTHER_OPERATOR:
        yield "op", OTHER_OPERATOR[type(node.op)]()
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        yield "right", ast.BinOp(node.right, ast.Sub(), ast.Constant(1))
    if isinstance(node, ast.Constant) and type(node.value) is int and node.value > 1:
        yield "value", node.value // 2


def _other_sources(text):
    tree = ast.parse(text)
    for node in list(ast.walk(tree)):
        for field, value in list(_changes(node)):
            before = getattr(node, field)
            setattr(node, field, value)
            yield ast.unparse(tree)
            setattr(node, field, before)
    for old, new in SLIPS:
        pieces = text.split(old)
        yield from (old.join(pieces[:at]) + new + old.join(pieces[at:]) for at in range(1, len(pieces)))


def _other_geometries(case):
    if case.track == "tile":
        yield from ((*case.geometry, 2), (case.geometry[0] + 1, *case.geometry[1:]))
        return
    for at, given in enumerate(case.geometry[:2]):
        x, *rest = given if isinstance(given, tuple) else (given,)
        for extents in ((2 * x, *rest), (x + 1, *rest), (x, *rest, 2), (*rest, x), (max(x // 2, 1), *rest)):
            if extents != (x, *rest):
                yield *case.geometry[:at], extents, *case.geometry[at + 1 :]


def mutants(seed=0):
    """All of them, in a seeded order. Some do not compile, or cannot be launched."""
    found = []
    for case in CASES:
        found += [replace(case, source=source) for source in dict.fromkeys(_other_sources(case.text))]
        found += [replace(case, geometry=geometry) for geometry in _other_geometries(case)]
    random.Random(seed).shuffle(found)
    return found
