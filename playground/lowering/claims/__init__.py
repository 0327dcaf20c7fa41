"""Makes the accesses that the proof left in doubt watch each other as the kernel runs.

Each element has shadow words in global memory. After an access, its thread *claims* the element with an
atomic maximum of its *key*, and compares the keys that it finds with its own. From its highest bits down:

    grid clock | block | block clock | warp | warp clock | lane | site

A clock counts the barriers of its kind. Two keys race if the highest field in which they differ is the
block, the warp or the lane; if it is a clock, a barrier lies between. A tile kernel's block is one thread.

    kind of access    words   its claim
    a plain store     1       takes the maximum with its key, and compares the key that was there
    any other kind    2       the same in the first, and in the second with block, warp and lane inverted

If other kinds conflict with its own, a claim then passes a fence, and compares their words too.

Why no race is missed, in any schedule:

1. A barrier holds back every later claim until the earlier ones have landed. So no claim finds a clock ahead
   of its own among the threads that share that clock.
2. Say a key X that races with Y is in a kind's two words when Y reads them. They differ first in the block,
   the warp or the lane, and X is above Y in one of the two orders. That word holds X or more. By 1, what it
   holds cannot differ from Y first in a clock, so it races with Y too.
3. Plain stores that do not race have rising keys, so each is compared with the latest before it. Being
   ordered is transitive, so the first that races with any earlier store races with that one. Until then
   their one word holds the latest, which by 1 races with a running claim if any earlier store does.
4. Of two claims of different kinds, each updates its own words, passes a sequentially consistent fence, and
   reads the other's. So at least one sees the other.

There is no false alarm, since each key that is found was left by an access of this launch to that element.

The pass runs on the kernel as written, so it serves every language, and lowering treats claims as atomics.
"""

from .claiming import with_claims
from .keys import needs_wide_keys

__all__ = ["needs_wide_keys", "with_claims"]
