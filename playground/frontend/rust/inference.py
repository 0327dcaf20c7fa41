"""The types of literals that nothing around them fixes, as in `let mut sum = 0;`.

Such a value is built with Rust's default type and carries a Guess, as does all that is computed from
it. When it later meets a real type, the guess learns that, and the function is built again.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from operator import attrgetter

from playground.ir.types import DType, Type
from playground.ir.values import Value

from .types import RustType


@dataclass(eq=False)
class Inference:
    """The guesses of one function, for one set of generic arguments."""

    guesses: dict[Hashable, Guess] = field(default_factory=dict)
    # Something has been built with a type that has since proved wrong.
    is_stale: bool = False
    # What was learned after that, perhaps from a value of the wrong type.
    provisional: list[Guess] = field(default_factory=list)
    # The array types that conversions of slices have turned out to need.
    arrays: dict[Hashable, RustType] = field(default_factory=dict)

    def start_again(self) -> None:
        """A provisional guess keeps its dtype, which is usually right, but can learn another."""
        for guess in self.provisional:
            guess.is_settled = False
        self.is_stale, self.provisional = False, []

    def guess(self, origin: Hashable, default: DType, is_any_number: bool = False) -> Guess:
        return self.guesses.setdefault(origin, Guess(default, [self], is_any_number)).root


@dataclass(eq=False)
class Guess:
    dtype: DType
    users: list[Inference]
    is_any_number: bool = False
    is_settled: bool = False
    _same_as: Guess | None = None

    @property
    def root(self) -> Guess:
        found = self
        while found._same_as is not None:
            found = found._same_as
        return found

    def settle(self, dtype: DType) -> None:
        for user in self.users:
            if user.is_stale:
                user.provisional.append(self)
        self._become(dtype)
        self.is_settled = True

    def unite(self, other: Guess) -> None:
        if other is not self:
            wider = max(self, other, key=lambda each: (not each.is_any_number, each.dtype.highest)).dtype
            self._become(wider)
            other._become(wider)
            other._same_as = self
            self.is_any_number &= other.is_any_number
            self.users.extend(user for user in other.users if user not in self.users)

    def suits(self, dtype: DType) -> bool:
        if self.is_any_number:
            return dtype.is_float or dtype.is_integer
        return dtype.is_float if self.dtype.is_float else dtype.is_integer

    def _become(self, dtype: DType) -> None:
        for user in self.users if dtype is not self.dtype else ():
            user.is_stale = True
        self.dtype = dtype


@dataclass(frozen=True, eq=False)
class UntypedArray:
    """What `slice.try_into()` gives until a use tells its type. Then the function is built again."""

    inference: Inference
    origin: Hashable

    def settle(self, kind: RustType) -> None:
        self.inference.arrays[self.origin] = kind
        self.inference.is_stale = True

    def __str__(self) -> str:
        return "an array whose type is not known (write it on a `let`, as in `let word: [u8; 4] = ...`)"


@dataclass(frozen=True, eq=False)
class GuessedType(Type):
    """The type of a value whose dtype was only a guess when it was built. It equals the plain type."""

    guess: Guess = field(kw_only=True, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and _fields_of(self) == _fields_of(other)

    __hash__ = Type.__hash__


_fields_of = attrgetter(*(each.name for each in fields(Type)))


def was_guessed(item: object) -> bool:
    """Whether it is a value that carries a guess, open or settled."""
    return isinstance(item, Value) and isinstance(item.type, GuessedType)


def guess_of(value: Value) -> Guess | None:
    """The value's guess, while that is still open."""
    guess = value.type.guess.root if isinstance(value.type, GuessedType) else None
    return None if guess is None or guess.is_settled else guess


def dtype_of(value: Value) -> DType:
    """What the value's dtype is now known to be, whatever it was built with."""
    return value.type.guess.root.dtype if isinstance(value.type, GuessedType) else value.dtype


def guessed(value: Value, guess: Guess | None) -> Value:
    """Marks a value that has just been made."""
    if guess is not None and not guess.is_settled:
        value.type = GuessedType(*_fields_of(value.type), guess=guess)
    return value
