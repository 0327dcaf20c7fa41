"""The words for a launch that could be neither proved nor shown to race."""

from __future__ import annotations

from collections.abc import Iterable

from playground.analysis.divergence import group_of
from playground.diagnostics import Label, Span, UnprovedError
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.walk import place_of, view_of, writes

from .candidates import CandidateRace
from .deciding import Answer
from .doubts import crosses_a_block_barrier, mistaken_barrier
from .prover import Attempt, OpenCandidate
from .terms import Kind, Term

_TOO_LARGE = (
    "The proof used up its budget: the kernel has too many accesses, or their indices are too intricate."
)


def unproved(program: Program, attempt: Attempt, why_unchecked: str) -> UnprovedError:
    open_candidate = mistaken_barrier(program, attempt) or next(
        (each for each in attempt.open_candidates if each.candidate.needs_proof), None
    )
    if open_candidate is not None:
        return _RefusalMessage(program, attempt, open_candidate).error(why_unchecked)
    assert attempt.gave_up_at is not None
    return UnprovedError(
        f"{program.name} is not proved free of races",
        Label(attempt.gave_up_at.span, "the first thing that needs a proof"),
        hint=f"{_TOO_LARGE}\nUse loops in place of repeated lines, or split the kernel.\n"
        + (f"{why_unchecked}\n" if why_unchecked else "")
        + _opt_out(program, attempt.gave_up_at.span),
    )


def _opt_out(program: Program, at: Span) -> str:
    cell = f"start the cell with %%{program.track} --unsafe"
    ways = f"put it inside {at.language.opt_out}, or {cell}"
    if program.is_triton:
        ways = f"{cell}, or launch pg.tile({program.name}, unsafe=True)"
    return (
        f"If you are sure of it, {ways}.\n"
        "The simulator still checks it there, and so does trace(). Nothing was launched."
    )


