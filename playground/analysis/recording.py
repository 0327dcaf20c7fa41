"""Runs ordinary code on numbers that record what is asked of them, and turns the record into a function.

    recording = Recording()
    (n,) = recording.integers("key", (1000,))
    blocks = -(-n // 256) if n > 512 else 1
    recording.function([blocks])((2000,))    # (8,), and None for (100,)

Arithmetic gives an expression, and a comparison becomes a guard. Any other use, such as hashing a number or
handing it to C, pins the number to its value. So a use that nobody has thought of makes the function serve
fewer numbers, and never wrong ones. The exception is `type(n)`: recorded code must use `isinstance`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

# A sum of multiples of expressions. The constant is under "".
_Sum = dict[str, int]


@dataclass
class _Range:
    low: float = -math.inf
    high: float = math.inf
    holes: set[int] = field(default_factory=set)

    def condition(self, text: str) -> str:
        if self.low == self.high:
            return f"{text} == {self.low}"
        while self.low in self.holes:
            self.low += 1
        holes = sorted(hole for hole in self.holes if self.low <= hole <= self.high)
        parts = [f"{text} not in {tuple(holes)}"] if holes else []
        if math.isfinite(self.low) or math.isfinite(self.high):
            bounded = f"{self.low} <= {text}" if math.isfinite(self.low) else text
            parts.append(f"{bounded} <= {self.high}" if math.isfinite(self.high) else bounded)
        return " and ".join(parts)


def _text(terms: _Sum) -> str:
    text = ""
    for name, k in terms.items():
        size = name if name and abs(k) == 1 else f"{abs(k)} * {name}" if name else abs(k)
        text += f"{'-' if k < 0 else '+' if text else ''}{size}"
    return text if list(terms.values()) == [1] else f"({text})"


class Recording:
    """Once it is closed, its numbers behave as their values do."""

    def __init__(self) -> None:
        self.is_open = True
        self._names: dict[str, Any] = {}
        self._readings: list[str] = []
        self._integers: dict[int, _Integer] = {}
        self._ranges: dict[str, _Range] = {}
        self._conditions: dict[str, None] = {}

    def name_for(self, thing: object) -> str:
        self._names[name := f"c{len(self._names)}"] = thing
        return name

    def require(self, condition: str) -> None:
        self._conditions[condition] = None

    def integers(self, source: str, values: Sequence[int], unit: int = 1) -> tuple[Any, ...]:
        """`source` is an expression of `key` that gives a tuple. Its items are multiples of `unit`.

        Those that are 0 or 1 unit are taken to stay so, and those that are equal to stay equal."""
        names = [f"n{len(self._readings)}_{at}" for at in range(len(values))]
        self._readings.append(f"[{', '.join(names)}] = {source}")
        found = []
        for name, value in zip(names, values, strict=True):
            read: Any = _Integer(self, {name: 1}, value)
            count: Any = value // unit
            if count not in (0, 1):
                count = self._integers.setdefault(count, read // unit)
            found.append(count * unit if read == count * unit else read)
        return tuple(found)

    def real(self, source: str, value: float) -> Any:
        """A float, on which only `applied` can work without pinning it."""
        self._readings.append(f"{(name := f'x{len(self._readings)}')} = {source}")
        self.require(f"type({name}) is float")
        return _Real(self, name, value, None)

    def compare(self, terms: _Sum, value: int, is_equality: bool) -> bool:
        """Whether the sum is zero, or else whether it is at least zero."""
        constant, names = terms.get("", 0), sorted(terms.keys() - {""})
        factor = math.gcd(*(terms[name] for name in names)) * (1 if terms[names[0]] > 0 else -1)
        if is_equality and constant % factor:
            return False
        text = _text({name: terms[name] // factor for name in names})
        allowed, now = self._ranges.setdefault(text, _Range()), (value - constant) // factor
        if is_equality and value == 0:
            allowed.low = allowed.high = now
        elif is_equality:
            allowed.holes.add(-constant // factor)
        else:
            # The answer changes between `edge - 1` and `edge`.
            edge = -(constant // factor) if factor > 0 else constant // -factor + 1
            if now >= edge:
                allowed.low = max(allowed.low, edge)
            else:
                allowed.high = min(allowed.high, edge - 1)
        return value == 0 if is_equality else value >= 0

    def _text_of(self, number: Any) -> str:
        if type(number) is int:
            return str(number)
        return str(number.text) if self._is_ours(number) else self.name_for(unrecorded(number))

    def _is_ours(self, number: Any) -> bool:
        """A cache may give back a number of an earlier recording."""
        return isinstance(number, _Recorded) and number.recording is self

    def function(self, results: Sequence[Any]) -> Callable[[Any], tuple[Any, ...] | None]:
        """It gives the results for another key, or None unless every answer would have been the same."""
        # Whether a number divides is what most often differs, so a wrong key is told soonest by that.
        ranges = sorted(self._ranges.items(), key=lambda pair: "%" not in pair[0])
        conditions = [*(allowed.condition(text) for text, allowed in ranges), *self._conditions]
        lines = [
            *self._readings,
            f"if {' and '.join(filter(None, conditions)) or True}:",
            f"    return ({''.join(f'{self._text_of(each)}, ' for each in results)})",
        ]
        body = "".join(f"        {line}\n" for line in lines)
        errors = "(ArithmeticError, TypeError, ValueError)"
        exec(f"def results(key):\n    try:\n{body}    except {errors}:\n        pass", self._names)
        return self._names.pop("results")  # type: ignore[no-any-return]

    def evaluator(self, key: Any) -> Callable[[Any], Any]:
        """Gives what a recorded number is for a key that `function` has accepted."""
        exec("\n".join(self._readings), names := {**self._names, "key": key})
        return lambda number: eval(number.text, names) if self._is_ours(number) else unrecorded(number)


class _Recorded:
    """It is no subclass of int or float, since C would then read its value unseen."""

    recording: Recording
    value: Any
    text: Any

    def pinned(self) -> Any:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.pinned(), name)


def _pinned(number: Any) -> Any:
    return number.pinned() if isinstance(number, _Recorded) else number


def _pinning(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: function(*map(_pinned, operands[::-1] if is_reflected else operands))


for _name in (
    "add",
    "sub",
    "mul",
    "floordiv",
    "truediv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
):
    setattr(_Recorded, f"__{_name}__", _pinning(getattr(operator, f"__{_name}__")))
    setattr(_Recorded, f"__r{_name}__", _pinning(getattr(operator, f"__{_name}__"), is_reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "index"):
    setattr(_Recorded, f"__{_name}__", _pinning(getattr(operator, _name)))
for _function in (bool, int, float, hash, repr, str, format, round, divmod, math.floor, math.ceil):
    setattr(_Recorded, f"__{_function.__name__}__", _pinning(_function))


class _Real(_Recorded):
    __class__ = float  # type: ignore[assignment]

    def __init__(self, recording: Recording, text: str, value: Any, origin: _Recorded | None) -> None:
        self.recording, self.text, self.value, self._origin = recording, text, value, origin

    def pinned(self) -> Any:
        if self._origin is not None:
            self._origin.pinned()
        elif self.recording.is_open:
            self.recording.require(f"{self.text} == {self.recording.name_for(self.value)}")
        return self.value


def _arithmetic(name: str, is_reflected: bool = False) -> Callable[[_Integer, Any], Any]:
    function = getattr(operator, name)

    def method(self: _Integer, other: Any) -> Any:
        is_ours = type(other) is _Integer and other.recording is self.recording
        a, b = (other, self) if is_reflected else (self, other)
        if not (self.recording.is_open and (is_ours or type(other) in (int, bool))):
            return function(_pinned(a), _pinned(b))
        value = function(unrecorded(a), unrecorded(b))
        if name in ("floordiv", "mod") and not b:
            raise ZeroDivisionError
        terms = {key: k for key, k in _combined(name, _terms(a), _terms(b)).items() if k}
        return _Integer(self.recording, terms, value) if terms.keys() - {""} else value

    return method


def _terms(number: Any) -> _Sum:
    return number.terms if type(number) is _Integer else {"": int(number)}


def _combined(name: str, a: _Sum, b: _Sum) -> _Sum:
    if name in ("add", "sub"):
        sign = 1 if name == "add" else -1
        return {key: a.get(key, 0) + sign * b.get(key, 0) for key in a | b}
    if name == "mul" and a.keys() == {""}:
        a, b = b, a
    if b.keys() == {""} and name == "mul":
        return {key: k * b[""] for key, k in a.items()}
    if b.keys() == {""} and not any(k % b[""] for k in a.values()):
        return {key: k // b[""] for key, k in a.items()} if name == "floordiv" else {}
    symbol = {"mul": "*", "floordiv": "//", "mod": "%"}[name]
    return {f"({_text(a)} {symbol} {_text(b)})": 1}


def _comparison(name: str) -> Callable[[_Integer, Any], Any]:
    def method(self: _Integer, other: Any) -> Any:
        if not isinstance(other, int):
            is_number = hasattr(other, "__float__")
            return getattr(operator, name)(self.pinned(), _pinned(other)) if is_number else NotImplemented
        this: Any = self
        excess = (other - this if name in ("le", "lt") else this - other) - (name in ("lt", "gt"))
        is_equality = name in ("eq", "ne")
        if type(excess) is _Integer:
            return excess.recording.compare(excess.terms, excess.value, is_equality) != (name == "ne")
        return (excess == 0 if is_equality else excess >= 0) != (name == "ne")

    return method


class _Integer(_Recorded):
    __class__ = int  # type: ignore[assignment]

    def __init__(self, recording: Recording, terms: _Sum, value: int) -> None:
        self.recording, self.terms, self.value = recording, terms, value

    @property
    def text(self) -> str:
        return _text(self.terms)

    def pinned(self) -> int:
        value: int = self.value
        if self.recording.is_open:
            self.recording.compare({**self.terms, "": self.terms.get("", 0) - value}, 0, is_equality=True)
        return value

    def __bool__(self: Any) -> Any:
        return self != 0

    def __neg__(self: Any) -> Any:
        return 0 - self

    def __abs__(self: Any) -> Any:
        return self if self >= 0 else -self

    def bit_length(self) -> int:
        size, length = abs(self), int(self.value.bit_length())
        return length if (1 << length) >> 1 <= size < 1 << length else int(self.pinned().bit_length())


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    setattr(_Integer, f"__{_name}__", _arithmetic(_name))
    setattr(_Integer, f"__r{_name}__", _arithmetic(_name, is_reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Integer, f"__{_name}__", _comparison(_name))


def unrecorded(number: Any) -> Any:
    """The number's value, with no guard. It is for a choice in which any answer is right."""
    return number.value if isinstance(number, _Recorded) else number


def applied(function: Callable[[Any], Any], number: Any) -> Any:
    """`function(number)`, which gives a float or a truth. It is recorded as a call, so nothing is pinned."""
    if not (isinstance(number, _Recorded) and number.recording.is_open):
        return function(unrecorded(number))
    recording, value = number.recording, function(number.value)
    text = f"{recording.name_for(function)}({number.text})"
    if isinstance(value, float):
        return _Real(recording, text, value, number)
    recording.require(f"{text} == {recording.name_for(value)}")
    return value
