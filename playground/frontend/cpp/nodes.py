"""C++ as plain data: what `parsing` makes of clang's tree, and what `reading` walks.

Macros, templates, overloads and conversions are all settled here. `y[i] += 2 * x[i]` on floats is

    Assign("+", Index(y, i), Binary("*", Convert(Constant(2)), Convert(Index(x, i))))

The nodes can be pickled, and this module imports only the standard library, because clang runs in a process
of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, dataclass_transform


class At(NamedTuple):
    """A run of characters on one line. What a macro's body makes is at the place where the macro is used."""

    file: str
    line: int
    start: int
    end: int


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class _Data:
    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)


# Types. They have no qualifiers, and an enum is its underlying integer.


class Type(_Data):
    """By itself, the type of a function."""

    spelling: str
    size: int
    alignment: int

    def __repr__(self) -> str:
        return self.spelling

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        """The numbers and pointers that an object of this type consists of."""
        return tuple(self._leaves())

    def _leaves(self) -> list[Leaf]:
        return []


class Leaf(NamedTuple):
    offset: int
    type: Type
    # What follows the object's name, such as ".corner[1].x".
    path: str


class Scalar(Type):
    # The name of the IR's dtype, such as "f32" or "bool".
    dtype: str

    def _leaves(self) -> list[Leaf]:
        return [Leaf(0, self, "")]


class PointerType(Type):
    pointee: Type
    is_reference: bool = False

    def _leaves(self) -> list[Leaf]:
        return [Leaf(0, self, "")]


class ArrayType(Type):
    element: Type
    # None for `extern __shared__ float s[]`.
    length: int | None

    def _leaves(self) -> list[Leaf]:
        parts = range(self.length or 0)
        return [leaf for i in parts for leaf in _within(self.element, i * self.element.size, f"[{i}]")]


class Field(_Data):
    # A base class and an anonymous struct or union have the name "".
    name: str
    type: Type
    offset: int
    is_base: bool = False


class Record(Type):
    """A struct, a class, a union, or the closure of a lambda."""

    fields: list[Field] = field(default_factory=list)
    is_union: bool = False
    # For a closure: the field that holds each captured variable. The key None stands for `this`.
    captures: dict[Variable | None, Field] = field(default_factory=dict)

    def _leaves(self) -> list[Leaf]:
        parts = [_within(f.type, f.offset, f".{f.name}" if f.name else "") for f in self.fields]
        if not self.is_union:
            return [leaf for part in parts for leaf in part]
        # A union is held as its largest member, with a byte for each place that this member leaves out.
        held = max(parts, key=lambda part: sum(leaf.type.size for leaf in part), default=[])
        covered = {leaf.offset + byte for leaf in held for byte in range(leaf.type.size)}
        gaps = [Leaf(at, BYTE, "") for at in range(self.size) if at not in covered]
        return sorted([*held, *gaps], key=lambda leaf: leaf.offset)


class LackedType(Type):
    """A type that the reader cannot hold. Only using an object of it is refused."""

    reason: str

    def _leaves(self) -> list[Leaf]:
        return [Leaf(0, self, "")]


def _within(part: Type, offset: int, path: str) -> list[Leaf]:
    return [Leaf(offset + leaf.offset, leaf.type, path + leaf.path) for leaf in part.leaves]


class _Void(Type):
    def __reduce__(self) -> str:
        """It stays one object when it is pickled."""
        return "VOID"


VOID: Type = _Void("void", 1, 1)
BYTE = Scalar("unsigned char", 1, 1, "u8")
BOOL = Scalar("bool", 1, 1, "bool")
INT = Scalar("int", 4, 4, "i32")


# Declarations

# "dynamic" is `extern __shared__`. "table" is a constant outside any function, or a static one inside.
# "builtin" is declared but never defined, as `threadIdx` is.
Storage = Literal["local", "shared", "dynamic", "constant", "device", "table", "builtin"]


class Variable(_Data):
    name: str
    type: Type
    at: At
    storage: Storage = "local"
    # Its type as it is written, such as "const float *__restrict".
    spelling: str = ""
    is_const: bool = False
    # Also a parameter's default.
    initialiser: Expression | None = None
    # For one that outlasts a thread: what tells it from others of its name, and is the same in every parse.
    key: str = ""


class Function(_Data):
    name: str
    # With its namespaces and classes, but without template arguments: "nvcuda::wmma::mma_sync".
    qualified_name: str
    at: At
    result: Type
    # A method's first parameter is `this`.
    parameters: list[Variable]
    this: Variable | None = None
    template_arguments: tuple[Type | int | None, ...] = ()
    # None if it is only declared. A constructor's body starts by initialising its members.
    body: Statement | None = None
    # The first and the last line of its definition.
    lines: tuple[int, int] = (0, 0)


class TemplateParameter(_Data):
    name: str
    at: At
    # None for a type parameter.
    type: Type | None
    has_default: bool
    # The name of its type, if that is an enum.
    enum: str = ""


class DeclaredParameter(_Data):
    name: str
    at: At
    spelling: str
    # None if it depends on a template parameter.
    type: Type | None
    is_pointer: bool
    # The template parameter T, if its type is T or a pointer to T.
    deduces: str | None
    # Its default, if that is a number.
    default: int | float | None
    has_default: bool = False
    # Whether what it points to or refers to is const.
    is_const: bool = False


