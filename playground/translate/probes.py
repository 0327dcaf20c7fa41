"""Changes the arguments of a launch to the values on which languages most often differ.

Positive numbers cannot show whether `/` rounds down or towards zero, and ordinary floats cannot show what
a comparison or a maximum makes of a NaN. So a translation is also run on negative numbers and on NaNs.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from playground.analysis.slices import backward_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Array
from playground.ir.values import Value
from playground.ir.walk import operands, place_of, reads
from playground.runtime.binding import Arguments

_DEPEND_ON_SIGN = ("floor_div", "floor_mod", "trunc_div", "trunc_mod", "shr")
_DEPEND_ON_NAN = ("ne", "min", "max")


@dataclass(frozen=True)
class Probe:
    # It completes the sentence "They agree on these arguments, but not ...".
    description: str
    # The scalar parameters that change their sign.
    negated: tuple[str, ...] = ()
    negates_elements: bool = False
    adds_nans: bool = False

    def applied(self, arguments: Arguments, copies: Iterable[Array]) -> Arguments:
        """Changes the copies of the arrays in place, and returns the arguments with their new scalars."""
        # Each array gets other positions, so that every pairing of signs occurs.
        choices = np.random.default_rng(0)
        for array in copies:
            draws = choices.random(array.shape)
            if self.negates_elements and array.dtype.kind not in "ub":
                array[draws < 0.5] = -array[draws < 0.5]
            if self.adds_nans and array.dtype.kind not in "iub":
                array[draws < 0.2] = np.nan
        numbers = {name: -n if name in self.negated else n for name, n in arguments.numbers.items()}
        return replace(arguments, numbers=numbers)


def probes_for(program: Program) -> list[Probe]:
    """Those that could show a difference in this program.

    No probe changes what decides an address or the end of a loop, so each is as safe as the launch itself.
    """
    if any(isinstance(op, ops.Loop) for op in program.all_ops):
        return []
    places = [place for op in program.all_ops if (place := place_of(op))]
    bounds = [
        end for op in program.all_ops if isinstance(op, ops.For) for end in (op.start, op.stop, op.step)
    ]
    fixed, are_elements_fixed = _inputs_of(program, [*bounds, *(v for at in places for v in operands(at))])
    signs, signs_of_elements = _inputs_of(program, _operands_of(program, _DEPEND_ON_SIGN))
    floats = [value for value in _operands_of(program, _DEPEND_ON_NAN) if value.dtype.is_float]
    probes = [
        Probe(f"with the opposite sign for {name}", negated=(name,))
        for name, value in program.parameters.items()
        if isinstance(value, Value) and value in signs - fixed and value.dtype.kind in ("signed", "float")
    ]
    if signs_of_elements and not are_elements_fixed:
        probes.append(Probe("when some elements change their sign", negates_elements=True))
    if _inputs_of(program, floats)[1] and not are_elements_fixed:
        probes.append(Probe("when some elements are NaN", adds_nans=True))
    return probes


def _operands_of(program: Program, names: tuple[str, ...]) -> list[Value]:
    chosen = (
        op
        for op in program.all_ops
        if (isinstance(op, ops.Elementwise) and op.name in names)
        or (isinstance(op, ops.Reduce) and op.combine in names)
    )
    return [value for op in chosen for value in operands(op)]


def _inputs_of(program: Program, values: list[Value]) -> tuple[frozenset[Value], bool]:
    """All the values that these are computed from, and whether any of them is read from memory."""
    part = backward_slice(program.dependence, values)
    return part.needed, any(map(reads, part.kept))
