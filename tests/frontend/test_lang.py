"""`playground.lang` describes the very built-ins that the compiler has."""

import inspect

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from playground import lang
from playground.frontend import builtins
from playground.frontend.items import Namespace
from playground.ir.types import DTYPES

# Python's own, and spellings that exist only so that a peer's kernel pastes in.
UNLISTED = """
abs all any complex divmod enumerate float int len max min pow print range reversed round sum tuple zip
add sub mul truediv floordiv mod negative equal not_equal less less_equal greater greater_equal
bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_lshift bitwise_rshift ldexp modf nanosleep
cg.this_grid const.array_like
float_power ord finfo iinfo sign square logaddexp logical_and logical_or logical_xor logical_not
atomic.compare_and_swap assert_ static_eval ensure_constant assume_divisible_by astile
"""


def exports():
    """Each exported name, with the members of groups such as `atomic`."""
    for name in lang.__all__:
        thing = getattr(lang, name)
        if isinstance(builtins.find(name), Namespace):
            members = {*dir(thing), *getattr(thing, "__annotations__", ())}
            yield from ((f"{name}.{m}", getattr(thing, m, None)) for m in members if not m.startswith("_"))
        else:
            yield name, thing


def test_every_export_is_a_built_in():
    assert [name for name, _ in exports() if name not in builtins.TABLE] == []


def test_every_built_in_is_exported_under_one_of_its_names():
    functions = {name: item for name, item in builtins.TABLE.items() if isinstance(item, builtins.Builtin)}
    listed = [*dict(exports()), *UNLISTED.split()]
    covered = {functions[name].function for name in listed if name in functions}
    covered |= {
        item.function
        for item in functions.values()
        if item.function.__module__.endswith((".libdevice", ".xoroshiro"))
    }
    assert [name for name, item in functions.items() if item.function not in covered] == []


def test_functions_are_documented_and_name_their_parameters_as_the_compiler_does():
    wrong = []
    for name, thing in exports():
        if inspect.isroutine(thing):
            ours, real = inspect.signature(thing).parameters, builtins.TABLE[name].signature.parameters
            required = {k for k, p in real.items() if p.default is p.empty and p.kind is not p.VAR_POSITIONAL}
            if not (inspect.getdoc(thing) and required <= set(ours) <= set(real)):
                wrong.append(name)
    assert wrong == []


def test_dtypes_are_dtypes_to_numpy():
    exported = {np.dtype(thing) for name, thing in exports() if builtins.TABLE[name] in DTYPES}
    assert exported == {dtype.numpy for dtype in DTYPES}
    assert np.dtype(lang.complex64) == np.complex64


@pytest.mark.parametrize("call", [lambda: lang.exp(1), lambda: lang.f32(1), lang.index_1d])
def test_a_built_in_cannot_be_called_from_python(call):
    with refusal(pg.CompileError, "ordinary Python", "@pg.tile"):
        call()
