"""A trace's notes on what is legal, but is usually a mistake."""

from __future__ import annotations

from collections.abc import Iterator

from playground.diagnostics import listing
from playground.ir.types import f32, f64
from playground.ir.walk import result_of

from .recording import Recording

_MOST_LISTED = 12


def likely_slips(recording: Recording) -> Iterator[str]:
    recorder, program = recording.recorder, recording.build.source
    for span, case in list(recorder.overflows.items())[:1]:
        fix = "convert an operand with .to(tl.int64)" if program.is_triton else "compute in i64"
        yield f"An i32 overflows on line {span.line}: {case}. To keep the whole number, {fix}."
    if program.is_triton:
        yield from _slips_with_masks(recording)
    for span, case in list(recorder.negative_indices.items())[:_MOST_LISTED]:
        yield (
            f"On line {span.line}, {span.text} has the index {case}. As in Numba, that counts from the end. "
            "If it should not, guard the access with an `if`."
        )
    dtypes = {view.dtype for view in program.arrays.values()}
    in_f64 = (op.span for op in program.all_ops if program.slips.get(result_of(op)) == "f64 arithmetic")
    places = list(dict.fromkeys(f"`{span.text}` on line {span.line}" for span in in_f64))
    if places and f32 in dtypes and f64 not in dtypes:
        more = [f"{len(places) - _MOST_LISTED} more"] if places[_MOST_LISTED:] else []
        yield (
            f"The arrays are f32, but as in Numba these are computed in f64: "
            f"{listing([*places[:_MOST_LISTED], *more])}. That is up to 64 times as slow. "
            "Convert each literal, integer and Python float that meets an f32, as in np.float32(0.5)."
        )


def _slips_with_masks(recording: Recording) -> Iterator[str]:
    outcome, recorder = recording.as_written
    for warning in outcome.warnings:
        load, reduction = warning.labels
        yield (
            f"On line {load.span.line}, {warning.message} on line {reduction.span.line}: {reduction.note}. "
            + warning.hint.replace("\n", " ")
        )
    for span, mistake in () if recording.findings else recorder.pointer_slips.items():
        yield f"Line {span.line}: " + mistake.replace("\n", " ")
