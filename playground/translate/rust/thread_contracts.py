"""What stands around a cuda-oxide kernel: its imports, and the attributes that its contract becomes."""

from __future__ import annotations

import ast
import math
import re
import textwrap
from collections.abc import Mapping

from playground.ir.signature import Contract

from ..decompile.text import INDENT
from ..decompile.writer import ModuleText
from ..subject import Passed
from .thread_arrays import Arrays, Form

# Each module of the crate, and a pattern for the uses of what it offers.
_EXPORTS = {
    "::atomic": r"\b(AtomicOrdering|(?:Block|Device|System)Atomic[UIF]\d\d)\b",
    "::cooperative_groups": r"\b(ops(?=::)|(?:warp|block)_(?:reduce|scan)(?=::<)|this_thread_block(?=\())",
    "": r"\b(DisjointSlice|(?:Dynamic)?SharedArray|(?:thread|warp|wmma|grid|shared)(?=::)|gpu_\w+(?=!)"
    r"|threadfence(?:_block|_system)?(?=\()|(?<=#\[)\w+)",
}
_LONGEST_LIST = 70
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def imports(module: str) -> list[str]:
    code = re.sub(r'"(?:\\.|[^"\\])*"|//.*', "", module)
    lines = ["#![feature(f16)]", ""] if re.search(r"f16\b|F16\b", code) else []
    for path, pattern in _EXPORTS.items():
        names = set(re.findall(pattern, code))
        if "groups" in path and ".thread_rank" in code:
            names.add("ThreadGroup")
        listed = ", ".join(sorted(names))
        if len(listed) > _LONGEST_LIST:
            rows = textwrap.wrap(f"{listed},", 100, initial_indent=INDENT, subsequent_indent=INDENT)
            lines += [f"use cuda_device{path}::{{", *rows, "};"]
        elif names:
            lines.append(f"use cuda_device{path}::{listed if len(names) == 1 else '{' + listed + '}'};")
    return lines


def contract_attributes(
    unit: ModuleText, arrays: Arrays, passed: Mapping[str, Passed], shared_bytes: int
) -> list[str]:
    attributes = ["#[cooperative_launch]"] if unit.program.cooperative else []
    contract = unit.recording.subject.header.contract
    if contract is None:
        return attributes
    block = contract.block or unit.recording.subject.block
    if block is None:
        unit.note("The contract is left out, since cuda-oxide's needs a block shape.")
        return attributes
    attributes.append(f"#[launch_bounds({math.prod(block)})]")
    if arrays.domain > 1 and Form.UNCHECKED in arrays.forms.values():
        unit.note(
            "Only the block's size is declared: a launch contract takes a flat output only in one dimension."
        )
        return attributes
    terms = [f"domain = {arrays.domain}"]
    if contract.block is not None:
        terms.append(f"block = {block}")
    if shared_bytes:
        terms.append(f"dynamic_shared = {shared_bytes}")
    if requirements := _requirements(unit, contract, passed):
        terms.append(f"requires = ({', '.join(requirements)})")
    return [*attributes, f"#[launch_contract({', '.join(terms)})]"]


def _requirements(unit: ModuleText, contract: Contract, passed: Mapping[str, Passed]) -> list[str]:
    names = {
        (each.origin, each.axis if each.form == "extent" else None): name for name, each in passed.items()
    }

    def spell(node: ast.expr) -> str:
        """Raises KeyError for what a launch contract cannot say."""
        match node:
            case ast.Constant(value=int(number)):
                return str(int(number))
            case ast.Name(id=name) if type(contract.constants.get(name)) is int:
                return str(contract.constants[name])
            case ast.Name(id=name) if unit.program.parameters[name].dtype.kind == "unsigned":
                return names[name, None]
            case ast.Attribute(value=ast.Name(id=name), attr="size"):
                return f"{names[name, None]}.len()"
            case ast.Subscript(
                value=ast.Attribute(value=ast.Name(id=name)), slice=ast.Constant(value=int(axis))
            ):
                return (
                    f"{names[name, None]}.len()" if unit.program.arrays[name].rank == 1 else names[name, axis]
                )
            case ast.BinOp(left=left, op=op, right=right):
                sides = (
                    f"({spell(side)})" if isinstance(side, ast.BinOp) else spell(side)
                    for side in (left, right)
                )
                return f" {_OPERATORS[type(op)]} ".join(sides)
            case ast.BoolOp(op=ast.And(), values=values):
                return ", ".join(map(spell, values))
            case ast.Compare(left=left, ops=operators, comparators=rights):
                pairs = zip([left, *rights], operators, rights, strict=False)
                return ", ".join(f"{spell(a)} {_COMPARISONS[type(op)]} {spell(b)}" for a, op, b in pairs)
        raise KeyError(node)

    spelled = []
    for text in contract.requires:
        try:
            spelled.append(spell(ast.parse(text.strip(), mode="eval").body))
        except KeyError:
            unit.note(f"The requirement {text!r} is left out, since a launch contract cannot say it.")
    return spelled
