"""Prints the user's own C++ for NVRTC, and points NVRTC's errors back at it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from playground.diagnostics import CompileError, Label, Source, Span, count_of
from playground.ir.cpp import CPP_NAMES, Unit, blanked
from playground.ir.types import DTYPES, DType, bf16, f16

from . import headers, nvrtc

_HALF_HEADERS = {f16: "cuda_fp16.h", bf16: "cuda_bf16.h"}
# NVRTC has no C library. These are the parts of it that kernels use.
_TYPES = {f"{dtype.numpy.name}_t": CPP_NAMES[dtype] for dtype in DTYPES if dtype.is_integer} | {
    "uint": "unsigned int",
    "uintptr_t": "unsigned long long",
    "intptr_t": "long long",
}
_MACROS = {
    "INFINITY": "(1.0f / 0.0f)",
    "NAN": "(0.0f / 0.0f)",
    "FLT_MAX": "3.402823466e+38f",
    "FLT_MIN": "1.175494351e-38f",
    "FLT_EPSILON": "1.192092896e-07f",
    "DBL_MAX": "1.7976931348623158e+308",
    "DBL_MIN": "2.2250738585072014e-308",
    "DBL_EPSILON": "2.2204460492503131e-16",
    "M_PI": "3.14159265358979323846",
    "M_E": "2.7182818284590452354",
    "M_LN2": "0.69314718055994530942",
    "M_LOG2E": "1.4426950408889634074",
    "M_SQRT2": "1.41421356237309504880",
    "M_SQRT1_2": "0.70710678118654752440",
    "M_2_SQRTPI": "1.12837916709551257390",
    **dict.fromkeys(("INT_MAX", "INT32_MAX"), "2147483647"),
    **dict.fromkeys(("INT_MIN", "INT32_MIN"), "(-2147483647 - 1)"),
    **dict.fromkeys(("UINT_MAX", "UINT32_MAX"), "4294967295u"),
    **dict.fromkeys(("LLONG_MAX", "INT64_MAX"), "9223372036854775807ll"),
}
_MATH = re.compile(
    r"(f?(min|max|abs)|fmod|floor|ceil|round|trunc|sqrt|pow|fma|erf|exp2?|expm1|log(2|10|1p)?|a?(sin|cos|tan)h?"
    r"|atan2|hypot|copysign)f?|is(nan|inf|finite)"
)
_ERROR = re.compile(r"(?m)^(\w+)\((\d+)\): (?:catastrophic )?error[^:\n]*: (.*)(?:\n.*\n  ([ \t]*)\^)?")
_OWN_FILE = re.compile(r'^#line 1 "cpp', re.MULTILINE)
_MOST_SHOWN_ERRORS = 3
_LETTER_OR_TEXT = re.compile(
    r"""(?P<letter>[^\W\0-\x7f])|//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'\\?.'"""
)
_SPELLED_LETTER = re.compile(r"U[0-9a-f]{6}_")


def files_of(unit: Unit, file: str) -> dict[str, Source]:
    """By their names in the #line directives."""
    return {f"{file}_{number}h" if number else file: source for number, source in enumerate(unit.texts)}


def print_unit(
    unit: Unit,
    file: str,
    dtypes: Iterable[DType] = (),
    kernels: Iterable[tuple[Source, range]] = (),
    enclosed: bool = False,
) -> str:
    """Leaves out each kernel that is not in `kernels`. If `enclosed`, the code is in the namespace `file`."""
    left_out, names = set(unit.kernels).difference(kernels), {s: n for n, s in files_of(unit, file).items()}
    # An overload for float4, say, must not hide the function that it is made of.
    unhidden = "".join(f" using ::{name};" for name in sorted(filter(_MATH.fullmatch, unit.functions)))
    opening, closing = ([f"namespace {file} {{{unhidden}"], ["}"]) if enclosed else ([], [])

    code = headers.INCLUDE.sub("", "\n".join(unit.texts.values()))
    unused = {library for library in ("cub", "thrust") if not re.search(rf"\b{library}\s*(::|;)", code)}

    def printed(source: Source, outer: tuple[Source, ...]) -> str:
        """The user's headers are written out, since their host code must be blanked too."""
        text = blanked(unit.texts[source], *(extent for own, extent in left_out if own is source))

        def include(found: re.Match[str]) -> str:
            number = text.count("\n", 0, found.start()) + 1
            here, after = (f'#line {line} "{names[source]}"' for line in (number, number + 1))
            header = unit.includes.get((source, number))
            if header is not None and header not in outer:
                return f"{printed(header, (*outer, header))}\n{after}"
            if any(each.name == found[1].rpartition("/")[2] for each in unit.texts):
                return ""
            lines = [found[0]]
            if headers.is_for_the_host(found[1]) or found[1].partition("/")[0] in unused:
                lines = ["#ifndef __CUDACC_RTC__", found[0], "#endif"]
            elif found[1] == "cub/cub.cuh":
                lines = [f"#include <{part}>" for part in headers.parts_of_cub(code)]
            elif not headers.is_for_the_device(found[1]):
                lines = [f'#if __has_include("{found[1]}")', found[0], "#endif"]
            return "\n".join([*closing, here, *lines, *opening, after])

        return f'#line 1 "{names[source]}"\n' + re.sub(
            r"(?m)(?<!\\) +$", "", headers.INCLUDE.sub(include, text)
        )

    halves = sorted({f"#include <{_HALF_HEADERS[dtype]}>" for dtype in dtypes if dtype.is_half})
    # A macro must not reach the code that follows.
    forgotten = [f"#undef {name}" for name in unit.macros] if enclosed else []
    return "\n".join(
        [*halves, *_library(unit), *opening, printed(unit.source, ()), "", *closing, *forgotten, ""]
    )


