"""The IR as text, for people to read."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter

from . import ops
from .hardware import SharedMatrix, WarpSpecialise
from .program import Program
from .values import TRUE, Access, Address, Field, Value, Variable, View
from .walk import regions, result_of


def print_program(program: Program) -> str:
    return _Printer(program).text()


class _Printer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.names: dict[object, str] = {}
        self.taken: Counter[str] = Counter()
        self.lines: list[str] = []

    def text(self) -> str:
        program = self.program
        parameters = ", ".join(
            f"{name}: {program.role(given.buffers[0])}[{given.dtype}, {given.rank}]"
            if isinstance(given, View)
            else f"{self.show(given)}: {given.type}"
            for name, given in program.parameters.items()
        )
        threads = f" threads={program.threads}" if program.threads else ""
        self.lines.append(f"kernel {program.name}({parameters}) stage={program.stage}{threads}")
        for buffer in program.declared_buffers:
            self.lines.append(f"  {buffer.space} {buffer.name}: {buffer.dtype}{list(buffer.shape or '?')}")
        self.region(program.body, 1)
        return "\n".join(self.lines) + "\n"

    def region(self, region: ops.Region, depth: int) -> None:
        indent = "  " * depth
        for op in region:
            self.lines.append(f"{indent + self.statement(op):<72}  # line {op.span.line}")
            for position, inner in enumerate(regions(op)):
                if position and inner:
                    self.lines.append(indent + ("consumer:" if isinstance(op, WarpSpecialise) else "else:"))
                self.region(inner, depth + 1)

    def statement(self, op: ops.Op) -> str:
        show = self.show
        match op:
            case ops.Assign(variable, value, first):
                part = "" if first is None else f"[{show(first)}:]"
                return f"{show(variable)}{part} <- {show(value)}"
            case ops.Declare(variable):
                return f"declare {show(variable)}: {variable.type}"
            case ops.For(target, index, start, stop, step):
                return f"for {show(target)} {show(index)} in range{show((start, stop, step))}:"
            case WarpSpecialise(producers, consumers):
                return f"warp_specialise {consumers} + {producers} threads, producer:"
            case ops.Elementwise(result, name, operands):
                return f"{show(result)}: {result.type} = {name} {', '.join(map(show, operands))}"
        fields = [getattr(op, f.name) for f in dataclasses.fields(op) if f.name != "result" and not f.kw_only]
        fields += [op.pipeline] if isinstance(op, ops.PipelineOp) else []
        name = re.sub(r"(?<=.)([A-Z])", r"_\1", type(op).__name__).lower()
        text = f"{name} {', '.join(show(item) for item in fields if not isinstance(item, list))}".rstrip()
        if (defined := result_of(op)) is not None:
            text = f"{show(defined)}: {defined.type} = {text}"
        return f"{text}:" if regions(op) else text

    def name(self, thing: object, stem: str) -> str:
        if thing not in self.names:
            count = self.taken[stem]
            self.taken[stem] += 1
            self.names[thing] = f"{stem}{count}" if len(stem) == 1 else f"{stem}.{count}" if count else stem
        return self.names[thing]

    def show(self, item: object) -> str:
        match item:
            case Value(constant=number) if number is not None:
                return f"full({item.type}, {number})" if item.shape else str(number)
            case Address():
                return item.name
            case Value():
                return self.name(item, ("$" if isinstance(item, Variable) else "%") + item.name)
            case ops.JumpTarget():
                return self.name(item, "@")
            case View(base=base, offset=offset):
                if offset.constant == 0 and item.name == base.name:
                    return self.show(base)
                return f"view{self.show((base, offset, item.shape, item.strides))}"
            case Access(view, indices, mask):
                notes = f" if {self.show(mask)}" if mask is not TRUE else ""
                if item.vector > 1:
                    notes += f" vector={item.vector}"
                if item.unsafe is not None:
                    notes += " unsafe"
                return f"{self.show(view)}[{', '.join(map(self.show, indices))}]{notes}"
            case ops.Window(view, origin, shape):
                return f"{self.show(view)} at {self.show(origin)} shape {shape}"
            case SharedMatrix(start, further_bytes, _, _, swizzle_bytes, transposed):
                return (
                    f"{self.show(start)}+{further_bytes} "
                    f"swizzle={swizzle_bytes}{' transposed' if transposed else ''}"
                )
            case Field(value):
                return self.show(value)
            case tuple():
                return f"({', '.join(repr(p) if isinstance(p, str) else self.show(p) for p in item)})"
        return str(item)
