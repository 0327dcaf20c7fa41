"""What has been proved of every launch that a build serves, so that its code need not allow for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from . import ops
from .values import Value


@dataclass(frozen=True)
class Guarantees:
    # The accesses and the checks that never fault.
    needless: frozenset[ops.Op] = frozenset()
    # The results of integer ops that neither overflow nor have a divisor below 1.
    in_range: frozenset[Value] = frozenset()
    # The most iterations of some loops. Their counters cannot overflow.
    iterations: Mapping[ops.JumpTarget, int] = field(default_factory=dict)
    # The most threads that a launch has. It is given with `iterations`.
    threads: int = 0
