"""What two threads did around a race or a divergent barrier, for its picture."""

from __future__ import annotations

from dataclasses import dataclass

from .spans import Span


@dataclass(frozen=True)
class Moment:
    # Moments of the two threads that the simulator ran together have the same time.
    time: int
    span: Span
    # Such as "reads"; empty for a barrier of the block.
    verb: str
    is_culprit: bool = False
    # Whether some of the thread's moments before this one are left out.
    follows_gap: bool = False


@dataclass(frozen=True)
class Party:
    name: str
    block: int
    thread: int
    moments: tuple[Moment, ...]


@dataclass(frozen=True)
class Witness:
    parties: tuple[Party, ...]
    # The contested element of a data race.
    element: str = ""
    # For a divergent barrier, each thread of the first party's block: "arrives", "absent" or "".
    attendance: tuple[str, ...] = ()
