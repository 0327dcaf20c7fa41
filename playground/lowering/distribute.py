"""Rewrites each op on whole tiles as ops on one thread's registers."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from playground.analysis.addresses import VECTOR_BYTES, Place, Shift
from playground.analysis.loops import innermost_loop
from playground.analysis.positions import Positions
from playground.ir import arrays, hardware, ops
from playground.ir.layout import Layout, bits_of, coalesced
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter
from playground.ir.targets import Feature
from playground.ir.types import f32, i32
from playground.ir.values import TRUE, Access, Value, Variable, View
from playground.ir.walk import operands, place_of, regions, result_of, substitute, view_of, walk, writes

from . import reductions, sorting
from .coalescing import best_layout, layout_in_memory
from .emitter import Emitter
from .layouts import Layouts, source_layout
from .matmul.choice import MatmulPlans
from .matmul.multiply import Multiplier
from .matmul.staging import StagedLoad, Staging
from .padding import repack
from .pipelines.recipes import reads_an_input
from .pipelines.schedules import pipelined
from .registers import Owners, TileRegisters
from .scheduling import split_k


def distribute(
    program: Program, layouts: Layouts, matmuls: MatmulPlans, staging: Staging, threads: int, stages: int
) -> tuple[Program, Owners]:
    worker = _Distributor(program, layouts, matmuls, staging, threads, stages)
    body = worker.rewritten(program.body)
    b = worker.b
    if worker.opening:
        with worker.registers.elected():
            for tensor in worker.registers.tensor_maps.values():
                b.emit(hardware.PrefetchTensorMap, tensor)
        b.region += worker.opening
        b.emit(hardware.ProxyFence)
        b.emit(ops.Barrier, joins_cluster=worker.multicasts)
    body += worker.closing
    notes = tuple(dict.fromkeys(staging.notes))
    lowered = replace(
        program,
        stage="thread",
        body=b.region + body,
        declared=(*program.declared, *b.declared),
        threads=threads,
        notes=notes,
    )
    return lowered, worker.registers.owners


class _Distributor(Rewriter):
    b: Emitter

    def __init__(
        self,
        program: Program,
        layouts: Layouts,
        matmuls: MatmulPlans,
        staging: Staging,
        threads: int,
        stages: int,
    ) -> None:
        super().__init__(Emitter(program.span, "thread", program.index_dtype))
        self.program, self.layouts, self.matmuls, self.staging = program, layouts, matmuls, staging
        self.threads, self.stages, self.addresses = threads, stages, staging.addresses
        self.registers = TileRegisters(
            self.b,
            threads,
            staging.target.has(Feature.TMA) and any(matmul.takes_tma for matmul in matmuls.values()),
            self.addresses,
        )
        self.opening: ops.Region = []
        self.closing: ops.Region = []
        self.multicasts = False
        self.used = {value for op in program.all_ops for value in operands(op)}
        # The order of atomics can be seen only through plain accesses to memory that blocks share.
        views = [view for op in program.all_ops if not isinstance(op, ops.Atomic) and (view := view_of(op))]
        self.orders_matter = any(program.role(buffer) == "Mut" for view in views for buffer in view.buffers)
        self.positions, self.updated = Positions(program, staging.addresses.progressions), program.written
        # The ops that make the tiles without a layout.
        self.recipes: dict[Value, ops.Op] = {}
        # Each tile's registers in the layouts that it has been needed in, and its row-major copy, by region.
        self.held: ChainMap[tuple[Value, Layout], Value] = ChainMap()
        self.spilled: ChainMap[Value, View] = ChainMap()
        self.multiplier = Multiplier(self.registers, matmuls, staging, self.get, layouts)
        # The matmuls that run in their variables' own registers, and the reads and assignments around them.
        self.in_flight: dict[ops.Op, Variable] = {}
        self.absorbed: set[ops.Op] = set()
        for loop, pipeline in staging.pipelines.items():
            self.in_flight |= pipeline.in_flight
            moves = [op for op in walk([loop]) if isinstance(op, ops.Read | ops.Assign)]
            self.absorbed |= {op for op in moves if op.variable in pipeline.in_flight.values()}
            if pipeline.held_over:
                matmul, assign = pipeline.held_over
                self.in_flight[matmul] = assign.variable
                self.absorbed.add(assign)
        self.absorbed_reads = {op.result for op in self.absorbed if isinstance(op, ops.Read)}

    @contextmanager
    def scope(self) -> Iterator[ops.Region]:
        self.held, self.spilled = self.held.new_child(), self.spilled.new_child()
        with self.b.inside([]) as region:
            yield region
        self.held, self.spilled = self.held.parents, self.spilled.parents

    def variable(self, variable: Variable) -> Variable:
        registers = self.held[variable, self.layouts[variable]]
        assert isinstance(registers, Variable)
        return registers

    def layout_of(self, tile: Value) -> Layout:
        return self.layouts.get(tile) or coalesced(tile.shape, self.threads)

    def get(self, tile: Value, layout: Layout) -> Value:
        """A tile's registers. A scalar stands for a tile whose elements are all alike."""
        if not tile.shape:
            return tile
        if tile.constant is not None:
            return Value(replace(tile.type, shape=()), constant=tile.constant)
        if (tile, layout) not in self.held:
            if tile in self.recipes:
                self.held[tile, layout] = self.compute(self.recipes[tile], layout)
            else:
                own = self.layouts[tile]
                self.held[tile, layout] = self.registers.convert(self.held[tile, own], own, layout)
        return self.held[tile, layout]

    def visit(self, op: ops.Op) -> None:
        b, result = self.b, result_of(op)
        if (place := place_of(op)) and result not in self.staging.views:
            self.note_narrow_vectors(op, place)
        if isinstance(op, ops.For) and op in self.staging.pipelines:
            nested = innermost_loop(self.program, op) is not None
            pipelined(self, op, self.staging.pipelines[op], self.stages, nested)
        elif regions(op):
            super().visit(op)
        elif result in self.staging.views:
            if isinstance(op, ops.LoadTile | ops.Load):
                self.multiplier.stage(self.staging.views[op.result][0])
        elif op in self.absorbed:
            pass
        elif isinstance(op, ops.CountPart | ops.FindOtherParts):
            split_k.count_part(self.registers, op)
        elif isinstance(op, ops.Mma) and op in self.in_flight:
            total, layout = self.variable(self.in_flight[op]), self.matmuls[op].accumulator
            if op.accumulator not in self.absorbed_reads:
                b.emit(ops.Assign, total, self.registers.spread(self.get(op.accumulator, layout), layout))
            self.multiplier.add_to(op, total)
        elif result is not None and result.shape:
            if result in self.layouts:
                registers = self.held[result, self.layouts[result]] = self.compute(op, self.layouts[result])
                registers.name = registers.name or result.name
                self.multiplier.note_computed(result)
            else:
                self.recipes[result] = op
        elif tile := next((value for value in operands(op) if value.shape), None):
            self.consume(op, tile)
        else:
            self.scalar(op)

    def repeat(self, op: ops.Op) -> None:
        """Takes a pipeline's copy of an op that computes an address."""
        if (result := result_of(op)) is not None and result.shape:
            self.recipes[result] = op
        else:
            self.visit(op)

    def scalar(self, op: ops.Op) -> None:
        """Every thread computes each scalar, and the first alone acts on it."""
        if (
            isinstance(op, ops.Atomic)
            and self.program.shadow
            and op.access.view.base is self.program.shadow.words.base
        ):
            # Only a check uses what a claim finds. The other threads get zero, which passes it.
            mask = self.b.both(op.access.mask, self.registers.is_primary(self.threads - 1))
            self.b.region.append(claim := replace(op, access=replace(op.access, mask=mask)))
            self.registers.own([claim], op.access.view.buffers, "the first thread")
        elif isinstance(op, ops.Atomic):
            everywhere = coalesced((1,), self.threads)
            self.b.emit(ops.Pick, op.result, self.atomic(op, everywhere), (0,))
        elif isinstance(op, ops.Store | ops.Print):
            with self.registers.only_where(self.registers.is_primary(self.threads - 1)):
                self.b.region.append(op)
            if isinstance(op, ops.Store):
                self.registers.own([op], op.access.view.buffers, "the first thread")
        else:
            self.b.region.append(op)

    def compute(self, op: ops.Op, layout: Layout) -> Value:
        b, registers = self.b, self.registers
        match op:
            case ops.Elementwise(_, "lt" | "le" | "gt" | "ge", (left, _)) if left.dtype.is_integer:
                return self.compare(op, layout)
            case ops.Elementwise(result, name, inputs):
                shape, values = b.broadcast_together([self.get(value, layout) for value in inputs])
                return b.raw(name, replace(result.type, shape=shape), *values)
            case ops.CallCpp(Value() as result, callee, inputs, views):
                shape, values = b.broadcast_together([self.get(value, layout) for value in inputs])
                return b.make(ops.CallCpp, replace(result.type, shape=shape), callee, tuple(values), views)
            case ops.Read(_, variable):
                return b.read(self.variable(variable))
            case ops.Iota(_, axis):
                return b.cast(registers.coordinates(layout, axis, b.index(0)), i32)
            case ops.Broadcast(_, source) | ops.Reshape(_, source) | ops.Permute(_, source):
                if not source.shape:
                    return source
                needed = source_layout(op, layout)
                value = self.get(source, needed)
                return registers.convert(value, needed, layout) if isinstance(op, ops.Broadcast) else value
            case ops.LoadTile() | ops.Load() if load := self.staging.register_loads.get(op):
                return self.from_stage(load, layout)
            case ops.LoadTile(_, window, padding) if shift := self.shift_of(op, layout):
                return registers.load_shifted(window, shift, layout, padding)
            case ops.LoadTile(_, window, padding):
                used = self.memory_layout(window, layout)
                loaded = arrays.load(b, registers.window_access(window, used), padding)
                self.note_owner(window, used)
                return registers.convert(loaded, used, layout)
            case ops.Load():
                gathered = registers.gather(op, layout, self.get)
                self.note_positions(op.access, layout)
                return gathered
            case ops.Atomic():
                return self.atomic(op, layout)
            case ops.Reduce(_, source):
                own = self.layout_of(source)
                return registers.convert(
                    *reductions.reduce(registers, op, self.get(source, own), own), layout
                )
            case ops.Sort(_, keys):
                own = self.layout_of(keys[0])
                given = [self.get(key, own) for key in keys]
                return registers.convert(*sorting.sort(registers, op, given, own), layout)
            case ops.Repack(_, source):
                own = self.layout_of(source)
                return repack(registers, op, self.get(source, own), own, layout)
            case ops.SumParts(_, first_term):
                return split_k.sum_parts(registers, op, self.get(first_term, layout), layout)
            case ops.Scan(_, source):
                return reductions.scan(registers, op, self.get(source, layout), layout)
            case ops.Mma(_, _, _, start):
                own = self.matmuls[op].accumulator
                return registers.convert(self.multiplier.matmul(op, self.get(start, own)), own, layout)
        raise AssertionError(f"{type(op).__name__} has no lowering")

    def compare(self, op: ops.Elementwise, layout: Layout) -> Value:
        """A mask that keeps or drops whole vectors is computed once for each."""
        b, registers = self.b, self.registers
        distinct = registers.without_repeats(layout, [op.result])
        needed = layout.registers_of(distinct)
        shape, values = b.broadcast_together(
            [registers.pick(self.get(each, layout), needed) for each in op.operands]
        )
        return registers.convert(
            b.raw(op.name, replace(op.result.type, shape=shape), *values), distinct, layout
        )

    def consume(self, op: ops.Op, tile: Value) -> None:
        """Lowers an op that takes tiles and makes none."""
        b, registers = self.b, self.registers
        held = [value for value in operands(op) if value in self.layouts]
        layout = self.layout_of(held[0] if held else tile)
        match op:
            case ops.Declare(variable, unset):
                own = Variable(replace(variable.type, shape=(layout.register_count,)), variable.name)
                self.held[variable, layout] = own
                b.emit(ops.Declare, own, unset)
            case ops.Assign(variable, value):
                b.emit(ops.Assign, self.variable(variable), registers.spread(self.get(value, layout), layout))
            case ops.Check():
                self.check(op, layout if held else None)
            case ops.StoreTile(window, value):
                used = self.memory_layout(window, layout if held else None)
                data, primary = self.get(value, used), registers.is_primary(used.replica_mask)
                arrays.store(b, registers.window_access(window, used, primary), data)
                self.note_owner(window, used)
            case ops.Store(access, value):
                used = self.memory_layout(access, layout if held else None)
                primary = registers.is_primary(used.replica_mask)
                arrays.store(b, registers.scattered(access, used, self.get, primary), self.get(value, used))
                self.note_positions(access, used)
            case ops.StorePart(_, value):
                split_k.store_part(registers, op, self.get(value, layout), layout)
            case ops.Reshape(result, source):
                b.emit(ops.Pick, result, self.get(source, coalesced(source.shape, self.threads)), (0,))
            case ops.Element(result, source, position):
                if source not in self.spilled:
                    self.spilled[source] = registers.scratch(source.dtype, math.prod(source.shape))
                    weights = {bit: 1 << at for at, bit in enumerate(bits_of(source.shape))}
                    registers.store_shared(self.get(source, layout), layout, self.spilled[source], weights)
                access = Access(self.spilled[source], (b.index(position),), checked=False)
                b.emit(ops.Load, result, access, b.cast(0, result.dtype))
            case _:
                raise AssertionError(f"{type(op).__name__} has no lowering")

    def check(self, op: ops.Check, layout: Layout | None) -> None:
        """Elements that can only fail together, as those of one vector do, are checked once."""
        tiles = [value for value in operands(op) if value.shape]
        repeats = self.addresses.progressions.idle_bits([op.condition], tiles[0].shape)
        if layout is None:
            in_order = coalesced(tiles[0].shape, self.threads)
            bits = sorted(bits_of(in_order.shape), key=lambda bit: bit in repeats)
            count = len(in_order.threads)
            layout = Layout(in_order.shape, tuple(bits[count:]), (*bits, *[None] * count)[:count])
        needed = layout.registers_of(self.registers.without_repeats(layout, [op.condition]))
        self.b.region.append(
            substitute(op, lambda value: self.registers.pick(self.get(value, layout), needed))
        )

    # Global memory

    def memory_layout(self, place: Place, layout: Layout | None) -> Layout:
        """`layout` is the one that the tile is held in, if it has one."""
        access = self.addresses.of(place)
        return layout_in_memory(access, layout, self.threads) if layout else best_layout(access, self.threads)

    def shift_of(self, op: ops.Op, layout: Layout | None) -> Shift | None:
        """For a load that can be made of aligned vectors, though it starts inside one."""
        shift = self.addresses.shift_of(op.window) if isinstance(op, ops.LoadTile) else None
        if shift is None or layout is None or not reads_an_input(op, self.program):
            return None
        vector = min(shift.vector, layout.run_length(shift.axis))
        return shift._replace(vector=vector) if vector > 2 and shift.distance % vector else None

    def note_narrow_vectors(self, op: ops.Op, place: Place) -> None:
        """Not for a tile with at most one element for each thread, which has no use for vectors."""
        access = self.addresses.of(place)
        if not access.why_narrow or math.prod(access.shape) <= self.threads or op in self.staging.on_demand:
            return
        if self.shift_of(op, self.layouts.get(getattr(op, "result", TRUE))):
            return
        if isinstance(op, ops.Atomic) and self.widest_atomic(op) == 1:
            return
        verb = "updated" if isinstance(op, ops.Atomic) else "stored" if writes(op) else "loaded"
        self.staging.note(op, access.narrow_note(verb))

    def from_stage(self, load: StagedLoad, layout: Layout) -> Value:
        registers, stage, op = self.registers, self.multiplier.staged[load], load.op
        loaded = registers.load_shared(layout, stage.memory, stage.weights, stage.start)
        if load.is_zero_padded:
            return loaded
        assert isinstance(op, ops.LoadTile)
        return self.b.select(registers.window_access(op.window, layout).mask, loaded, op.padding)

    def widest_atomic(self, op: ops.Atomic) -> int:
        """Only the addition of floats has instructions for vectors, and we use those that return nothing."""
        dtype = op.result.dtype
        is_sum = op.operation == "add" and (dtype is f32 or dtype.is_half) and op.result not in self.used
        has_vectors = self.staging.target.has(Feature.VECTOR_ATOMICS) and op.access.view.space == "global"
        return VECTOR_BYTES if is_sum and has_vectors else 1

    def note_owner(self, window: ops.Window, layout: Layout) -> None:
        if window.view.buffers[0].piece and window.on_grid and not layout.replica_mask:
            self.registers.own(self.b.region[-1:], window.view.buffers, (layout, window.lengths))

    def note_positions(self, access: Access, layout: Layout) -> None:
        """For the gather or the scatter that has just been emitted."""
        buffers, last = access.view.buffers, self.b.region[-1]
        if buffers[0] in self.updated and isinstance(last, ops.Load | ops.Store) and not layout.replica_mask:
            self.registers.own([last], buffers, (key := self.positions.key(access)) and (layout, key))

    def atomic(self, op: ops.Atomic, layout: Layout) -> Value:
        """One of the threads that hold each element does it, and tells the others what it found."""
        b, registers = self.b, self.registers
        order = op.order if self.orders_matter or self.program.shadow else "relaxed"
        access = registers.scattered(
            op.access, layout, self.get, registers.is_primary(layout.replica_mask), self.widest_atomic(op)
        )
        inputs = [self.get(value, layout) for value in op.operands]
        if order in ops.RELEASING:
            b.emit(ops.Barrier)
        found = arrays.atomic(b, op.operation, access, inputs, op.scope, order, op.result.dtype)
        if op.result not in self.used and op.operation not in ("exch", "cas"):
            # Updates of one kind give the same result in any order.
            registers.own(b.region[-1:], access.view.buffers, op.operation)
        if op.result in self.used and layout.replica_mask:
            return registers.through_shared(found, layout, layout)
        if order in ops.ACQUIRING:
            b.emit(ops.Barrier)
        return found
