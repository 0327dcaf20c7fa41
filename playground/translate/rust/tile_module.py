"""A tile kernel as a cutile-rs module."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Self

from playground.ir import ops
from playground.ir.types import DTYPES, Shape, Type, i32, tf32
from playground.ir.values import TRUE, Access, Address, Field, Value
from playground.ir.walk import view_of, walk, writes

from ..decompile.generics import Generics
from ..decompile.idioms import axes_of, recognise
from ..decompile.jumps import without_jumps
from ..decompile.nodes import Call, Formula, LoadPart, Routine, StorePart, Symbol, Term, shape_of, value_of
from ..decompile.outlining import outline
from ..decompile.recording import Recording
from ..decompile.text import INDENT, OPERATORS, Code, Rank, binary, call, digits, words
from ..decompile.writer import Input
from ..subject import Output
from .statements import KEYWORDS, RustUnit, RustWriter, assertion_text, quoted
from .tile_rules import CONVERSIONS, DIALECT, FUNCTIONS, TileRules, is_short, pointer_arrays

_DTYPES = {dtype.name: dtype for dtype in DTYPES}
_RESERVED = (
    *KEYWORDS,
    *FUNCTIONS,
    *words(
        "kernels constant iota select mma min max permute bitcast ceil_div scan reshape broadcast cat extract"
    ),
    *words("reduce num_tiles load_tile store_tile pack unpack coord zip tensor"),
)
_ROUNDED = ("rounding::NearestEven", "ftz::Disabled")
_MODES = {
    "sqrt": _ROUNDED,
    "fma": _ROUNDED,
    "rsqrt": _ROUNDED[1:],
    "exp2": _ROUNDED[1:],
    "exp2_ftz": ("ftz::Enabled",),
}
_DIVISIONS = {"floor_div": ("/", Rank.PRODUCT), "trunc_mod": ("%", Rank.PRODUCT)}
_REDUCTIONS = {"add": "sum", "mul": "prod"}
_PADDINGS = {"-0.0": "NegZero", "nan": "Nan", "inf": "PosInf", "-inf": "NegInf"}
_ORDERS = {"relaxed": "Relaxed", "acquire": "Acquire", "release": "Release"}
_SCOPES = {"block": "TileBlock", "device": "Device", "system": "System"}
_POINTER = "{} is a raw pointer, since a Tensor gives only whole tiles on a grid."


def write(recording: Recording, generics: Generics) -> Output:
    body = recognise(recording)
    pointers = pointer_arrays(recording, body)
    body = TileRules(recording, pointers).settle(body)
    unit = TileUnit(recording, generics, body, pointers)
    kernel = TileWriter(unit, outline(recording, body, stays=unit.is_ordered_by_token))
    text = kernel.text()
    if recording.subject.header.contract is not None:
        unit.note("The contract is left out.")
    parts = [["use cutile::core::*;"], unit.constants(), *unit.helpers.values(), text]
    return unit.output(
        unit.in_module(["#[cutile::module]", "mod kernels {"], parts), "rust", DIALECT, kernel.passed
    )


class TileUnit(RustUnit):
    dialect = DIALECT

    def __init__(
        self, recording: Recording, generics: Generics, body: ops.Region, pointers: set[Value]
    ) -> None:
        super().__init__(recording, generics, body, _RESERVED)
        self.pointers = pointers
        self.symbol_types = dict.fromkeys(generics.values(), "i32")
        accesses = Counter(view.base for op in walk(body) if (view := view_of(op)))
        looped = {op for loop in walk(body) if isinstance(loop, ops.For | ops.Loop) for op in walk(loop.body)}
        # Accesses through a pointer have no order but the one that their tokens give them.
        self.ordered = {
            view.base
            for op in walk(body)
            if writes(op) and (view := view_of(op)) and (accesses[view.base] > 1 or op in looped)
        }
        # Whether the elements of a tile ever meet, so that what pads it matters.
        self.mixes = any(
            isinstance(
                op, ops.Reduce | ops.Scan | ops.Mma | ops.Permute | ops.Reshape | ops.Store | ops.Atomic
            )
            or (isinstance(op, StorePart) and op.at is not None)
            for op in walk(body)
        )
        self.mixes |= (
            len({view.buffers[0] for view in self.program.arrays.values() if view.buffers[0].piece}) > 1
        )

    def is_ordered_by_token(self, op: ops.Op) -> bool:
        view = view_of(op)
        return view is not None and view.base in self.ordered

    def literal(self, symbol: Symbol) -> str:
        return str(digits(symbol.value, _DTYPES[self.symbol_types[symbol]]))


class TileWriter(RustWriter[TileUnit]):
    has_choice = False
    most_nested = 7

    def __init__(self, unit: TileUnit, routine: Routine) -> None:
        # What is named once, at the top of the function: the name of each, by its definition.
        self._opening: dict[str, str] = {}
        self._lets: list[str] = []
        super().__init__(unit, routine)

    def prepare(self) -> None:
        self.routine.body = without_jumps(self.routine.body)

    def may_nest(self, op: ops.Op, user: ops.Op) -> bool:
        """The JIT learns the type of some results only from a `let`."""
        if isinstance(op, ops.Elementwise):
            is_logic = op.name == "select" and not op.result.shape and self.as_logic(*op.operands)
            return op.name not in (*CONVERSIONS, "select") or bool(is_logic)
        if isinstance(op, ops.Permute):
            return len(op.axes) == 2
        if isinstance(op, ops.Reshape):
            return bool(op.result.shape)
        if isinstance(op, LoadPart):
            # Reading an output borrows it, as the store around that would.
            return not op.view.buffers[0].piece
        return not isinstance(op, ops.Reduce | ops.Iota | ops.Load | ops.Atomic | ops.Scan | ops.Mma | Call)

    def _once(self, wanted: str, definition: str, hazard: str = "") -> str:
        """`definition` has `{}` where the name goes."""
        if definition not in self._opening:
            name = self._opening[definition] = self.fresh(wanted)
            hazards, self.hazards = self.hazards, [hazard] * bool(hazard)
            self.emit(definition.replace("{}", name, 1))
            self.lines.insert(
                (len(self._opening) - 1) * (wanted != "pid"), INDENT + self.lines.pop().lstrip()
            )
            self.hazards = hazards
        return self._opening[definition]

    def _temporary(self, wanted: str) -> str:
        """A name that lasts for one statement of the original."""
        self._lets.append(self.fresh(wanted))
        return self._lets[-1]

    def taken(self) -> set[str]:
        return {*super().taken(), *self._opening.values(), *self._lets}

    # Types and constants

    def _lengths(self, shape: Shape) -> str:
        """The JIT compares some types by their text, so a length has one spelling everywhere."""
        return ", ".join(map(self._length, self.unit.symbols.lengths(shape, by_value=True)))

    def _length(self, term: Term) -> str:
        # It confuses a constant of one letter with the generics of its own functions.
        is_safe = isinstance(term, Symbol) and (term.is_generic or len(term.name) > 1)
        return str(self.term(term, "i32") if is_safe else value_of(term))

    def shape(self, shape: Shape) -> str:
        return f"const_shape![{self._lengths(shape)}]"

    def type_of(self, value: Value) -> str:
        return (
            f"Tile<{value.dtype}, {{ [{self._lengths(value.shape)}] }}>" if value.shape else value.dtype.name
        )

    def number(self, number: float, kind: str) -> Code:
        if kind == "bool":
            return Code("true" if number else "false")
        if math.isinf(number):
            return Code(f"{kind}::{'INFINITY' if number > 0 else 'NEG_INFINITY'}")
        code = digits(number, _DTYPES[kind])
        text = str(int(number)) if "x" in code.text else code.text
        return Code(text + kind * (kind != "i32"), code.rank)

    def term(self, term: Term, kind: str) -> Code:
        term = self.visible(term)
        if isinstance(term, Formula) and kind == "i32":
            return self.formula(term, kind)
        has_literals = kind in ("i32", "f32", "f64")
        if isinstance(term, Symbol) and has_literals and self.unit.symbol_types.get(term, kind) == kind:
            return Code(self.symbol(term, kind)[0])
        return self.number(value_of(term), kind)

    def extreme(self, name: str, left: Code, right: Code, kind: str) -> Code:
        return call(name, left, right)

    def value(self, value: Value, kind: str = "") -> Code:
        if value.constant is not None:
            return self._constant(value)
        if value in self.nested:
            return self.expression(self.nested[value])
        if value not in self.lengths:
            return Code(self.slots[value].name)
        view, axis = self.lengths[value]
        if view.base not in self.unit.pointers:
            return Code(f"{self.array(view.base)}.shape()[{axis}]")
        return Code(self.length_parameter(value))

    def _constant(self, value: Value, is_declared: bool = False) -> Code:
        """The JIT finds the type of `constant` only in a `let`."""
        code = self.term(self.unit.symbols.term(value), value.dtype.name)
        if not value.shape:
            return code
        if not re.match(r"-?\d[\w.+-]*$|f\d\d::|true$|false$", code.text):
            return self._spread(code, value.shape)
        if is_declared:
            return call("constant", code, self.shape(value.shape))
        if is_short(value):
            return call("broadcast_scalar", code.text + "i32" * (value.dtype is i32), self.shape(value.shape))
        name = self._temporary(
            {math.inf: "infinity", -math.inf: "minus_infinity"}.get(value.constant or 0, "number")
        )
        self.emit(f"let {name}: {self.type_of(value)} = {self._constant(value, is_declared=True)};")
        return Code(name)

    def initial(self, value: Value, kind: str) -> Code:
        return self.value(value) if value.constant is None else self._constant(value, is_declared=True)

    def _spread(self, scalar: Code, shape: Shape) -> Code:
        if scalar.text.isidentifier():
            return call(f"{scalar}.broadcast", self.shape(shape))
        return call(
            "broadcast_scalar", scalar.text + "i32" * scalar.text.lstrip("-").isdigit(), self.shape(shape)
        )

    def statement(self, op: ops.Op) -> None:
        self._lets.clear()
        super().statement(op)

    # Arithmetic

    def logical_not(self, code: Code) -> Code:
        return binary(code, "==", Code("false"), Rank.COMPARE)

    def _elementwise(self, op: ops.Elementwise) -> Code:
        name, is_tile, dtype = op.name, bool(op.result.shape), op.operands[-1].dtype
        given = [self.value(value) for value in op.operands]
        if name == "select":
            if is_tile:
                return call("select", *given)
            if logic := self.as_logic(*op.operands):
                return binary(
                    given[0], *{"and": ("&&", given[1], Rank.AND), "or": ("||", given[2], Rank.OR)}[logic[0]]
                )
            return Code(f"if {given[0]} {{ {given[1]} }} else {{ {given[2]} }}", Rank.CHOICE)
        if name in ("cast", "truncate", "tf32"):
            return self._conversion(op, given[0])
        if is_tile and name in ("eq", "ne", "lt", "le", "gt", "ge", "min", "max"):
            return call(f"{name}_tile", *given)
        if name in OPERATORS or name in _DIVISIONS:
            symbol, rank = (OPERATORS | _DIVISIONS)[name]
            return binary(given[0], symbol, given[1], rank)
        if name in ("neg", "abs"):
            return call(name + ("f" if dtype.is_float else "i"), *given)
        renamed = {"cdiv": "ceil_div", "mulhi": "mulhii", "exp2_ftz": "exp2"}
        return call(renamed.get(name, name), *given, *_MODES.get(name, ()))

    def _conversion(self, op: ops.Elementwise, code: Code) -> Code:
        source, target = op.operands[0].dtype, op.result.dtype
        if op.name == "tf32":
            rounded = self._temporary("rounded")
            kind = self.type_of(Value(Type(tf32, op.result.shape)))
            self.emit(f"let {rounded}: {kind} = convert_tile({code});")
            return call("convert_tile", rounded)
        if source.is_float or target.is_float:
            return call("convert_tile" if op.result.shape else "convert_scalar", code)
        return (
            call("exti", code)
            if target.bits > source.bits
            else call("trunci", code, "overflow::NoUnsignedWrap")
        )

    def expression(self, op: ops.Op, kind: str = "") -> Code:
        match op:
            case ops.Elementwise():
                return self._elementwise(op)
            case ops.Special(_, name):
                wanted, function = (
                    ("pid", "get_tile_block_id") if "Idx" in name else ("grid", "get_num_tile_blocks")
                )
                triple = self._once(wanted, f"let {{}}: (i32, i32, i32) = {function}();")
                return Code(f"{triple}.{'xyz'.index(name[-1])}")
            case ops.Iota(result):
                return call("iota", self.shape(result.shape))
            case ops.Broadcast(result, source) if not source.shape:
                return self._spread(self.value(source), result.shape)
            case ops.Broadcast(result, source) | ops.Reshape(result, source):
                code = call(
                    f"{self.value(source).at(Rank.ATOM)}.{type(op).__name__.lower()}",
                    self.shape(result.shape),
                )
                return code if result.shape else call("tile_to_scalar", code)
            case ops.Permute(_, source, axes):
                if len(axes) == 2:
                    return Code(f"{self.value(source).at(Rank.ATOM)}.transpose()")
                return call("permute", self.value(source), f"const_array!{list(axes)}")
            case ops.Reduce(_, source, axis, combine):
                return call(f"reduce_{_REDUCTIONS.get(combine, combine)}", self.value(source), axis)
            case ops.Scan(result, source, axis, combine, reverse):
                given = (self.value(source), axis, f"reverse::{'Reverse' if reverse else 'Forward'}")
                identity = self.number(int(combine == "mul"), result.dtype.name)
                return call("scan", *given, identity, f"|total, next| total {OPERATORS[combine][0]} next")
            case ops.Mma(_, a, b, accumulator):
                tiles = [self.value(value) for value in (a, b, accumulator)]
                if a.dtype.is_float:
                    return call("mma" if len(a.shape) == 2 else "mmaf", *tiles)
                return call("mmai", *tiles, *(f"signedness::{v.dtype.kind.capitalize()}" for v in (a, b)))
            case LoadPart():
                return self._load_part(op)
            case ops.Load() | ops.Atomic():
                return self._through_pointers(op)
            case Call():
                return self.call(op)
        raise self.refusal(op, f"spelling for `{op.span.text}`")

    def steps(self, op: ops.For) -> str:
        span = f"{self.value(op.start).at(Rank.SUM)}..{self.value(op.stop).at(Rank.SUM)}"
        return (
            span
            if op.step.constant == 1
            else f"({span}).step_by({self.value(op.step).at(Rank.CAST)} as usize)"
        )

    # Memory

    def _index(self, op: LoadPart | StorePart) -> str:
        if op.at is not None:
            return f"[{', '.join(str(self.value(index)) for index in op.at)}]"
        blocks = (ops.Special(TRUE, f"blockIdx.{axis}", span=op.span) for axis in "xyz"[: op.view.rank])
        return f"[{', '.join(str(self.expression(block)) for block in blocks)}]"

    def _load_part(self, op: LoadPart) -> Code:
        name, shape, piece = self.array(op.view.base), self.shape(op.result.shape), op.view.buffers[0].piece
        padding = _PADDINGS.get(repr(op.padding.constant))
        axes = list(axes_of(op.view, self.unit.recording.root(op.view)) or ())
        order = f"const_array!{axes}" if axes != sorted(axes) else None
        if piece and padding:
            raise self.refusal(op, "padding but zero for an output", "Use where() with arange().")
        if piece and op.at is None:
            # Upstream leaves open what `load` pads with.
            return call("load_tile_like", name, name) if self.unit.mixes else Code(f"{name}.load()")
        if piece:
            self.hazards.append(f"Only `unsafe` reads a part of the piece of {name}.")
            return call(f"{name}.partition_mut({shape}).load", self._index(op))
        if not (padding or order) and (like := self.piece_like(op)) is not None:
            return call("load_tile_like", name, self.array(like.base))
        if padding:
            view = call(
                "make_partition_view",
                name,
                shape,
                f"padding::{padding}",
                order or "dim_map::Identity",
                f"get_tensor_token({name})",
            )
        else:
            view = (
                call(f"{name}.partition_permuted", shape, order)
                if order
                else call(f"{name}.partition", shape)
            )
        if op.view.buffers[0] in self.unit.program.written:
            # A view that is made now comes after the stores so far.
            tiles = self._temporary(f"{name}_tiles")
            self.emit(f"let {tiles}: {self._view_type('Partition', op)} = {view};")
        else:
            tiles = self._once(f"{name}_tiles", f"let {{}}: {self._view_type('Partition', op)} = {view};")
        return call(f"{tiles}.load", self._index(op))

    def _view_type(self, kind: str, op: LoadPart | StorePart) -> str:
        return f"{kind}<{op.view.dtype}, {{ [{self._lengths(shape_of(op))}] }}>"

    def _store_part(self, op: StorePart) -> None:
        name, tile = self.array(op.view.base), self.value(op.value)
        if op.at is None:
            self.simple(f"{name}.store({tile})")
            return
        tiles, shape, index = self.fresh(f"{name}_parts"), self.shape(op.value.shape), self._index(op)
        if op.view.buffers[0].piece:
            view = f"{name}.partition_mut({shape})"
        else:
            self.hazards.append(
                f"Any block may write any tile of {name}, where a partition gives each its own."
            )
            view = self.guarded(f"{name}.partition_full_mut({shape})")
        self.emit(f"let mut {tiles}: {self._view_type('PartitionMut', op)} = {view};")
        self.simple(f"{tiles}.store({tile}, {index})")

    def _pointers(self, access: Access) -> str:
        name, dtype, (offsets,) = self.array(access.view.base), access.view.dtype, access.indices
        base = self._once(
            f"{name}_base", f"let {{}}: PointerTile<*mut {dtype}, {{ [] }}> = pointer_to_tile({name});"
        )
        kind, pointers = (
            f"PointerTile<*mut {dtype}, {{ [{self._lengths(offsets.shape)}] }}>",
            self.fresh(f"{name}_at"),
        )
        code, ones = self.value(offsets), (1,) * len(offsets.shape)
        one = f"PointerTile<*mut {dtype}, {{ {list(ones)} }}>"
        self.emit(f"let {pointers}: {one} = {base}.reshape({self.shape(ones)});")
        if offsets.shape != ones:
            self.emit(f"let {pointers}: {kind} = {pointers}.broadcast({self.shape(offsets.shape)});")
        self.hazards.append(_POINTER.format(name))
        self.emit(f"let {pointers}: {kind} = {pointers}.offset_tile({code});")
        return pointers

    def _through_pointers(self, op: ops.Load | ops.Store | ops.Atomic) -> Code:
        access, name = op.access, self.array(op.access.view.base)
        pointers = self._pointers(access)
        mask = "None" if access.mask is TRUE else f"Some({self._named(access.mask, 'mask')})"
        token = (
            self._once(f"{name}_order", f"let mut {{}}: Token = new_token_unordered(); // of {name}")
            if access.view.base in self.unit.ordered
            else ""
        )
        after = f"Some({token})" if token else "None"
        weak = ("ordering::Weak", "None::<scope::TileBlock>", mask)
        if isinstance(op, ops.Store):
            stored = call("store_ptr_tko", pointers, self.value(op.value), *weak, after, "Latency::<0>")
            return Code(f"{token} = {stored}") if token else stored
        if isinstance(op, ops.Load):
            code = call("load_ptr_tko", pointers, *weak, "None", after, "Latency::<0>")
        else:
            order = (
                f"ordering::{_ORDERS.get(op.order, 'AcqRel')}",
                f"scope::{_SCOPES[op.scope]}",
                mask,
                after,
            )
            given = [self.value(value) for value in op.operands]
            if op.operation == "cas":
                code = call("atomic_cas_tko", pointers, *given, *order)
            else:
                code = call("atomic_rmw_tko", pointers, *given, f"atomic::{_atomic_mode(op)}", *order)
        pair = self.fresh(f"{name}_found")
        is_needed = bool(self.nesting.uses[op.result])
        self.emit(
            f"let {'_' * (not is_needed and not token)}{pair}: ({self.type_of(op.result)}, Token) = {code};"
        )
        if token:
            self.emit(f"{token} = {pair}.1;")
        return Code(f"{pair}.0" * is_needed)

    def _named(self, value: Value, wanted: str) -> str:
        code = self.value(value)
        if code.text.isidentifier():
            return code.text
        name = self._temporary(wanted)
        self.emit(f"let {name}: {self.type_of(value)} = {code};")
        return name

    def simple(self, text: str) -> None:
        if text:
            super().simple(text)

    def effect(self, op: ops.Op) -> None:
        match op:
            case StorePart():
                self._store_part(op)
            case ops.Store():
                self.simple(str(self._through_pointers(op)))
            case ops.Check(condition, _, message):
                self.emit(f"cuda_tile_assert!({self._named(condition, 'holds')}, {assertion_text(message)});")
            case ops.Print(message):
                text = "".join("{}" if isinstance(part, Field) else part for part in message)
                values = [self.value(part.value) for part in message if isinstance(part, Field)]
                self.emit(f"{call('cuda_tile_print!', quoted(text + chr(10)), *values)};")
            case _:
                raise self.refusal(op, f"spelling for `{op.span.text}`")

    # Signatures

    def parameter(self, key: Input) -> str:
        assert isinstance(key, Value)
        if key in self.lengths:
            return f"{self.length_parameter(key)}: i32"
        if not isinstance(key, Address):
            return self.scalar_parameter(key)
        view, name = self.unit.root(key), self.array(key)
        if key in self.unit.pointers:
            return f"{name}: *mut {key.dtype}"
        if piece := view.buffers[0].piece:
            return f"{name}: &mut Tensor<{key.dtype}, {{ [{self._lengths(piece)}] }}>"
        lengths = ", ".join(str(-1 if n.constant is None else n.constant) for n in view.shape)
        return f"{name}: &Tensor<{key.dtype}, {{ [{lengths}] }}>"

    def argument(self, key: Input, callee: Self) -> str:
        return self.array(key) if isinstance(key, Address) else super().argument(key, callee)

    def text(self) -> list[str]:
        self.region(self.storage.statements)
        if not self.is_kernel:
            return self.function([], "", self.helper_parameters())
        qualifier = "unsafe " * bool(self.unit.pointers)
        return self.function(["#[cutile::entry()]"], qualifier, self.kernel_parameters("i32"))


def _atomic_mode(op: ops.Atomic) -> str:
    dtype = op.result.dtype
    if op.operation in ("min", "max") and dtype.kind == "unsigned":
        return f"U{op.operation}"
    return (
        "AddF"
        if op.operation == "add" and dtype.is_float
        else op.operation.replace("exch", "xchg").capitalize()
    )