class _RefusalMessage:
    def __init__(self, program: Program, attempt: Attempt, open_candidate: OpenCandidate) -> None:
        self.program, self.origins = program, attempt.origins or {}
        self.candidate: CandidateRace = open_candidate.candidate
        self.is_undecided = open_candidate.answer is Answer.UNDECIDED
        self.span = self.candidate.ops[0].span
        self.party = self.span.language.block_word if program.track == "tile" else "thread"

    def error(self, why_unchecked: str) -> UnprovedError:
        is_access = self.candidate.kind in ("race", "duplicate")
        message, labels = self._about_accesses() if is_access else self._about_sync_point()
        reason, cause = self._reason()
        labels += [label for label in cause if all(label.span != other.span for other in labels)]
        advice = self._advice_on_accesses() if is_access else self._advice_on_sync_point()
        lines = [
            reason,
            advice,
            "" if "locks" in reason else why_unchecked,
            _opt_out(self.program, self.span) if self._can_opt_out() else "Nothing was launched.",
        ]
        return UnprovedError(message, *labels, hint="\n".join(filter(None, lines)))

    def _can_opt_out(self) -> bool:
        return not isinstance(self.candidate.ops[0], ops.Convergent)

    def _about_accesses(self) -> tuple[str, list[Label]]:
        assert self.candidate.buffer is not None
        first, second = sorted(self.candidate.ops, key=lambda op: not writes(op))
        message = f"the accesses to {self.candidate.buffer.name} are not proved free of races"
        if self.candidate.kind == "duplicate":
            return message, [Label(first.span, "two elements of this tile might go to the same place")]
        if first.span == second.span:
            return message, [Label(first.span, f"two {self.party}s might write the same element")]
        verb = "writes" if writes(second) else "reads"
        return message, [
            Label(first.span, f"one {self.party} might write an element here"),
            Label(second.span, f"while another {verb} it here"),
        ]

    def _is_about_a_tile(self) -> bool:
        return self.candidate.kind == "disagreement" and isinstance(self.candidate.ops[0], ops.Convergent)

    def _about_sync_point(self) -> tuple[str, list[Label]]:
        (op,), kind = self.candidate.ops, self.candidate.kind
        group = "launch" if group_of(op) == "grid" else group_of(op)
        if self._is_about_a_tile():
            return f"the threads of a {group} are not proved to name the same tile", [
                Label(op.span, "they might give different indices")
            ]
        what = (
            "call" if isinstance(op, ops.Convergent) else "warp operation" if group == "warp" else "barrier"
        )
        note = {
            "divergence": f"some threads of the {group} might wait here for others that do not come",
            "disagreement": f"the threads of a {group} might give different masks or operands",
        }.get(kind, "this needs all 32 lanes, and the block's last warp is short")
        return f"this {what} is not proved to be reached by all the threads that it needs", [
            Label(op.span, note)
        ]

    def _origin(self, terms: Iterable[Term], kind: Kind) -> tuple[ops.Op, str] | None:
        labels = {symbol.label for term in terms for symbol in term.symbols if symbol.kind == kind}
        found = [self.origins[label] for label in sorted(labels)]
        return max(found, key=lambda o: (bool(o[1]), self.program.all_ops.index(o[0])), default=None)

    def _reason(self) -> tuple[str, list[Label]]:
        other = "The tile" if self._is_about_a_tile() else "Who gets here"
        other = "Whether they collide" if self.candidate.buffer else other
        for terms, subject in ((self.candidate.addresses, "The index"), ([self.candidate.formula], other)):
            if subject != "The index" and self._hands_over():
                return "The proof does not follow locks, flags or fences.", []
            if subject != "The index" and self.is_undecided:
                return _TOO_LARGE, []
            if origin := self._origin(terms, "data"):
                return f"{subject} depends on {_source(origin[0])}.", [
                    Label(origin[0].span, "it depends on this")
                ]
            if origin := self._origin(terms, "guess"):
                loop, name = origin
                what = f"how the loop changes {name}" if name else "when the loop ends"
                return f"{subject} depends on {what}, which the proof cannot follow.", [
                    Label(loop.span, "this loop")
                ]
        if self.candidate.kind in ("duplicate", "short warp"):
            return "", []
        return "The proof could not rule that out, and a short simulation did not show it.", []

    def _hands_over(self) -> bool:
        return self.candidate.kind == "race" and self.program.hands_over

    def _advice_on_accesses(self) -> str:
        buffer = self.candidate.buffer
        assert buffer is not None
        language = self.span.language
        atomic = f"{language.atomic_add} or {language.atomic_store}"
        if self.party == "block":
            atomic = "atomic_add or atomic_xchg"
        if crosses_a_block_barrier(self.program, self.candidate):
            return (
                f"{language.block_barrier} waits only for its own block. If all blocks must wait, "
                f"call {language.grid_barrier}, or split the work into two launches."
            )
        if self.program.has(ops.Atomic):
            return self._advice_beside_atomics()
        addresses, keeps = (
            self.candidate.addresses,
            f"If each {self.party} keeps to its own part of {buffer.name}",
        )
        if any(address.has("data") for address in addresses):
            return f"Use {atomic}, or have each {self.party} read what belongs at its own index."
        if self._hands_over():
            return ""
        if self.candidate.kind == "race" and not any(a.has("thread", "block", "guess") for a in addresses):
            return f"Every {self.party} that gets here uses the same elements. Use {atomic}."
        if self.program.is_triton:
            return ""
        if self.party == "block":
            return f"{keeps}, declare it as Partition."
        is_guess = any(address.has("guess") for address in addresses) or self.candidate.formula.has("guess")
        if is_guess and language.own_slice:
            example = language.own_slice.format(buffer.name)
            return f"{keeps}, take that part first, as in {example}, and index only that."
        return ""

    def _advice_beside_atomics(self) -> str:
        """Telling this kernel's author to use atomics would not help."""
        if self._hands_over():
            barrier = f", or call {self.span.language.grid_barrier}" if self.program.track == "simt" else ""
            return f"To hand data from one block to another, split the work into two launches{barrier}."
        if any(isinstance(op, ops.Atomic) for op in self.candidate.ops):
            return "Make both accesses atomic, or put them in separate launches."
        return f"Give each {self.party} elements that no other uses, whatever the arrays hold."

    def _advice_on_sync_point(self) -> str:
        if self.candidate.kind == "short warp":
            return "Launch blocks of a multiple of 32 threads."
        if self._is_about_a_tile():
            return "Have them all load that value from the same element."
        language = self.span.language
        vote = language.warp_vote if group_of(self.candidate.ops[0]) == "warp" else language.block_vote
        return f"Move it out of the branch, or have the threads agree on the condition first, with {vote}."


def _source(op: ops.Op) -> str:
    if isinstance(op, ops.Atomic):
        return "what an atomic returns"
    if place_of(op) and (view := view_of(op)):
        return f"the contents of {view.name}, which are not known before the launch"
    if isinstance(op, ops.Elementwise):
        return "floating-point arithmetic, whose last bit can differ on a GPU"
    if isinstance(op, ops.CallCpp):
        return f"what the C++ function {op.callee.name} returns"
    if isinstance(op, ops.ActiveLanes):
        return "which lanes happen to run together, and a GPU may split a warp anywhere"
    if isinstance(op, ops.Collective | ops.Reduce | ops.Scan):
        return "the result of a reduction or a scan, which the proof does not follow"
    if isinstance(op, ops.Sort):
        return "the result of a sort, which the proof does not follow"
    if isinstance(op, ops.Shuffle) and op.mode == "index":
        return "a shuffle from a lane that might take no part"
    if isinstance(op, ops.Vote | ops.BarrierVote | ops.Match | ops.Shuffle):
        return "the result of a vote or a shuffle, which the proof does not follow"
    return "a value that the proof does not follow"
