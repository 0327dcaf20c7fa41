"""What a target is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from playground.diagnostics import CompileError
from playground.frontend.core.functions import AnyFunction
from playground.ir.padding import padded
from playground.ir.program import Program
from playground.ir.signature import Facts, Header, Signature
from playground.ir.types import Dim3
from playground.ir.walk import operands, result_of

Language = Literal["python", "rust"]


@dataclass(frozen=True)
class Original:
    """A kernel, specialised to the arguments of one call. Its arrays count as dense and row-major."""

    function: AnyFunction
    header: Header
    signature: Signature
    program: Program
    # The parameters for which the call gave no argument.
    defaulted: frozenset[str] = frozenset()
    # The block of a SIMT launch, if the call or the contract gives one.
    block: Dim3 | None = None
    # The dynamic shared memory that the launch asks for.
    shared_bytes: int = 0

    def __post_init__(self) -> None:
        for op in self.program.all_ops:
            for tile in (
                tile for tile in (result_of(op), *operands(op)) if tile and tile.shape != padded(tile.shape)
            ):
                raise CompileError(
                    f"a tile of shape {tile.shape} cannot be translated",
                    op.span,
                    hint=f"In cuTile and Rust, each side is a power of two. Try {padded(tile.shape)}.",
                )

    @property
    def language(self) -> Language:
        return "rust" if self.function.language == "rust" else "python"

    @property
    def facts(self) -> dict[str, Facts]:
        names = (parameter.name for parameter in self.header.parameters)
        return dict(zip(names, self.signature.arguments, strict=True))


@dataclass(frozen=True)
class Passed:
    """What the translated kernel is given for one parameter, in terms of an argument of the original."""

    origin: str
    # "same" is the argument as it was given. Of an array, "whole" is that without its partition, "flat"
    # that with one dimension, and "extent" and "piece" the length of an axis of it or of its pieces.
    form: Literal["same", "whole", "flat", "extent", "piece"] = "same"
    axis: int = 0


@dataclass(frozen=True)
class Output:
    source: str
    language: Language
    # For people, as in "cutile-rs".
    dialect: str
    # The name of the kernel in the source.
    entry: str
    # By the names of its parameters, in their order.
    arguments: Mapping[str, Passed]
    # For each line of the source that leaves its language's safe subset, the reasons, one to a line.
    opt_outs: Mapping[int, str] = field(default_factory=dict)
    # What else a reviewer should know, a sentence each.
    notes: tuple[str, ...] = ()
    # The functions of the original that were translated, the kernel last.
    functions: tuple[AnyFunction, ...] = ()
    # The dynamic shared memory that it needs, where the original needs none.
    shared_bytes: int = 0
