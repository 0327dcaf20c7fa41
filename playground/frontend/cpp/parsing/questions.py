"""Finds what libclang hides of a template's instance, by parsing again with declarations that name it.

Derived<int>::Base* it;         its base class
Vec<float> it;                  its default constructor
"""

from __future__ import annotations

from . import libclang
from .libclang import Cursor, Kind, kind

NAME = "__pg_questions"


class Questions:
    def __init__(self) -> None:
        # The types to declare a variable of.
        self.asked: dict[str, None] = {}
        self._answers: dict[str, Cursor] = {}

    def ask(self, spelling: str) -> Cursor | None:
        """A variable of this type. None in the parse that first asks, and if the type cannot be named."""
        self.asked[spelling] = None
        return self._answers.get(spelling)

    def text(self) -> str:
        variables = " ".join(f"{spelling} it{number};" for number, spelling in enumerate(self.asked))
        return (
            f"\n\n__attribute__((host, device)) inline void {NAME}() {{ {variables} }}\n" if variables else ""
        )

    def listen(self, function: Cursor) -> None:
        declared = (c for c in libclang.descendants(function) if kind(c) == Kind.VARIABLE)
        variables = {c.spelling: c for c in declared if not libclang.is_invalid(c)}
        answers = ((spelling, variables.get(f"it{number}")) for number, spelling in enumerate(self.asked))
        self._answers = {spelling: variable for spelling, variable in answers if variable is not None}
