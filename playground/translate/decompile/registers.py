"""Turns a warp's fragments into what each lane does with its own share: loops over small local arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from playground.ir import arrays, ops
from playground.ir.control import counting
from playground.ir.layout import log2
from playground.ir.matrix_instructions import fragment_depth
from playground.ir.types import Buffer, Type
from playground.ir.values import TRUE, Access, Operand, Value, View, constant
from playground.ir.walk import defined, result_of, substitute, walk

from .nodes import ElementAccess, use_counts, used
from .recording import RecordedKernel
from .rewriting import TranslationPass
from .text import numbered

# How many of a lane's registers one instruction adds to.
SUMS = 4


class FragmentPass(TranslationPass, ABC):
    """A fragment with no name is computed where it is used. Any other gets an array."""

    def __init__(self, recording: RecordedKernel) -> None:
        super().__init__(recording)
        self._sources: dict[Value, View | ops.Op | Sequence[Value]] = {}
        # The registers that the statement being built has worked out, by their fragment and their index.
        self._known: dict[tuple[Value, object], Value] = {}

    @abstractmethod
    def instruction(self, sums: list[Value], left: list[Value], right: list[Value]) -> list[Value]:
        """One mma instruction, on a lane's elements."""

    def run(self, body: ops.Region) -> ops.Region:
        if not any(isinstance(op, ops.FragmentOp | ops.Pick) for op in walk(body)):
            return body
        self._uses = use_counts(body)
        # The regions in which the arrays of single values are filled.
        self._homes: dict[Value, ops.Region] = {}
        return super().run(body)

    def rewrite(self, op: ops.Op) -> Value | None:
        b, result, self._known = self.b, result_of(op), {}
        shape = max((value.shape for value in (*used(op), *defined(op))), default=())
        match op:
            case ops.FragmentMma():
                self._multiply(op)
            case ops.FragmentOp():
                pass
            case _ if not shape:
                return self.keep(op)
            case ops.Declare(variable):
                self._sources[variable] = self._array(variable)
            case ops.Assign(variable, value):
                self._fill(self._array_of(variable), value)
            case ops.Pick(picked, source, (register,)) if not picked.shape:
                return self._register(source, b.index(register))
            case ops.Pure(pure):
                self._sources[pure] = op
                # What is read from a variable must outlast the next assignment to it.
                if pure.name or isinstance(op, ops.Read):
                    self._materialise(pure)
            case _:
                if result is not None:
                    self._sources[result], self._homes[result] = self._array(result), b.region
                with self._each(shape[0]) as at:
                    self._effect(op, at)
        return None

    def _array(self, value: Value) -> View:
        read = self._sources.get(value)
        wanted = value.name or (read.variable.name if isinstance(read, ops.Read) else "")
        taken = {address.name for address in self.b.declared}
        name = next(each for each in numbered(wanted.strip(".") or "fragment") if each not in taken)
        buffer = Buffer(name, "local", value.dtype, shape=value.shape)
        return arrays.dense_view(self.b, buffer, [self.b.index(value.shape[0])])

    def _array_of(self, value: Value) -> View:
        array = self._sources[value]
        assert isinstance(array, View)
        return array

    def _materialise(self, value: Value) -> None:
        self._fill(array := self._array(value), value)
        self._sources[value], self._homes[value] = array, self.b.region

    @contextmanager
    def _each(self, count: int) -> Iterator[Value]:
        with counting(self.b, "r", self.b.index(count)) as at:
            yield at
        self._known = {}

    def _fill(self, array: View, value: Value) -> None:
        with self._each(int(array.shape[0].constant or 0)) as at:
            self._set(array, at, self._register(value, at))

    def _get(self, array: View, at: Value) -> Value:
        return arrays.load(self.b, Access(array, (at,)))

    def _set(self, array: View, at: Value, value: Value) -> None:
        arrays.store(self.b, Access(array, (at,)), value)

    def _register(self, value: Value, at: Value) -> Value:
        if not value.shape:
            return value
        if value.constant is not None:
            return constant(value.constant, value.dtype)
        if (key := (value, at if at.constant is None else at.constant)) not in self._known:
            self._known[key] = self._computed(value, at)
        return self._known[key]

    def _computed(self, value: Value, at: Value) -> Value:
        match self._sources[value]:
            case View() as array:
                return self._get(array, at)
            case ops.Read(_, variable):
                return self._register(variable, at)
            case ops.Table(_, entries):
                return self.b.coerce(self._entry(entries, at), value.dtype)
            case ops.Pick(_, source, registers):
                return self._register(source, self._entry(registers, at))
            case ops.Elementwise(_, name, operands):
                if name == "select" and (holds := self._register(operands[0], at).constant) is not None:
                    return self._register(operands[1 if holds else 2], at)
                return self.b.raw(name, Type(value.dtype), *(self._register(v, at) for v in operands))
            case [*registers] if at.constant is not None:
                return registers[int(at.constant)]
            case [*registers]:
                chosen = registers[0]
                for number, register in enumerate(registers[1:], 1):
                    chosen = self.b.select(self.calc("eq", at, number), register, chosen)
                return chosen
        raise AssertionError(f"{value} is no fragment")

    def _entry(self, entries: Sequence[int], at: Value) -> Value:
        """A table's entry is a sum of one term for each bit of its index. Runs of bits share a term."""
        b, total, low, bits = self.b, self.b.index(0), 0, log2(len(entries))
        if at.constant is not None:
            return b.index(entries[int(at.constant)])
        for high in range(1, bits + 1):
            if high < bits and entries[1 << high] == 2 * entries[1 << high - 1]:
                continue
            digit = self.calc("floor_div", at, 1 << low) if low else at
            digit = self.calc("floor_mod", digit, 1 << high - low) if high < bits else digit
            total, low = b.plus(total, b.times(digit, entries[1 << low])), high
        return total

    def _effect(self, op: ops.Op, at: Value) -> None:
        b, mask = self.b, TRUE
        own = substitute(op, lambda value: self._register(value, at))
        if isinstance(own, ElementAccess):
            own, mask = replace(own, access=replace(own.access, mask=TRUE)), own.access.mask
            self.name_indices(own.access.indices)
        with b.inside([]) as inside:
            if isinstance(own, ops.Load | ops.Atomic):
                element = Value(Type(own.result.dtype))
                self.keep(replace(own, result=element))
                self._set(self._array_of(own.result), at, element)
            else:
                self.keep(own)
        with b.inside([]) as outside:
            if isinstance(own, ops.Load):
                self._set(self._array_of(own.result), at, own.padding)
        if mask.constant is None:
            b.emit(ops.If, mask, inside, outside)
        else:
            b.region += inside if mask.constant else outside

    # Matmuls

    def _multiply(self, op: ops.FragmentMma) -> None:
        b, total, operands = self.b, op.accumulator, (op.accumulator, op.a, op.b)
        if op.tiles == (1, 1, 1) and not op.result.name:
            own = ([self._register(v, b.index(at)) for at in range(v.shape[0])] for v in operands)
            self._sources[op.result] = self.instruction(*own)
            return
        for operand in (op.a, op.b):
            if not isinstance(self._sources.get(operand), View):
                self._materialise(operand)
        if self._uses[total] == 1 and self._homes.get(total) is b.region:
            sums = self._array_of(total)
        else:
            self._fill(sums := self._array(op.result), total)
        self._sources[op.result], self._homes[op.result] = sums, b.region
        (down, across, slices), depth = op.tiles, fragment_depth(op.a.dtype)
        shapes = f"({16 * down}, {depth * slices}) and ({depth * slices}, {8 * across})"
        purpose = f"Adds the product of the warp's fragments of {shapes} to `acc`."
        left, right = self._array_of(op.a), self._array_of(op.b)
        self.as_function("mma", purpose, partial(self._instructions, op), acc=sums, left=left, right=right)

    @contextmanager
    def _over(self, name: str, count: int) -> Iterator[Operand]:
        if count == 1:
            yield 0
            return
        with counting(self.b, name, self.b.index(count)) as index:
            yield index

    def _instructions(self, op: ops.FragmentMma, sums: View, left: View, right: View) -> None:
        b, (down, across, slices) = self.b, op.tiles
        with self._over("k", slices) as k, self._over("m", down) as m, self._over("n", across) as n:
            starts = []
            for name, major, length, minor, count in (
                ("at_acc", m, across, n, SUMS),
                ("at_left", k, down, m, op.a.shape[0] // (slices * down)),
                ("at_right", k, across, n, op.b.shape[0] // (slices * across)),
            ):
                starts.append(
                    (self.named(name, b.times(b.plus(b.times(major, length), minor), count)), count)
                )
            own = (
                [self._get(array, b.plus(start, at)) for at in range(count)]
                for array, (start, count) in zip((sums, left, right), starts, strict=True)
            )
            for at, total in enumerate(self.instruction(*own)):
                self._set(sums, b.plus(starts[0][0], at), total)