def _library(unit: Unit) -> list[str]:
    lines = [f"typedef {meaning} {name};" for name, meaning in _TYPES.items() if name in unit.mentioned]
    lines += [f"#define {name} {meaning}" for name, meaning in _MACROS.items() if name in unit.mentioned]
    if "std" in unit.mentioned:
        wanted = sorted(set(re.findall(r"(?<!cuda::)std::(\w+)", "\n".join(unit.texts.values()))))
        known = [
            name
            for name in wanted
            if name in (*_TYPES, "size_t", "ptrdiff_t", "printf") or _MATH.fullmatch(name)
        ]
        lines.append(f"namespace std {{{''.join(f' using ::{name};' for name in known)} }}")
    real = [f"#include <{header}>" for header in ("cfloat", "climits", "cmath", "cstdint")]
    return ["#ifdef __CUDACC_RTC__", *lines, "#else", *real, "#endif"] if lines else []


def entry_in(ptx: str, name: str) -> str | None:
    return _mangled(re.findall(r"\.entry\s+([\w$]+)", ptx), name)


def variable_in(ptx: str, name: str) -> str | None:
    """None if NVRTC has left it out, because nothing uses it, or if several variables have this name."""
    symbols = re.findall(r"(?m)^(?:\.\w+ )*\.(?:const|global) (?:\.\S+ |\d+ )+([\w$]+)", ptx)
    found = _mangled(symbols, name)
    others = [each for each in symbols if each != found]
    return found if found == with_ascii_names(name) or _mangled(others, name) is None else None


def _mangled(symbols: list[str], name: str) -> str | None:
    name = with_ascii_names(name)
    return name if name in symbols else next((each for each in symbols if f"{len(name)}{name}" in each), None)


def is_in(source: str) -> bool:
    return _OWN_FILE.search(source) is not None


def with_ascii_names(source: str) -> str:
    """NVRTC takes other letters only in strings and comments."""
    return _LETTER_OR_TEXT.sub(
        lambda found: f"U{ord(found[0]):06x}_" if found["letter"] else found[0], source
    )


def _as_typed(words: str, source: Source) -> str:
    letters = {with_ascii_names(letter): letter for letter in set("".join(source.lines))}
    return _SPELLED_LETTER.sub(lambda found: letters.get(found[0], found[0]), words)


def build(source: str, arch: str, header_folders: Iterable[str]) -> nvrtc.DeviceCode:
    source = with_ascii_names(source)
    flags = [f"--include-path={folder}" for folder in header_folders]
    try:
        return nvrtc.build(source, arch, *flags)
    except nvrtc.BuildError as error:
        if "JIT mode" not in error.log:
            raise
    # It has constexpr functions, or a struct for the host. This flag admits them, but clutters the PTX.
    return nvrtc.build(source, arch, *flags, "--device-as-default-execution-space")


def explain(log: str, files: Mapping[str, Source], arch: str) -> CompileError | None:
    """NVRTC's errors at the user's own lines. None if it names none of them."""
    # An error at the end of the source has no line, but the note on the bracket that is still open has.
    log = re.sub(r"At end of source: error: (.*)\n(\w+\(\d+\)): note.*: (.*)", r"\2: error: \1 \3", log)
    errors = [found for found in _ERROR.finditer(log) if found[1] in files]
    labels = []
    for found in errors[:_MOST_SHOWN_ERRORS]:
        source = files[found[1]]
        number = min(int(found[2]), len("\n".join(source.lines).rstrip().split("\n")))
        line = source.line(number)
        before = None if found[4] is None else with_ascii_names(line)[: len(found[4])]
        start = len(line) - len(line.lstrip()) if before is None else len(_as_typed(before, source))
        word = re.match(r"\w*", line[start:])
        span = Span(source, number, start, start + len(word[0] if word else ""))
        labels.append(Label(span, _as_typed(found[3], source)))
    if not labels:
        return None
    first, at, more = labels[0].note, labels[0].span, len(errors) - len(labels)
    hints = [f"NVRTC found {count_of(more, 'more error')}."] if more else []
    if "open source file" in first:
        hints.append("Paste in what you need of that header. CUDA's own come with NVRTC 13.3, or a toolkit.")
    elif first.endswith("is undefined") and at.source.line(at.line)[at.end :].startswith("("):
        hints.append("A function that a kernel calls must be marked __device__, and be in the same cell.")
    labels[0] = Label(at)
    return CompileError(f"the C++ does not compile for {arch}: {first}", *labels, hint=" ".join(hints))