class Definition(_Data):
    """A `__global__` or `__device__` function outside any class, or a template of one."""

    name: str
    qualified_name: str
    at: At
    lines: tuple[int, int]
    is_kernel: bool
    returns_value: bool
    parameters: list[DeclaredParameter]
    template_parameters: list[TemplateParameter]
    # None for a template.
    function: Function | None = None
    # The first two arguments of `__launch_bounds__`.
    most_threads: int | None = None
    resident_blocks: int | None = None
    # The functions and the variables outside functions that it uses, directly or not.
    reached: list[Function] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    # Clang's errors in the code that it uses. With any, it must not be read.
    errors: list[Diagnostic] = field(default_factory=list)


class Diagnostic(_Data):
    message: str
    at: At
    notes: list[tuple[str, At]]
    # It comes from `#error` or `static_assert`.
    is_deliberate: bool = False


class Part(_Data):
    """A declaration outside any class or function. An "unread" one is device code that clang gave up on."""

    kind: Literal["kernel", "host function", "host", "type", "unread"]
    name: str
    at: At
    # In the characters of its file.
    extent: range


class Unit(_Data):
    definitions: list[Definition]
    # The function that `parse` was asked to instantiate.
    instance: Definition | None
    # Every `__constant__` and `__device__` variable.
    variables: list[Variable]
    # All of clang's errors, those in host code too.
    errors: list[Diagnostic]
    # The text of the main file and of the user's headers. A place in any other file is in the library.
    files: dict[str, str]
    parts: list[Part] = field(default_factory=list)
    # The user's header that each file includes at each line.
    includes: dict[tuple[str, int], str] = field(default_factory=dict)


# Expressions


class Statement(_Data):
    at: At


class Expression(Statement):
    type: Type
    # Whether it names an object, as an lvalue does.
    is_place: bool = field(default=False, kw_only=True)
    is_volatile: bool = field(default=False, kw_only=True)


class Lacking(Expression):
    """A statement or an expression that the reader lacks. It is refused only if it is reached."""

    what: str


class Constant(Expression):
    """A number, or 0 for a null pointer."""

    value: int | float


class String(Expression):
    data: bytes


class Name(Expression):
    variable: Variable


class FunctionName(Expression):
    function: Function


class This(Expression):
    pass


class Member(Expression):
    """The object of this type at an offset in another: a field, a base class, or a cast to a reference."""

    operand: Expression
    offset: int


class Index(Expression):
    # An array or a pointer.
    base: Expression
    index: Expression


class Dereference(Expression):
    operand: Expression


class AddressOf(Expression):
    """Also the decay of an array. An operand that is not an object is put in a temporary."""

    operand: Expression


class Convert(Expression):
    """The operand's value, in this type."""

    operand: Expression
    # The bytes that a pointer moves by, between a class and its base.
    offset: int = 0


class Unary(Expression):
    operator: str
    operand: Expression


class Binary(Expression):
    """Also `&&`, `||` and the comma."""

    operator: str
    left: Expression
    right: Expression


class Assign(Expression):
    # "" for `=`, and "+" for `+=` and `++`.
    operator: str
    target: Expression
    value: Expression
    gives_old_value: bool = False


class Conditional(Expression):
    test: Expression
    then: Expression
    otherwise: Expression


class Call(Expression):
    """An argument for a reference is an address, as is the first argument of a method."""

    callee: Expression
    arguments: list[Expression]


class Construct(Expression):
    constructor: Function
    arguments: list[Expression]


class Aggregate(Expression):
    """An object whose parts, each at its offset, are initialised in order."""

    parts: list[tuple[int, Expression]]
    # Whether the rest is zero. If not, it is left uninitialised.
    is_zeroed: bool


class DefaultMember(Expression):
    """The initialiser that a field is declared with. Its `this` is the object at an offset from the field."""

    value: Expression
    owner: Type
    offset: int


# Statements


class Compound(Statement):
    statements: list[Statement]


class Declare(Statement):
    variable: Variable


class Initialise(Statement):
    """A constructor's initialisation of a member."""

    target: Expression
    value: Expression


class If(Statement):
    test: Expression
    then: Statement
    otherwise: Statement | None


class Loop(Statement):
    """`for`, `while` and `do`. What a `for` declares comes before it, in a Compound."""

    test: Expression | None
    step: Expression | None
    body: Statement
    tests_first: bool = True
    # From `#pragma unroll`: the count, or 0 if it gives none.
    unroll: int | None = None


class Label(Statement):
    """Stands before its statement. A `case` has a value, and `default` has neither a value nor a name."""

    name: str = ""
    value: int | None = None


class Switch(Statement):
    test: Expression
    statements: list[Statement]


class Jump(Statement):
    kind: Literal["break", "continue", "goto"]
    label: str = ""


class Return(Statement):
    value: Expression | None


class Asm(Statement):
    # The string literals before the first colon, joined.
    template: str
    # Each has its constraint, such as "=r". An output is an lvalue.
    outputs: list[tuple[str, Expression]]
    inputs: list[tuple[str, Expression]]


def walk(node: object) -> Iterator[Statement]:
    """A statement and all that is inside it, but not the functions that it calls."""
    pending = [node]
    while pending:
        item = pending.pop()
        if isinstance(item, Statement):
            yield item
            pending += [item.variable.initialiser] if isinstance(item, Declare) else vars(item).values()
        elif isinstance(item, list) or type(item) is tuple:
            pending += item
