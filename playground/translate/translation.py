"""`translate`: a kernel in another language, read back and run beside the original."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from playground.diagnostics import CompileError, KernelError, LaunchError, RaceError, UnprovedError
from playground.diagnostics.languages import TRITON
from playground.frontend.core.functions import AnyFunction
from playground.ir.signature import ArrayFacts, Facts, Signature
from playground.kernel import Kernel
from playground.kernel.define import define_cell
from playground.runtime import geometry, loans
from playground.runtime.binding import Arguments
from playground.runtime.display import Displayable
from playground.runtime.partition import use_of
from playground.runtime.plan import with_same_views, without_speculation
from playground.safety import ownership
from playground.translate.subject import Original, Output

from .probes import Probe, probes_for
from .side_by_side import Trial, run_both, translated_arguments, with_geometry
from .targets import require_target, write

_UNPROVED = "It is not proved free of races, so its cell needs --unsafe."


@dataclass(frozen=True, repr=False, eq=False)
class Translation(Displayable):
    """A kernel in another language, and what came of running both versions on copies of the arguments."""

    source: str
    # The source as it was read back, with the original's geometry. None if that failed.
    kernel: Kernel | None
    # What `kernel` is launched with, by name. The arrays are those that `translate` was given.
    arguments: Mapping[str, Any]
    # Whether both versions gave the same results. None if they could not be compared.
    agrees: bool | None
    # The same, in a sentence.
    outcome: str
    _subject: Original = field(kw_only=True)
    _output: Output = field(kw_only=True)
    _trial: Trial = field(kw_only=True)

    def __repr__(self) -> str:
        verdict = {True: "same results", False: "results differ", None: "not compared"}[self.agrees]
        verdict = verdict if self.kernel else "not read back"
        opt_outs = f", {len(self._output.opt_outs)} unsafe" if self._output.opt_outs else ""
        return f"Translation({self._subject.header.name} to {self._output.dialect}{opt_outs}, {verdict})"


def translate(kernel: Kernel, /, *args: Any, to: str | None = None, **kwargs: Any) -> Translation:
    """Writes a kernel in "rust", "python" or "cutile", for the dtypes and ranks of these arguments.

    Without `to`, Python becomes Rust and Rust becomes Python. The output is read back, and both versions
    run on copies of the arguments. Give a geometry as for a launch: `translate(k[grid, block], ...)`.
    """
    if not isinstance(kernel, Kernel):
        raise LaunchError(
            f"translate() needs a kernel, but is given a {type(kernel).__name__}",
            hint="Give it a %%tile or %%simt kernel, and then the arguments: translate(k, z, x).",
        )
    subject, arguments = _subject_of(kernel, args, kwargs)
    target = require_target(to or {"python": "rust", "rust": "python"}[subject.language])
    if target == subject.language:
        raise CompileError(
            f"{kernel.__name__} is in {target.capitalize()} already",
            hint=f'Choose another target, such as to="{"python" if target == "rust" else "rust"}".',
        )
    output = write(subject, target)
    given = {} if arguments is None else translated_arguments(output, arguments)
    # cuTile has no way to spell an opt-out.
    needs_opt_out = target == "cutile" and bool(subject.program.opt_outs)
    probes = probes_for(subject.program)
    read_back, trial = _try(kernel, output, arguments, probes, unsafe=needs_opt_out)
    # The proof learns nothing from an access in `unsafe`, and Rust's barriers are never in one.
    refusals = (UnprovedError, RaceError) if subject.program.opt_outs else UnprovedError
    if trial.agrees is False and isinstance(trial.error, refusals):
        read_back, trial = _try(kernel, output, arguments, probes, unsafe=True)
        output = replace(output, notes=(*output.notes, _UNPROVED))
    return Translation(
        output.source,
        read_back,
        given,
        trial.agrees,
        trial.outcome,
        _subject=subject,
        _output=output,
        _trial=trial,
    )


def _try(
    kernel: Kernel, output: Output, arguments: Arguments | None, probes: Sequence[Probe], unsafe: bool
) -> tuple[Kernel | None, Trial]:
    try:
        read_back = _read_back(kernel._launchable(), output, unsafe)
    except KernelError as error:
        return None, Trial(False, "The translation could not be read back.", error)
    if arguments is None:
        return read_back, Trial(None, "The translation was read back. Give arguments to run both versions.")
    read_back = with_geometry(read_back, kernel, arguments, output.shared_bytes)
    return read_back, run_both(kernel, read_back, output, arguments, probes)


def _subject_of(kernel: Kernel, args: Any, kwargs: Any) -> tuple[Original, Arguments | None]:
    """There need be no arguments if the annotations fix every type."""
    builds = kernel._builds()
    if builds.function.language == "cpp":
        raise CompileError(f"{kernel.__name__} is C++, which is not translated", builds.function.span)
    if builds.function.span.language is TRITON:
        raise CompileError(f"{kernel.__name__} is Triton, which is not translated", builds.function.span)
    header, arguments, defaulted = builds.header, None, frozenset[str]()
    annotated = kernel._annotated_signature() if header.parameters and not (args or kwargs) else None
    if annotated is None:
        _, arguments = kernel._bound(args, kwargs)
        given = kernel._by_name(args, kwargs)
        loans.require_free((use_of(given[name], name, False) for name in arguments.arrays), "translate")
        defaulted = frozenset(arguments.facts.keys() - given)
    signature = annotated or Signature(tuple(map(_dense, arguments.facts.values() if arguments else ())))
    if arguments is not None:
        signature = with_same_views(builds, signature, arguments)
    block = geometry.block_for(header, kernel._request)
    grid = geometry.grid_for(header, kernel._request, arguments) if arguments else None
    signature = without_speculation(builds, signature, arguments, grid, block)
    program = builds.program(signature)
    if arguments is not None:
        placements = {name: array.placement for name, array in arguments.arrays.items()}
        ownership.require_single_owners(header, program, placements)
    return Original(
        builds.function, header, signature, program, defaulted, block, kernel._request.shared_bytes
    ), arguments


def _dense(facts: Facts) -> Facts:
    if not isinstance(facts, ArrayFacts):
        return facts
    rank = len(facts.unit_strides)
    return replace(facts, unit_strides=tuple(axis == rank - 1 for axis in range(rank)))


def _read_back(original: AnyFunction, output: Output, unsafe: bool) -> Kernel:
    """In a namespace of its own, which shows that the source needs nothing from the notebook."""
    namespace: dict[str, Any] = {}
    track = original.module.track
    define_cell(output.source, track, namespace, "the translation", magic_line=0, unsafe=unsafe)
    kernel: Kernel = namespace[output.entry]
    return kernel
