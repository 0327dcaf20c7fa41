"""`playground.lang` is made from the compiler's table, and so is the stub that editors read.

After a change to a built-in, run this file to write the stub again.
"""

import ast
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path

import jedi
import numpy as np
import pytest

import playground as pg
from playground import lang
from playground.frontend.core.builtins.table import DOCS, MEMBERS, TABLE, Builtin
from playground.ir.signature import ArrayAnnotation, ConstAnnotation
from playground.ir.types import DTYPES, DType

STUB = Path(lang.__file__).with_suffix(".pyi")
OPENING = """
# Generated from the compiler's table of built-ins, by tests/frontend/test_lang.py.
from collections.abc import Callable
from typing import Any, Generic, TypeVar, TypeVarTuple, Unpack

_F = TypeVar("_F")
_Items = TypeVarTuple("_Items")

class _DType:
    def __new__(cls, x: Any) -> Any: ...

class _Array(Generic[Unpack[_Items]]):
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
"""

# Python's own, and spellings that exist only so that a peer's kernel pastes in.
UNLISTED = """
abs complex divmod enumerate float int len pow range reversed round tuple zip
add sub mul truediv floordiv mod negative equal not_equal less less_equal greater greater_equal
bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_lshift bitwise_rshift ldexp modf nanosleep
cg.this_grid const.array_like float_power ord finfo iinfo sign square logaddexp
logical_and logical_or logical_xor logical_not
atomic.compare_and_swap assert_ static_eval ensure_constant assume_divisible_by astile
"""


def indented(lines):
    return [f"    {line}" for line in lines]


def docstring(text, depth):
    return indented(textwrap.wrap(f'"""{text}"""', 106 - 4 * depth))


def function_lines(name, signature, doc, depth=0, result="Any"):
    typed = [each.replace(annotation=each.empty if each.name == "self" else "Any") for each in signature]
    parameters = str(inspect.Signature(typed)).replace("'Any'", "Any")
    return [f"def {name}{parameters} -> {result}:", *docstring(doc, depth)]


def stub_lines(name, thing, depth=0):
    item = TABLE.get(name)
    if inspect.isroutine(thing):
        returned = inspect.signature(item.function).return_annotation.split(".")[-1] if item else ""
        result = f"_{returned}" if any(key.startswith(f"{returned}.") for key in DOCS) else "Any"
        result = "Callable[[_F], _F]" if name == "contract" else result
        parameters = inspect.signature(thing).parameters.values()
        return function_lines(name, parameters, thing.__doc__, depth, result.replace("_View", "Any"))
    if not inspect.isclass(thing) or isinstance(item, Builtin):
        return [f"{name}: Any", f'"""{DOCS[name]}"""']
    if isinstance(item, DType):
        return [f"class {name}(_DType):", *docstring(thing.__doc__, depth)]
    base = "(_Array[Unpack[_Items]])" if isinstance(item, ArrayAnnotation | ConstAnnotation) else ""
    lines = [f"class {name}{base}:", *docstring(thing.__doc__, depth)]
    for member, value in vars(thing).items():
        if isinstance(value, staticmethod) and not member.startswith("_"):
            lines += indented(["@staticmethod", *stub_lines(f"{member}", value.__func__, depth + 1)])
        elif not member.startswith("_"):
            lines += indented([f"{member}: Any"] if value is None else stub_lines(member, value, depth + 1))
    return lines


def stub():
    lines = OPENING.strip().splitlines()
    for kind, members in MEMBERS.items():
        documented = {name: DOCS.get(f"{kind.__name__}.{name}") for name in members}
        if kind.__name__ != "View" and any(documented.values()):
            lines.append(f"class _{kind.__name__}:")
            for name, doc in documented.items():
                first, *rest = members[name].shown_signature.parameters.values()
                method = function_lines(name, [first.replace(name="self"), *rest], doc, 1)
                lines += indented(method if doc else [f"{name}: Any"])
    # A default such as f32 must be defined before it is used.
    names = sorted(
        lang.__all__, key=lambda name: inspect.isroutine(getattr(lang, name)) or name == "fragment"
    )
    return "\n".join(
        [*lines, *(line for name in names for line in stub_lines(name, getattr(lang, name))), ""]
    )


def test_the_stub_is_up_to_date():
    assert ast.dump(ast.parse(STUB.read_text("utf-8"))) == ast.dump(ast.parse(stub()))


@pytest.mark.parametrize(
    ("call", "signature", "words"),
    [
        ("shfl_sync(", "shfl_sync(mask: Any, value: Any, src_lane: Any, width: Any=32)", "lane `src_lane`"),
        ("atomic.add(", "add(array: Any, index: Any, value: Any, *, scope", "Adds `value`"),
        ("pipeline(x, 64).copy(", "copy(*indices: Any)", "a free stage"),
        ("Partition().store(", "store(tile: Any, index: Any=None, *, mask: Any=None)", "Writes the piece"),
    ],
)
def test_an_editor_sees_a_signature_without_running_anything(call, signature, words):
    project = jedi.Project(STUB.parents[2])
    (found,) = jedi.Script(f"from playground.lang import *\n{call}", project=project).get_signatures()
    assert found.to_string().startswith(signature)
    assert words in found.docstring()


def test_help_shows_signatures_and_meanings():
    assert str(inspect.signature(lang.zeros)) == "(shape, dtype=f32)"
    assert (lang.atomic.add.__doc__, lang.warpsize) == ("Adds `value`.", 32)


def test_every_built_in_is_documented_under_one_of_its_names():
    functions = {name: item for name, item in TABLE.items() if isinstance(item, Builtin)}
    covered = {
        item.function
        for name, item in functions.items()
        if name in (*DOCS, *UNLISTED.split())
        or (item.is_property and name.split(".")[0] in DOCS)
        or item.function.__module__.endswith((".libdevice", ".xoroshiro"))
    }
    assert [name for name, item in functions.items() if item.function not in covered] == []


def test_dtypes_are_dtypes_to_numpy():
    exported = {np.dtype(getattr(lang, name)) for name in lang.__all__ if TABLE.get(name) in DTYPES}
    assert exported == {dtype.numpy for dtype in DTYPES}
    assert np.dtype(lang.complex64) == np.complex64


@pytest.mark.parametrize("call", [lambda: lang.exp(1), lambda: lang.f32(1), lang.index_1d])
def test_a_built_in_cannot_be_called_from_python(call):
    with pytest.raises(pg.CompileError, match=r"(?s)ordinary Python.*@pg.tile"):
        call()


if __name__ == "__main__":
    STUB.write_text(stub(), "utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", STUB], check=True)
