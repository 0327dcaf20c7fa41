"""LaunchCounts a launch's operations and memory traffic, at any size.

Only the ops that decide control flow and addresses run (`slicing`), and only for a sample of blocks and of
loop iterations (`sampling`).
"""

from .counter import count

__all__ = ["count"]
