"""The state in which one function is built: its variables, its generics, and where its jumps go."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, TypeVar

from playground.diagnostics import CompileError, KernelError, Span
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.control import Diverged, Exit, PathState
from playground.ir.values import Value

from . import syntax
from .dialect import dialect_of
from .inference import Guess, Inference, dtype_of, guess_of, guessed, was_guessed
from .scopes import Crate, Definition, Scope
from .types import RustType

_F = TypeVar("_F", bound=Callable[..., Any])

_EVALUATORS: dict[type, Callable[[Frame, Any, RustType], Any]] = {}


def evaluates(*kinds: type) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        _EVALUATORS.update(dict.fromkeys(kinds, function))
        return function

    return register


@dataclass(frozen=True)
class Local:
    # Its entry in the names. Shadowing gives one name several.
    key: str
    mutable: bool
    type: RustType = None


@dataclass(frozen=True)
class JumpLabel:
    """An open loop or labelled block."""

    name: str
    break_: Exit
    # None for a block.
    continue_: Exit | None
    # The type that a `break` should bring.
    expected: RustType = None


@dataclass
class Session(PathState):
    """What all the Rust functions of one kernel share.

    They share even their variables, because a callee may be given a reference to one of its caller's.
    """

    # The variables that can change without being named.
    borrowed: set[str] = field(default_factory=set)
    inferences: dict[Hashable, Inference] = field(default_factory=dict)
    # The values of constants and statics.
    items: dict[Hashable, Any] = field(default_factory=dict)
    # For an index or a length that has been widened, the value before.
    narrow: dict[Value, Value] = field(default_factory=dict)
    # The functions of cells that have been built, whose types have yet to be checked.
    reached: dict[Definition, None] = field(default_factory=dict)
    # The cells whose functions have been entered, and whose `impl`s therefore count.
    crates: dict[Crate, None] = field(default_factory=dict)
    # Errors that no choice of generic arguments would avoid.
    certain: list[KernelError] = field(default_factory=list)
    # Errors of ownership that other generic arguments might avoid.
    depends_on_generics: list[KernelError] = field(default_factory=list)
    has_read_notebook: bool = False


class Frame:
    def __init__(
        self,
        compilation: Compilation,
        scope: Scope,
        generics: dict[str, RustType] | None = None,
        caller: Span | None = None,
    ) -> None:
        self.compilation = compilation
        self.b = compilation.b
        self.dialect = dialect_of(compilation.track)
        if Session not in compilation.notes:
            compilation.notes[Session] = Session()
        self.session: Session = compilation.notes[Session]
        self.scope = scope
        if not scope.crate.is_library:
            self.session.crates[scope.crate] = None
        self.caller = caller
        # Each is a type, a constant or Unbound. `Self` is among them.
        self.generics = generics or {}
        self.generic_types: dict[str, RustType] = {}
        # The type parameters that only open literals have fixed.
        self.guessed_generics: dict[str, Guess] = {}
        self.inference = Inference()
        # Tells apart the calls that share their caller's inference.
        self.instance: tuple[syntax.Node | None, ...] = ()
        # The expression being evaluated.
        self.node: syntax.Node | None = None
        self.locals: dict[str, Local] = {}
        # None in the kernel itself, whose `return` ends the thread.
        self.return_exit: Exit | None = None
        self.result_type: RustType = None
        self.labels: list[JumpLabel] = []

    def span(self, node: syntax.Node) -> Span:
        if self.scope.crate.is_library:
            return self.caller or self.b.span
        return node.span if self.caller is None else replace(node.span, caller=self.caller)

    def error(self, message: str, hint: str = "", at: syntax.Node | None = None) -> CompileError:
        """The caret is under `at`, or else under the expression that is being evaluated."""
        return CompileError(message, self.b.span if at is None else self.span(at), hint=hint)

    def certain_error(self, message: str, hint: str = "", at: syntax.Node | None = None) -> CompileError:
        """An error that is reported when the cell is run, even if the kernel is generic."""
        self.session.certain.append(error := self.error(message, hint, at))
        return error

    def unsupported(self, message: str, hint: str = "", at: syntax.Node | None = None) -> CompileError:
        """For code that may be right upstream. The other kernels of its cell can still be used."""
        error = self.certain_error(message, hint, at)
        error._is_unsupported = True
        return error

    def lacks(self, feature: str, hint: str = "", at: syntax.Node | None = None) -> CompileError:
        return self.unsupported(f"kernels do not have {feature}", hint, at)

    def refuse_if_lacking(self, spelling: str, *names: str) -> None:
        """Names the feature, if one of these names belongs to something that only upstream has, or had."""
        for name in names:
            if present := self.dialect.retired.get(name):
                raise self.unsupported(f"{self.dialect.crate} no longer has {name}", f"Write {present}.")
            if feature := self.dialect.lacking.get(name):
                raise self.unsupported(f"{spelling} cannot be used: kernels do not have {feature}")

    def evaluate(self, node: syntax.Node, expected: RustType = None) -> Any:
        """`expected` is only a hint, for what cannot tell its own type. `conform` enforces one."""
        b, outer = self.b, (self.b.span, self.node)
        b.span, self.node = self.span(node), node
        try:
            self.compilation.count_steps()
            if type(node) not in _EVALUATORS:
                raise self.error("this is not a value")
            item = _EVALUATORS[type(node)](self, node, expected)
            # A value built before its type was learned must not teach the old one to others.
            return guessed(b.coerce(item, dtype_of(item)), guess_of(item)) if was_guessed(item) else item
        finally:
            b.span, self.node = outer

    def fresh_key(self, name: str) -> str:
        keys = (name if number == 1 else f"{name}_{number}" for number in count(1))
        return next(key for key in keys if key not in self.session.names)

    def declare(self, name: str, item: Any, mutable: bool = False, kind: RustType = None) -> None:
        key = self.fresh_key(name)
        self.session.names[key] = item
        self.locals[name] = Local(key, mutable, kind)

    @contextmanager
    def scoped(self) -> Iterator[None]:
        """What is declared inside is forgotten at the end."""
        session, outer, scope = self.session, self.locals, self.scope
        self.locals, alive = dict(outer), set(session.names)
        try:
            yield
        finally:
            self.locals, self.scope = outer, scope
            session.names = {key: item for key, item in session.names.items() if key in alive}
            session.borrowed &= alive

    @contextmanager
    def labelled(self, label: JumpLabel) -> Iterator[None]:
        self.labels.append(label)
        try:
            yield
        finally:
            self.labels.pop()


def until_settled(frame: Frame, build: Callable[[], Any]) -> Any:
    """Builds a function's body again for as long as its literals learn new types."""
    b, roll_back = frame.b, frame.session.checkpoint(frame.b)
    while True:
        frame.inference.start_again()
        outcome: Any = None
        try:
            with b.inside([]) as region:
                outcome = build()
        except (CompileError, Diverged) as stop:
            outcome = stop
        if not frame.inference.is_stale:
            break
        roll_back()
    b.region.extend(region)
    if isinstance(outcome, CompileError | Diverged):
        raise outcome
    return outcome


@evaluates(syntax.Unsupported)
def _unsupported(frame: Frame, node: syntax.Unsupported, expected: RustType) -> Any:
    raise frame.lacks(node.feature, node.hint)
