"""Raises a matmul's gathers to windows where that is what they are, so that TMA can copy them.

    gather(x, (top + arange(64)[:, None], left + arange(32)))       load_at(x, (top, left), (64, 32))

A tile of pointers is raised to a window of a view that has the offsets' strides and the mask's limits. It is
a fault for a pointer to leave its array, so a check of the box's two corners replaces that of each element.

    load(p + rows * stride + columns, mask=columns < n)             load_at(view, (0, left), (64, 32))

A checked load that stays a gather becomes a check and a masked load, which a pipeline can fetch ahead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from playground.analysis.boxes import Affine, Box, Boxes, Polynomial, number
from playground.analysis.intervals import Interval
from playground.analysis.progressions import Progressions
from playground.analysis.slices import data_slice, remove_dead_code
from playground.ir import arrays, ops
from playground.ir.builder import IRBuilder
from playground.ir.faults import bounds_check
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter, rewrite
from playground.ir.tile_indices import clamped_origin
from playground.ir.types import DType, Type, i32, i64
from playground.ir.values import TRUE, Value, View
from playground.ir.walk import operands, substitute


def raise_windows(program: Program) -> Program:
    if not (gathers := gathered_operands(program)):
        return program
    program = replace(
        program, body=rewrite(program.body, lambda op: _split_check(op) if op in gathers else [op])
    )
    raiser = _Raiser(program)
    body = rewrite(raiser.rewritten(program.body), lambda op: [] if op in raiser.replaced_checks else [op])
    remove_dead_code(body)
    return replace(program, body=body)


def gathered_operands(program: Program) -> set[ops.Op]:
    if not (gathers := {op for op in program.all_ops if isinstance(op, ops.Load) and op.result.shape}):
        return set()
    tiles = [tile for op in program.all_ops if isinstance(op, ops.Mma) for tile in (op.a, op.b)]
    return set(data_slice(program.dependence, tiles).kept & gathers)


def _split_check(op: ops.Op) -> ops.Region:
    assert isinstance(op, ops.Load)
    b, access = IRBuilder(op.span, "tile"), op.access
    if not access.checked:
        return [op]
    inside = reduce(b.both, map(partial(arrays.within, b), access.indices, access.view.shape))
    is_harmless = b.either(b.apply("not", b.both(access.mask, access.view.valid)), inside)
    mask = b.both(access.mask, inside)
    return [
        *b.region,
        bounds_check(op, is_harmless),
        replace(op, access=replace(access, mask=mask, checked=False)),
    ]


class _Raiser(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(IRBuilder(program.span, "tile", program.index_dtype))
        self.program, self.progressions = program, Progressions(program)
        self.gathers = gathered_operands(program)
        self.replaced_checks: set[ops.Op] = set()

    def visit(self, op: ops.Op) -> None:
        if not (isinstance(op, ops.Load) and op in self.gathers and self.raised(op)):
            super().visit(op)

    def raised(self, op: ops.Load) -> bool:
        b, self.boxes = self.b, Boxes(self.program, self.progressions)
        self.corners: dict[Value, Value] = {}
        if op.padding.shape and op.padding.constant is None:
            return False
        if (found := self.of_indices(op) or self.of_pointers(op)) is None:
            return False
        # `axes` holds the tile's axis for each of the window's long ones.
        window, axes = found
        loaded = b.make(ops.LoadTile, Type(op.result.dtype, window.shape), window, self.corner(op.padding))
        loaded = b.reshape(loaded, tuple(op.result.shape[axis] for axis in axes))
        if axes != sorted(axes):
            order = tuple(map(axes.index, sorted(axes)))
            shape = tuple(loaded.shape[axis] for axis in order)
            loaded = b.make(ops.Permute, loaded.type.reshaped(shape), loaded, order)
        b.emit(ops.Reshape, op.result, loaded)
        return True

    def of_indices(self, op: ops.Load) -> tuple[ops.Window, list[int]] | None:
        """If each index is the same for the whole tile, or counts along one of its axes."""
        b, boxes, view, shape = self.b, self.boxes, op.access.view, op.result.shape
        forms = [form for index in op.access.indices if (form := boxes.affine(index))]
        axes = [axis for form in forms for axis in form.strides]
        if len(forms) < view.rank or sorted(axes) != [
            axis for axis, length in enumerate(shape) if length > 1
        ]:
            return None
        if any(list(form.strides.values()) not in ([], [number(1)]) for form in forms):
            return None
        if (box := boxes.box([op.access.mask])) is None:
            return None
        # The window pads what lies before the array, and nothing else at that end.
        corners = {axis: form.base for form in forms for axis in form.strides}
        if any(boxes.bounds(corners[a] + start).high > 0 for a, each in box.starts.items() for start in each):
            return None
        origin, extents, lengths = [], [], []
        for form, extent in zip(forms, view.shape, strict=True):
            ends = [form.base + stop for axis in form.strides for stop in box.stops[axis]]
            for end in (end for end in ends if end != self.polynomial_of(extent)):
                extent = b.index(b.apply("max", b.apply("min", self.computed(end), extent), 0))
            extents.append(extent)
            lengths.append(next((shape[axis] for axis in form.strides), 1))
            origin.append(clamped_origin(b, self.computed(form.base), lengths[-1], extent))
        valid = self.all_hold([each for each in box.conditions if not self.is_bound(each, op)], view.valid)
        view = replace(view, shape=tuple(extents), valid=valid)
        return ops.Window(view, tuple(origin), tuple(lengths), False, op.access.unsafe), axes

    def of_pointers(self, op: ops.Load) -> tuple[ops.Window, list[int]] | None:
        """If the offsets into a flat array have strides, and have been checked."""
        b, boxes, array, shape = self.b, self.boxes, op.access.view, op.result.shape
        if array.rank != 1 or array.strides[0].constant != 1 or self.program.index_dtype is not i32:
            return None
        masks = [each for each in boxes.conjuncts(op.access.mask) if not self.is_bound(each, op)]
        form, box = boxes.affine(op.access.indices[0], ignoring_wraps=True), boxes.box(masks)
        check = self.check_of(op, masks)
        # With no check and no bounds in its mask, the launch has shown that the offsets are in the array.
        is_proved = len(masks) == len(list(boxes.conjuncts(op.access.mask))) and self.program.is_triton
        if form is None or box is None or not (check or is_proved):
            return None
        axes = sorted(form.strides, key=lambda axis: form.strides[axis].constant == 1)
        if sorted(axes) != [axis for axis, length in enumerate(shape) if length > 1] or not axes:
            return None
        if any(boxes.bounds(start).high > 0 for starts in box.starts.values() for start in starts):
            return None
        strides, limits = (
            [form.strides[axis] for axis in axes],
            [self.limit(box, axis, shape[axis]) for axis in axes],
        )
        if None in limits or not all(Interval(0, 2**31 - 1).contains(boxes.bounds(each)) for each in strides):
            return None
        extents, origin = zip(*filter(None, limits), strict=True)
        offset = reduce(Polynomial.__sub__, map(Polynomial.__mul__, origin, strides), form.base)
        if offset != form.base and boxes.bounds(offset).low < 0:
            return None

        first = last = self.computed(form.base)
        is_wanted = self.all_hold(box.conditions, array.valid)
        for axis, stride, extent, start in zip(axes, strides, extents, origin, strict=True):
            count = b.apply("min", self.computed(extent - start), shape[axis])
            is_wanted = b.both(is_wanted, b.apply("gt", count, 0))
            last = b.apply("add", last, b.apply("mul", b.apply("sub", count, 1), self.computed(stride)))
        valid = self.all_hold(box.conditions, array.valid)
        if check:
            starts_inside = b.apply("ge", first, 0)
            is_inside = b.both(starts_inside, b.apply("lt", last, array.shape[0]))
            outlier = b.cast(b.select(starts_inside, last, first), op.access.indices[0].dtype)
            check_of_box = replace(check, condition=b.either(b.apply("not", is_wanted), is_inside))
            self.keep(substitute(check_of_box, lambda value: outlier if value.shape else value))
            self.replaced_checks.add(check)
            valid = b.both(is_wanted, is_inside)

        def indices(polynomials: Sequence[Polynomial]) -> tuple[Value, ...]:
            return tuple(self.computed(each, i32) for each in polynomials)

        start = b.plus(array.offset, self.computed(offset, i32))
        view = View(array.name, array.base, start, indices(extents), indices(strides), valid)
        return ops.Window(
            view, indices(origin), tuple(shape[axis] for axis in axes), True, op.access.unsafe
        ), axes

    def limit(self, box: Box, axis: int, length: int) -> tuple[Polynomial, Polynomial] | None:
        """An extent that the host knows, and an origin, which together allow what the box does."""
        if not (stops := box.stops[axis]):
            return number(length), number(0)
        inputs = [value for value in self.program.inputs if value.dtype is i32 and not value.type.points_to]
        for extent in (*map(self.polynomial_of, inputs), number(stops[0].terms.get((), 0))):
            origin = extent - stops[0]
            is_gone = origin.terms.keys().isdisjoint(extent.terms) and i32.holds(extent.constant or 0)
            if len(stops) == 1 and is_gone and self.boxes.bounds(origin).low >= 0:
                return extent, origin
        return None

    # Recognising bounds and checks

    def is_bound(self, mask: Value, op: ops.Load) -> bool:
        """Whether the mask is `index >= 0` or `index < extent`, for one of the load's own indices."""
        if not isinstance(test := self.boxes.maker(mask), ops.Elementwise) or test.name not in ("ge", "lt"):
            return False
        form = partial(self.boxes.affine, ignoring_wraps=True)
        tested, limit = map(form, test.operands)
        return tested is not None and any(
            tested == form(index) and limit == (Affine(number(0)) if test.name == "ge" else form(extent))
            for index, extent in zip(op.access.indices, op.access.view.shape, strict=True)
        )

    def check_of(self, op: ops.Load, masks: list[Value]) -> ops.Check | None:
        """The check just before a load, if it says that each offset which `masks` select is in the array."""
        boxes, earlier = self.boxes, reversed(self.b.region)
        check = next((each for each in earlier if not isinstance(each, ops.Pure)), None)
        if not isinstance(check, ops.Check) or check.kind != "index":
            return None
        selected, inside = TRUE, check.condition
        match boxes.maker(inside):
            case ops.Elementwise(_, "or", (unselected, inside)):
                match boxes.maker(unselected):
                    case ops.Elementwise(_, "not", (selected,)):
                        pass
                    case _:
                        return None
        bounds = list(boxes.conjuncts(inside))
        names = {getattr(boxes.maker(each), "name", "") for each in bounds if self.is_bound(each, op)}
        is_same_mask = set(boxes.conjuncts(selected)) - {op.access.view.valid} == set(masks)
        return check if is_same_mask and len(bounds) == 2 and names == {"ge", "lt"} else None

    # Emitting scalars

    def polynomial_of(self, scalar: Value) -> Polynomial:
        form = self.boxes.affine(scalar)
        assert form is not None
        return form.base

    def all_hold(self, masks: list[Value], also: Value) -> Value:
        return reduce(self.b.both, map(self.corner, masks), also)

    def computed(self, polynomial: Polynomial, dtype: DType = i64) -> Value:
        b, terms = self.b, []
        for factors, coefficient in polynomial.terms.items():
            values = [b.coerce(self.corner(factor), dtype) for factor in factors]
            if coefficient != 1 or not values:
                values.append(b.cast(coefficient, dtype))
            terms.append(reduce(partial(b.apply, "mul"), values))
        return reduce(partial(b.apply, "add"), terms) if terms else b.cast(0, dtype)

    def corner(self, value: Value) -> Value:
        """The first element of a tile, as a scalar."""
        if not value.shape:
            return value
        if value not in self.corners:
            op, kind = self.boxes.maker(value), value.type.reshaped(())
            if value.constant is not None or isinstance(op, ops.Iota):
                self.corners[value] = Value(kind, constant=value.constant if op is None else 0)
            elif isinstance(op, ops.Elementwise):
                self.corners[value] = self.b.raw(op.name, kind, *map(self.corner, op.operands))
            else:
                self.corners[value] = self.corner(operands(op)[0])
        return self.corners[value]
