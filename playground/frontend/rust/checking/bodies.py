"""Walks one function, and finds the type of each expression as far as that is evident."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from playground.frontend.rust import syntax
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.scopes import Definition
from playground.frontend.rust.types import (
    ArrayOf,
    Named,
    PointerTo,
    Reference,
    RustType,
    SliceOf,
    TupleOf,
    referent,
)

from . import kinds, operators
from .kinds import BOOL, FLOAT, INTEGER, USIZE, fits, is_number, words
from .operators import Mistake, require_fit
from .patterns import Patterns, is_constant
from .signatures import CalleeType, is_in_a_trait, members_of, method_of, signature_of

# The type of a closure that assigns to a variable from outside it.
_CHANGING_CLOSURE = Named("a closure")
_LEAVING = (
    syntax.BreakExpr,
    syntax.ReturnExpr,
    syntax.Try,
    syntax.Macro,
    syntax.FunctionCall,
    syntax.MethodCall,
)


@dataclass(frozen=True, eq=False)
class _TypedLocal:
    type: RustType
    mutable: bool
    # It is declared without a value, so even without `mut` it can be assigned once.
    is_deferred: bool = False


@dataclass(frozen=True)
class _Place:
    type: RustType
    # If it cannot be changed: the reason, and a remedy.
    frozen: tuple[str, str] | None = None


def check_function(frame: Frame, definition: Definition) -> None:
    node, checked = definition.node, definition.scope.crate.checked
    assert isinstance(node, syntax.Function)
    if node not in checked and node.body is not None:
        _BodyChecker(frame, definition, node).function(node.parameters, node.body, node.result)
        checked.add(node)


class _BodyChecker:
    def __init__(self, frame: Frame, definition: Definition, node: syntax.Function) -> None:
        self.frame, self.scope, impl = frame, definition.scope, definition.impl
        self.generics: dict[str, RustType] = {
            each.name: None for each in (*(impl.generics if impl else ()), *node.generics)
        }
        # A trait's own methods are for many types.
        self.generics["Self"] = self.written(impl.type) if impl and node in impl.items else None
        self.locals: dict[str, _TypedLocal] = {}
        # The deferred variables that every path to here has assigned, or will when a loop comes round.
        self.assigned: set[_TypedLocal] = set()
        self.result: RustType = None

    @contextmanager
    def at(self, node: syntax.Node) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            raise self.frame.certain_error(mistake.message, mistake.hint, at=node) from None

    @contextmanager
    def nested(self) -> Iterator[None]:
        outer = self.locals, self.assigned, self.scope, self.result
        self.locals, self.assigned = dict(self.locals), set(self.assigned)
        yield
        self.locals, self.assigned, self.scope, self.result = outer

    def written(self, node: syntax.Node | None) -> RustType:
        return kinds.written(self.scope, node, self.generics)

    def function(
        self,
        parameters: Sequence[syntax.Param],
        body: syntax.Node,
        result: syntax.Node | None,
        given: Sequence[RustType] = (),
    ) -> RustType:
        """A function, or a closure whose caller gives it parameters of these types."""
        with self.nested():
            for at, parameter in enumerate(parameters):
                is_given = parameter.type is None and at < len(given)
                self.bind(parameter.pattern, given[at] if is_given else self.written(parameter.type))
            self.result = self.written(result)
            found = self.require(body, self.result)
            return found if result is None else self.result

    # Patterns

    def patterns(self) -> Patterns:
        return Patterns(self.scope, self.signature)

    def bind(self, pattern: syntax.Node, kind: RustType, is_deferred: bool = False) -> None:
        for node, part in self.patterns().bindings(pattern, kind):
            if isinstance(node, syntax.Binding):
                if not is_constant(node):
                    self.locals[node.name] = _TypedLocal(
                        part, node.mutable and not node.by_reference, is_deferred
                    )
            elif is_number(part):
                with self.at(node):
                    raise Mistake(f"this pattern is for a reference, not for {words(part)}", "Remove the &.")

    def require_cover(self, patterns: Sequence[syntax.Node], kind: RustType, hint: str) -> None:
        if patterns and (missing := self.patterns().uncovered([[each] for each in patterns], [kind])):
            raise Mistake(f"no pattern here matches {missing[0]}", hint)

    # Expressions

    def require(self, node: syntax.Node, expected: RustType) -> RustType:
        kind = self.type_of(node, expected)
        while isinstance(node, syntax.BlockExpr) and node.tail is not None:
            node = node.tail
        with self.at(node):
            require_fit(expected, kind)
        return kind

    def type_of(self, node: syntax.Node, expected: RustType = None) -> RustType:
        """`expected` is a hint, for closures and for `into()`."""
        with self.at(node):
            match node:
                case syntax.Path() | syntax.FieldAccess() | syntax.Index() | syntax.Unary("*"):
                    return self.place(node).type
                case syntax.FunctionCall() | syntax.MethodCall() | syntax.Struct():
                    return self._call(node, expected)
                case (
                    syntax.BlockExpr()
                    | syntax.IfExpr()
                    | syntax.MatchExpr()
                    | syntax.While()
                    | syntax.ForExpr()
                ):
                    with self.nested():
                        return self._control(node, expected)
                case syntax.Let() | syntax.Assignment() | syntax.Matches() | syntax.ReturnExpr():
                    self._statement(node)
                    return None
                case syntax.Closure():
                    return self._closure(node, expected)
                case syntax.Item() | syntax.Macro():
                    return None
            return self._value(node)

    def _value(self, node: syntax.Node) -> RustType:
        match node:
            case syntax.Literal(value, suffix):
                if isinstance(value, str) or node.span.text.startswith("'"):
                    return None
                if suffix:
                    return Named(suffix) if is_number(Named(suffix)) else None
                return BOOL if isinstance(value, bool) else FLOAT if isinstance(value, float) else INTEGER
            case syntax.Tuple(elements):
                return TupleOf(tuple(map(self.type_of, elements)))
            case syntax.ArrayLiteral(elements):
                return ArrayOf(self._common(elements, [self.type_of(each) for each in elements]), None)
            case syntax.Repeat(element):
                return ArrayOf(self.type_of(element), None)
            case syntax.RangeExpr(start, stop):
                ends = [end for end in (start, stop) if end is not None]
                return Named("Range", (self._common(ends, [self.type_of(end) for end in ends]),))
            case syntax.Unary(symbol, inner):
                return operators.operand(symbol, self.type_of(inner))
            case syntax.Binary(symbol, left, right):
                return operators.binary(symbol, self.type_of(left), self.type_of(right))
            case syntax.Cast(inner, target):
                operators.require_cast(self.type_of(inner), self.written(target))
                return self.written(target)
            case syntax.Borrow(inner, mutable, raw):
                place = self.place(inner)
                if mutable:
                    _require_mutable(inner, place)
                return (PointerTo if raw else Reference)(place.type, mutable)
        for part in syntax.children(node):
            self.type_of(part)
        return None

    def _common(self, nodes: Sequence[syntax.Node], found: Sequence[RustType]) -> RustType:
        """The one type of the arms of a branch, or of the elements of an array."""
        kind = found[0] if found else None
        for node, other in zip(nodes[1:], found[1:], strict=True):
            if not fits(other, kind):
                with self.at(getattr(node, "tail", None) or node):
                    require_fit(kind, other)
            kind = kinds.common(kind, other)
        return kind

    def _closure(self, node: syntax.Closure, expected: RustType) -> RustType:
        if isinstance(expected, Named) and expected.name == "Fn":
            given = expected.argument(0)
            return Named(
                "Fn", (given, self.function(node.parameters, node.body, node.result, given.elements))
            )
        self.function(node.parameters, node.body, node.result)
        parts = list(syntax.walk(node))
        own = {part.name for part in parts if isinstance(part, syntax.Binding)}
        targets = {part.target.span.text for part in parts if isinstance(part, syntax.Assignment)}
        return _CHANGING_CLOSURE if targets & self.locals.keys() - own else None

    # Places

    def place(self, node: syntax.Node) -> _Place:
        with self.at(node):
            match node:
                case syntax.Path((name,)) if local := self.locals.get(name):
                    reason = (f"{name} is not mutable", f"Declare it as `mut {name}`.")
                    return _Place(local.type, None if local.mutable else reason)
                case syntax.Path():
                    return _Place(self._constant(node))
                case syntax.Unary("*", inner):
                    kind = self.type_of(inner)
                    if is_number(kind):
                        raise Mistake(f"{words(kind)} is not a reference", "Remove the *.")
                    is_reference = isinstance(kind, Reference | PointerTo)
                    return _behind(inner, kind) if is_reference else _Place(None)
                case syntax.FieldAccess(owner, name):
                    whole = _followed(owner, self.place(owner))
                    typed = members_of(self.scope, whole.type)
                    return replace(whole, type=typed[name]) if name in typed else _Place(None)
                case syntax.Index(owner, index):
                    return self._element(_followed(owner, self.place(owner)), index)
            return _Place(self.type_of(node))

    def _constant(self, path: syntax.Path) -> RustType:
        is_own = path.owner is None and path.names[0] not in self.generics
        found = self.scope.follow(self.scope.expand(path.names)) if is_own else None
        if found is not None and isinstance(found.node, syntax.ConstItem | syntax.Static):
            return kinds.written(found.scope, found.node.type, {})
        variant = self.signature(path)
        return (
            kinds.substituted(variant.result, {})
            if variant and variant.siblings and not variant.names
            else None
        )

    def _element(self, whole: _Place, node: syntax.Node) -> _Place:
        index = self.type_of(node)
        match whole.type:
            case ArrayOf(element) | SliceOf(element) | Named("SharedArray", (element, *_)):
                position = index.argument(0) if isinstance(index, Named) and index.name == "Range" else index
                if is_number(referent(position)):
                    with self.at(node):
                        require_fit(USIZE, position)
                return replace(whole, type=kinds.element_of(element, index))
        return _Place(None)

    # Statements and control

    def _statement(self, node: syntax.Node) -> None:
        match node:
            case syntax.Let(pattern, annotation, value, otherwise):
                declared = self.written(annotation)
                found = value and self.require(value, declared)
                kind = found if annotation is None else declared
                if otherwise is not None:
                    self.type_of(otherwise)
                else:
                    with self.at(pattern):
                        self.require_cover([pattern], kind, "Use `if let`, or add `else { return; }`.")
                self.bind(pattern, kind, is_deferred=value is None)
            case syntax.Matches(pattern, value):
                self.bind(pattern, self.type_of(value))
            case syntax.ReturnExpr(syntax.Node() as value):
                self.require(value, self.result)
            case syntax.Assignment(syntax.Path() | syntax.FieldAccess() | syntax.Index() | syntax.Unary()):
                self._assign(node)
            case syntax.Assignment(_, value):
                self.type_of(value)

    def _assign(self, node: syntax.Assignment) -> None:
        target, place = node.target, self.place(node.target)
        local = self.locals.get(str(target)) if isinstance(target, syntax.Path) else None
        value = self.type_of(node.value, None if node.operator else place.type)
        is_through = is_number(referent(value)) and (node.operator or not isinstance(value, Reference))
        if isinstance(place.type, Reference) and is_number(referent(place.type)) and is_through:
            raise Mistake(
                f"{target.span.text} is {words(place.type)}, so a number cannot be assigned to it",
                f"Write *{target.span.text} to change the number that it refers to.",
            )
        if node.operator:
            operators.binary(node.operator, place.type, value)
        else:
            with self.at(node.value):
                require_fit(place.type, value)
        if local is None or not local.is_deferred or node.operator or local in self.assigned:
            with self.at(target):
                _require_mutable(target, place)
        if local is not None and local.is_deferred and local not in self.assigned:
            # Its first value says what type it has.
            kind = value if local.type is None else local.type
            self.locals[str(target)] = typed = replace(local, type=kind)
            self.assigned.add(typed)

    def _control(self, node: syntax.Node, expected: RustType) -> RustType:
        match node:
            case syntax.BlockExpr(statements, tail, label):
                self.scope = self.scope.inside(node)
                for statement in statements:
                    self.type_of(statement)
                kind = tail and self.type_of(tail, expected)
                return None if label else kind
            case syntax.IfExpr(conditions, then, otherwise):
                with self.nested():
                    self._conditions(conditions)
                    first = self.type_of(then, expected)
                if otherwise is None:
                    return self._no_value(then, first)
                return self._common([then, otherwise], [first, self.type_of(otherwise, expected)])
            case syntax.MatchExpr(subject, arms):
                kind, found = self.type_of(subject), []
                for arm in arms:
                    with self.nested():
                        self.bind(arm.pattern, kind)
                        self._conditions(arm.guards)
                        found.append(self.type_of(arm.body, expected))
                with self.at(subject):
                    always = [arm.pattern for arm in arms if not arm.guards]
                    self.require_cover(always, kind, "Add an arm for it, or end with `_ => ...`.")
                return self._common([arm.body for arm in arms], found)
            case syntax.ForExpr(pattern, sequence):
                self.bind(pattern, kinds.item_of(self.type_of(sequence)))
            case syntax.While(conditions):
                self._conditions(conditions)
        assert isinstance(node, syntax.ForExpr | syntax.While)
        if not any(isinstance(part, _LEAVING) for part in syntax.walk(node.body)):
            self.assigned |= set(self.locals.values())
        return self._no_value(node.body, self.type_of(node.body))

    def _conditions(self, conditions: Sequence[syntax.Node]) -> None:
        for condition in conditions:
            self.require(condition, BOOL)

    def _no_value(self, block: syntax.BlockExpr, kind: RustType) -> RustType:
        if is_number(referent(kind)):
            with self.at(block.tail or block):
                raise Mistake(
                    f"this block can have no value, but gives {words(kind)}", "End it with a semicolon."
                )
        return None

    # Calls

    def owner(self, path: syntax.Path) -> RustType:
        """The type in `Type::name`."""
        names = path.names if len(path.names) > 1 else self.scope.expand(path.names)
        if path.owner is not None or len(names) != 2:
            return None
        return self.written(syntax.Path(names[:1], span=path.span))

    def signature(self, path: syntax.Path) -> CalleeType | None:
        owner = self.owner(path)
        if path.names[0] in self.locals or (owner is None and path.names[0] in self.generics):
            return None
        return signature_of(self.scope, path, owner)

    def _call(self, node: syntax.Node, expected: RustType) -> RustType:
        match node:
            case syntax.FunctionCall(syntax.Path(name="from") as path, (argument,)) if is_number(
                self.owner(path)
            ):
                operators.require_lossless(self.type_of(argument), self.owner(path))
                return self.owner(path)
            case syntax.FunctionCall(callee, arguments):
                if (place := self.place(callee)).type == _CHANGING_CLOSURE and place.frozen:
                    raise Mistake(f"this closure changes a variable, but {place.frozen[0]}", place.frozen[1])
                signature = self.signature(callee) if isinstance(callee, syntax.Path) else None
                return self._apply(signature, arguments, bool(getattr(callee, "generics", ())))
            case syntax.Struct(path, members, rest):
                if rest is not None:
                    self.type_of(rest)
                if maker := self.signature(path):
                    declared = dict(zip(maker.names, maker.parameters, strict=True))
                    maker = replace(maker, parameters=tuple(declared.get(name) for name, _ in members))
                return self._apply(maker, [value for _, value in members], bool(path.generics))
        assert isinstance(node, syntax.MethodCall)
        return self._method(node, expected)

    def _method(self, node: syntax.MethodCall, expected: RustType) -> RustType:
        place = self.place(node.receiver)
        kind, owner = place.type, referent(place.type)
        if node.name == "into":
            operators.require_lossless(kind, expected)
        if is_number(owner) and not is_in_a_trait(self.scope, node.name):
            operators.require_method(owner, node.name)
        is_float_literal = isinstance(node.receiver, syntax.Literal) and kind == FLOAT
        if is_float_literal and method_of(self.scope, Named("f32"), node.name):
            raise Mistake(
                f"{node.name} needs to know which type this number has",
                f"Write {node.receiver.span.text}f32.",
            )
        signature = method_of(self.scope, kind, node.name)
        if signature and signature.changes_receiver:
            with self.at(node.receiver):
                _require_mutable(node.receiver, _followed(node.receiver, place))
        return self._apply(signature, node.arguments, bool(node.generics))

    def _apply(
        self, signature: CalleeType | None, arguments: Sequence[syntax.Node], has_turbofish: bool
    ) -> RustType:
        """With a turbofish an argument may be coerced, so it says nothing of the generics."""
        if signature is None or len(signature.parameters) != len(arguments):
            for argument in arguments:
                self.type_of(argument)
            return None
        generics = dict(signature.known)
        for declared, argument in zip(signature.parameters, arguments, strict=True):
            if isinstance(declared, Named) and declared.name == "Fn":
                found = self.type_of(argument, kinds.substituted(declared, generics))
            else:
                found = self.require(argument, kinds.substituted(declared, signature.known))
            generics = generics if has_turbofish else kinds.learned(declared, found) | generics
        return kinds.substituted(signature.result, generics)


def _behind(node: syntax.Node, kind: Reference | PointerTo) -> _Place:
    hint = "Borrow with &mut, or use a method such as iter_mut(), get_mut() or as_mut_ptr()."
    return _Place(kind.target, None if kind.mutable else (f"{node.span.text} is {words(kind)}", hint))


def _followed(node: syntax.Node, place: _Place) -> _Place:
    """Fields, indices and methods look through references. One shared reference on the way is enough."""
    frozen = None
    while isinstance(place.type, Reference):
        place = _behind(node, place.type)
        frozen = frozen or place.frozen
        place = replace(place, frozen=frozen)
    return place


def _require_mutable(node: syntax.Node, place: _Place) -> None:
    if place.frozen:
        reason, hint = place.frozen
        raise Mistake(f"{node.span.text} cannot be changed, because {reason}", hint)
