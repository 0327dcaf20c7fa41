"""Builds expressions and calls. An expression is read for its value, or for the place that it names."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from playground.frontend.core.compilation import DEEPEST_CALL
from playground.frontend.core.control import NO_VALUE, Exit
from playground.ir import control as plain_loops
from playground.ir.types import DType, boolean
from playground.ir.values import FALSE, TRUE, Access, Value, View

from .. import library, nodes
from . import arithmetic, memory, objects
from .context import Frame
from .objects import Memory, Place, Pointer, dtype_of
from .storage import Storage

# An array with more numbers than this is zeroed by a loop.
_MOST_ZEROED_ONE_BY_ONE = 32


class Reader(Storage):
    """A number is a Value, a pointer a Pointer, and a struct a tuple of those, with one for each leaf."""

    @abstractmethod
    def statement(self, node: nodes.Statement | None) -> Any: ...

    # Values

    def value(self, node: nodes.Expression) -> Any:
        self.compilation.count_steps()
        b, outer = self.b, self.b.span
        b.span = self.span(node.at)
        try:
            return self._value(node)
        finally:
            b.span = outer

    def _value(self, node: nodes.Expression) -> Any:
        match node:
            case nodes.Constant(type=nodes.PointerType(pointee=pointee)):
                return objects.null(pointee)
            case nodes.Constant():
                self.require_held(node.type)
                return self.b.cast(node.value, dtype_of(node.type))
            case nodes.Convert(type=nodes.VOID):
                return self.discard(node.operand)
            case nodes.Convert():
                return arithmetic.converted(self, self.value(node.operand), node.type, node.offset)
            case nodes.Unary():
                return arithmetic.unary(self, node.operator, self.value(node.operand))
            case nodes.Binary():
                return self._binary(node)
            case nodes.Assign():
                return self._assign(node)[1]
            case nodes.Conditional():
                arms = (partial(self.value, arm) for arm in (node.then, node.otherwise))
                return self.branch(self.value(node.test), *arms)
            case nodes.AddressOf(type=nodes.PointerType(pointee=pointee)):
                return objects.in_units(self.b, self.place(node.operand).pointer, objects.unit_of(pointee))
            case nodes.FunctionName():
                return self.pointer_to(node.function, nodes.VOID)
            case nodes.This():
                return self._this().pointer
            case nodes.Call():
                return self._call(node)
            case nodes.Name(variable=nodes.Variable(storage="builtin")):
                return library.variable(self, node.variable)
            case nodes.Member(operand=nodes.Name(variable=nodes.Variable(storage="builtin")) as whole):
                offsets = [leaf.offset for leaf in whole.type.leaves]
                return self.value(whole)[offsets.index(node.offset)]
            case nodes.Lacking():
                raise self.lacks(node.what)
        return memory.load(self, self._place(node))

    def discard(self, node: nodes.Expression) -> Any:
        """Builds only its side effects: `a[i];` reads nothing."""
        (self.place if node.is_place else self.value)(node)
        return NO_VALUE

    def _binary(self, node: nodes.Binary) -> Any:
        if node.operator == ",":
            self.discard(node.left)
            return self.value(node.right)
        # A sum of hundreds of terms nests too deeply for recursion.
        chain = [node]
        while isinstance(inner := chain[-1].left, nodes.Binary) and inner.operator != ",":
            chain.append(inner)
        left = self.value(inner)
        for link in reversed(chain):
            with self.b.at(self.span(link.at)):
                left = self._with_right_side(left, link)
        return left

    def _with_right_side(self, left: Any, node: nodes.Binary) -> Any:
        right = partial(self.value, node.right)
        if node.operator == "&&":
            return self.control.branch(left, right, lambda: FALSE)
        if node.operator == "||":
            return self.control.branch(left, lambda: TRUE, right)
        return arithmetic.binary(self, node.operator, left, right(), (node.left.type, node.right.type))

    def _assign(self, node: nodes.Assign) -> tuple[Place, Any]:
        """The right side comes first, as C++17 says."""
        new = old = self.value(node.value)
        place = self.place(node.target)
        if node.operator:
            with self.b.at(self.span(node.target.at)):
                old = memory.load(self, place)
            new = arithmetic.binary(self, node.operator, old, new, (place.type, node.value.type))
            new = arithmetic.converted(self, new, place.type)
        with self.b.at(self.span(node.target.at)):
            memory.store(self, place, new)
        return place, old if node.gives_old_value else new

    # Places

    def place(self, node: nodes.Expression) -> Place:
        """What is not an object already is put in a temporary."""
        with self.b.at(self.span(node.at)):
            return self._place(node)

    def _place(self, node: nodes.Expression) -> Place:
        place = self._named(node)
        if place is None:
            self.initialise(place := self.temporary(node, node.type), node)
        return (
            place if place.is_volatile == node.is_volatile else replace(place, is_volatile=node.is_volatile)
        )

    def _named(self, node: nodes.Expression) -> Place | None:
        match node:
            case nodes.Name(variable=variable) if variable.storage != "builtin":
                if variable.storage != "local":
                    return self.outside_functions(variable)
                return self.frame.places.get(variable) or self._captured(variable)
            case nodes.Dereference(operand=nodes.Name(variable=variable)) if self._is_captured(variable):
                return self._captured(variable)
            case nodes.Dereference(operand=nodes.This()):
                return self._this()
            case nodes.Dereference():
                return Place(self.value(node.operand), node.type)
            case nodes.Member():
                return memory.member(self, self.place(node.operand), node.type, node.offset)
            case nodes.Index():
                return self._element(node)
            case nodes.String():
                return self.string(node)
            case nodes.Assign(gives_old_value=False):
                return self._assign(node)[0]
            case nodes.Binary(operator=","):
                self.discard(node.left)
                return self.place(node.right)
            case nodes.Conditional(is_place=True):
                arms = (partial(self._address, arm) for arm in (node.then, node.otherwise))
                return Place(self.branch(self.value(node.test), *arms), node.type)
            case nodes.Lacking():
                raise self.lacks(node.what)
        return None

    def _address(self, node: nodes.Expression) -> Pointer:
        return self.place(node).pointer

    def _element(self, node: nodes.Index) -> Place:
        is_array = isinstance(node.base.type, nodes.ArrayType)
        whole = self.place(node.base) if is_array else Place(self.value(node.base), node.type)
        index, subscripts = self.value(node.index), whole.subscripts
        self.require_held(node.type)
        if index.dtype is boolean:
            index = self.b.index(index)
        if subscripts is not None:
            (target,) = whole.pointer.targets
            is_own_axis = isinstance(target, Memory) and len(subscripts) < target.rank
            subscripts = (*subscripts, index) if is_own_axis else None
        return Place(objects.moved(self.b, whole.pointer, index, node.type.size), node.type, subscripts)

    def _is_captured(self, variable: nodes.Variable) -> bool:
        return variable.storage == "local" and variable not in self.frame.places

    def _captured(self, variable: nodes.Variable | None) -> Place:
        """The object that a lambda has captured, or its own copy of that. None stands for `*this`."""
        closure = self.frame.this
        if closure is None or variable not in getattr(closure.type, "captures", ()):
            raise self.lacks(f"this use of {variable.name if variable else 'this'}")
        assert isinstance(closure.type, nodes.Record)
        held = closure.type.captures[variable]
        place = memory.member(self, closure, held.type, held.offset)
        if isinstance(held.type, nodes.PointerType) and (held.type.is_reference or variable is None):
            return Place(memory.load(self, place), held.type.pointee)
        return place

    def _this(self) -> Place:
        this = self.frame.this
        return self._captured(None) if this is None or getattr(this.type, "captures", None) else this

    def initialise(self, place: Place, node: nodes.Expression) -> None:
        with self.b.at(self.span(node.at)):
            match node:
                case nodes.Aggregate():
                    if node.is_zeroed and not _is_complete(node):
                        self._zero(place)
                    for offset, part in node.parts:
                        self.initialise(memory.member(self, place, part.type, offset), part)
                case nodes.Construct():
                    self.call(node.constructor, [place.pointer, *map(self.value, node.arguments)])
                case nodes.DefaultMember():
                    outer, self.frame.this = (
                        self.frame.this,
                        memory.member(self, place, node.owner, node.offset),
                    )
                    self.initialise(place, node.value)
                    self.frame.this = outer
                case nodes.String() if place.type.size > node.type.size:
                    self.initialise(place, replace(node, type=place.type))
                case _:
                    memory.store(self, place, self.value(node))

    def _zero(self, place: Place) -> None:
        element = objects.element_of(place.type)
        count = place.type.size // element.size
        if count <= _MOST_ZEROED_ONE_BY_ONE or not all(isinstance(t, Memory) for t in place.pointer.targets):
            memory.store(self, place, self.zero(place.type))
            return
        with plain_loops.counting(self.b, "zeroed", self.b.value(count)) as index:
            pointer = objects.moved(self.b, place.pointer, index, element.size)
            memory.store(self, Place(pointer, element), self.zero(element))

    # Calls

    def _call(self, node: nodes.Call) -> Any:
        if isinstance(node.callee, nodes.FunctionName):
            return self.call(node.callee.function, list(map(self.value, node.arguments)))
        pointer, arguments = self.value(node.callee), list(map(self.value, node.arguments))

        def call(targets: list[Any]) -> Any:
            if not isinstance(targets[0], nodes.Function):
                raise self.lacks("a call of something that is not a function")
            return self.call(targets[0], arguments)

        return memory.for_each_target(self, pointer, call, node.type)

    def call(self, function: nodes.Function, arguments: Sequence[Any], is_kernel: bool = False) -> Any:
        is_library = function.at.file not in self.sources or function.name.startswith("__builtin_")
        if function.body is None:
            if not is_library:
                raise self.lacks(f"a call of {function.name}, which is declared but not defined")
            result = library.call(self, function, list(arguments))
            return (
                arithmetic.converted(self, result, function.result)
                if isinstance(result, Value)
                else result or ()
            )
        if sum(frame.function is function for frame in self.frames) > DEEPEST_CALL:
            raise self.lacks("recursion that does not end while compiling")
        frame = Frame(None if is_kernel else self.b.span, is_library, function)

        def body(return_: Exit | None) -> Any:
            frame.return_ = return_
            with (
                self.scope(),
                self.b.opted_out(self.opt_out_before(function.at.file, function.lines[0])),
            ):
                for parameter, argument in zip(function.parameters, arguments, strict=False):
                    if parameter is function.this:
                        frame.this = Place(argument, getattr(parameter.type, "pointee"))  # noqa: B009
                        continue
                    place = self.local(parameter, parameter.name, parameter.type, is_set=True)
                    memory.store(self, frame.places.setdefault(parameter, place), argument)
                self.statement(function.body)
            return self.garbage(function.result, f"the result of {function.name}")

        self.frames.append(frame)
        try:
            return body(None) if is_kernel else self.control.block(body, is_function=True)
        finally:
            self.frames.pop()

    # For the library

    def assign(self, node: nodes.Expression, item: Any) -> None:
        memory.store(self, self.place(node), arithmetic.converted(self, item, node.type))

    def atomic(self, pointer: Pointer, dtype: DType, use: Callable[[Access], Value]) -> Any:
        type_ = nodes.Scalar(dtype.name, dtype.itemsize, dtype.itemsize, dtype.name)
        return memory.atomic(self, Place(objects.in_units(self.b, pointer, dtype.itemsize), type_), use)

    def view(self, pointer: Pointer, dtype: DType) -> tuple[View, Value]:
        return memory.flat_view(self, pointer, dtype)

    def for_each_text(self, pointer: Pointer, use: Callable[[Pointer], Any]) -> None:
        """Branches on which string literal it points to, as in `ok ? "yes" : "no"`."""

        def among(first: Any, *others: Any) -> Any:
            one = replace(self.pointer_to(first, nodes.BYTE), offset=start)
            if not others:
                use(one)
                return NO_VALUE
            is_first = self.b.apply("eq", pointer.which, one.which)
            return self.control.branch(is_first, partial(among, first), partial(among, *others))

        start = pointer.offset
        among(*sorted(pointer.targets, key=self.numbers.__getitem__) or [None])

    def text(self, pointer: Pointer) -> str:
        """The string literal that it points to."""
        target, *others = pointer.targets or [None]
        if others or not isinstance(target, Memory) or target.text is None or pointer.offset.constant is None:
            raise self.lacks("a string that is not a literal")
        return target.text[int(pointer.offset.constant) :].partition(b"\0")[0].decode("utf-8", "replace")


def _is_complete(node: nodes.Expression) -> bool:
    """Whether it sets every byte of its object."""
    if isinstance(node, nodes.Aggregate):
        return sum(part.type.size for _, part in node.parts if _is_complete(part)) == node.type.size
    return not isinstance(node, nodes.Construct)
