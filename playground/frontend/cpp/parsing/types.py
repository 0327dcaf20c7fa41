"""Clang's types as nodes, with their sizes and the offsets of their fields."""

from __future__ import annotations

from ..nodes import VOID, ArrayType, Field, LackedType, PointerType, Record, Scalar, Type
from . import libclang
from .libclang import ClangType, Cursor, Kind, children, identity, kind
from .questions import Questions

# By CXTypeKind.
_VOID, _NULLPTR, _POINTER, _RECORD, _ENUM, _ARRAY, _UNSIZED_ARRAY = 2, 24, 101, 105, 106, 112, 114
_REFERENCES, _FUNCTIONS, _VARIABLE_ARRAY = (103, 104), (110, 111), 115
_UNSIGNED, _SIGNED = range(4, 12), range(13, 20)
_BF16 = 39
_DTYPES = {3: "bool", 21: "f32", 22: "f64", 31: "f16", 32: "f16", _BF16: "bf16"}
_POINTER_BYTES = 8


class Types:
    def __init__(self) -> None:
        self.questions = Questions()
        self._known: dict[object, Type] = {}
        self._fields: dict[int, tuple[Record, Field]] = {}
        self.declarations: dict[Record, Cursor] = {}
        self.field_declarations: dict[Field, Cursor] = {}

    def of(self, written: ClangType) -> Type:
        """Two types that differ only in their qualifiers give the same node."""
        canonical = written.get_canonical()
        if (key := canonical.data[0]) not in self._known:
            self._known[key] = self._convert(canonical)
        return self._known[key]

    def pointer_to(self, pointee: Type, is_reference: bool = False) -> Type:
        spelling = pointee.spelling + ("&" if is_reference else "*")
        made = PointerType(spelling, _POINTER_BYTES, _POINTER_BYTES, pointee, is_reference)
        return self._known.setdefault((pointee, is_reference), made)

    def field(self, declaration: Cursor) -> tuple[Record, Field] | None:
        """The record that declares it, and the field. None if that record is lacked."""
        self.of(declaration.semantic_parent.type)
        return self._fields.get(identity(declaration))

    def _convert(self, clang: ClangType) -> Type:
        # Clang crashes if it is asked for the size of a placeholder, such as the type of `__builtin_expect`.
        # Clang 18 has no kind for `__bf16`.
        number = _BF16 if clang.spelling.split()[-1:] == ["__bf16"] else clang._kind_id
        has_size = number in (*_DTYPES, *_UNSIGNED, *_SIGNED, _RECORD, _ARRAY)
        size = max(clang.get_size(), 0) if has_size else 0
        spelling = clang.spelling.removeprefix("const ").removeprefix("volatile ")
        if number == _VOID:
            return VOID
        if number in _DTYPES or number in _UNSIGNED or number in _SIGNED:
            dtype = _DTYPES.get(number) or f"{'u' if number in _UNSIGNED else 'i'}{8 * size}"
            return self._known.setdefault(spelling, Scalar(spelling, size, size, dtype))
        if number == _ENUM:
            return self.of(clang.get_declaration().enum_type)
        if number == _NULLPTR:
            return self.pointer_to(VOID)
        if number == _POINTER or number in _REFERENCES:
            return self.pointer_to(self.of(clang.get_pointee()), number != _POINTER)
        if number in (_ARRAY, _UNSIZED_ARRAY):
            element = self.of(clang.get_array_element_type())
            length = clang.get_array_size() if number == _ARRAY else None
            made = ArrayType(spelling, size, element.alignment, element, length)
            return self._known.setdefault((element, "array", length), made)
        if number in _FUNCTIONS:
            return Type(spelling, 1, 1)
        if number == _RECORD:
            return self._record(clang, spelling, size)
        what = (
            "an array whose length is not a constant" if number == _VARIABLE_ARRAY else f"the type {spelling}"
        )
        return LackedType(spelling, size or 1, 1, what)

    def _base(self, derived: str, specifier: Cursor) -> Type:
        """One that depends on a template's parameter is found by its name inside the derived class."""
        base = self.of(specifier.type)
        named = [child for child in children(specifier) if kind(child) == Kind.TEMPLATE_REFERENCE]
        # In a class that derives from another instance of its own template, that name is the class itself.
        if isinstance(base, Record) or not named or derived.partition("<")[0].endswith(named[0].spelling):
            return base
        answer = self.questions.ask(f"struct {derived}::{named[0].spelling}*")
        return base if answer is None else self.of(answer.type.get_pointee())

    def _record(self, clang: ClangType, spelling: str, size: int) -> Type:
        declaration = clang.get_declaration()
        if (key := ("record", identity(declaration))) in self._known:
            return self._known[key]
        if not size or libclang.is_invalid(declaration):
            return self._known.setdefault(key, LackedType(spelling, 1, 1, f"the incomplete type {spelling}"))
        members, fields = members_of(declaration), list(clang.get_fields())
        bases = [self._base(spelling, member) for member in members if kind(member) == Kind.BASE]
        if key in self._known:
            return self._known[key]
        # A base that stays hidden is harmless if it is empty.
        if (fields[0].get_field_offsetof() == 0) if fields else size == 1:
            bases = [base for base in bases if isinstance(base, Record)]
        if reason := _what_is_lacked(members, fields, bases):
            lacked = LackedType(spelling, size, clang.get_align(), f"{spelling}, which has {reason}")
            return self._known.setdefault(key, lacked)
        record = Record(spelling, size, clang.get_align(), is_union=kind(declaration) == Kind.UNION)
        self._known[key], self.declarations[record], end = record, declaration, 0
        for base in bases:
            offset = -(-end // base.alignment) * base.alignment if _has_data(base) else 0
            record.fields.append(Field("", base, offset, is_base=True))
            end = offset + base.size if _has_data(base) else end
        for cursor in fields:
            is_anonymous = libclang.is_anonymous_record(cursor.type.get_declaration())
            name = "" if is_anonymous else cursor.spelling
            record.fields.append(field := Field(name, self.of(cursor.type), cursor.get_field_offsetof() // 8))
            self._fields[identity(cursor)], self.field_declarations[field] = (record, field), cursor
        return record


def members_of(declaration: Cursor) -> list[Cursor]:
    """Libclang hides the members of a template's instance, so for one of those they are the template's."""
    found = [
        child
        for child in children(declaration)
        if kind(child) < Kind.TYPE_REFERENCE or kind(child) == Kind.BASE
    ]
    template = None if found else libclang.template_of(declaration)
    return children(template.get_definition() or template) if template is not None else found


def _has_data(base: Type) -> bool:
    return not isinstance(base, Record) or any(not f.is_base or _has_data(f.type) for f in base.fields)


def _what_is_lacked(members: list[Cursor], fields: list[Cursor], bases: list[Type]) -> str:
    if any(field.is_bitfield() for field in fields):
        return "bit-fields"
    for member in members:
        is_virtual_base = kind(member) == Kind.BASE and "virtual" in (t.spelling for t in member.get_tokens())
        if is_virtual_base or (kind(member) in libclang.FUNCTIONS and member.is_virtual_method()):
            return "virtual members"
        is_on_device = kind(member) == Kind.DESTRUCTOR and Kind.DEVICE_ATTRIBUTE in libclang.attributes(
            member
        )
        if is_on_device and not does_nothing(member):
            return "a destructor"
    if not all(isinstance(base, Record) for base in bases):
        return "a base class that is lacked, or that depends on a template's parameter"
    # A later base may lie in the padding at the end of an earlier one.
    for base in [base for base in bases if _has_data(base)][:-1]:
        if max(leaf.offset + leaf.type.size for leaf in base.leaves) < base.size:
            return "several base classes, of which one ends in padding"
    return ""


def does_nothing(function: Cursor) -> bool:
    """Whether a constructor or a destructor is defaulted, or has no initialisers and an empty body."""
    if function.is_default_method():
        return True
    parts = [c for c in children(function.get_definition() or function) if kind(c) < Kind.DECLARATIONS]
    return [kind(part) for part in parts] == [Kind.COMPOUND] and not children(parts[0])


def offset_within(whole: Type, part: Type, only_bases: bool = False) -> int | None:
    """Where a base class, or an anonymous struct or union, lies in a record."""
    if whole is part:
        return 0
    for field in whole.fields if isinstance(whole, Record) else ():
        is_searched = field.is_base if only_bases else not field.name
        if is_searched and (inner := offset_within(field.type, part, only_bases)) is not None:
            return field.offset + inner
    return None
