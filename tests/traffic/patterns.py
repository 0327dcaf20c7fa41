"""What one warp asks for: an index for each lane, with -1 for an idle one."""

import numpy as np

LANE = np.arange(32)
# Indices stay below this, so that 16-byte words fit a block's shared memory.
WORDS = 2304


def _only(active, indices=LANE):
    return np.where(active, indices, -1)


NAMED = {
    **{f"stride {stride}": LANE * stride for stride in (1, 2, 3, 4, 8, 16, 32, 33, 64)},
    **{f"offset {offset}": LANE + offset for offset in (1, 7)},
    "reversed": 31 - LANE,
    "permuted": LANE * 13 % 32,
    "transposed 4 x 8": LANE % 4 * 8 + LANE // 4,
    "one word": 0 * LANE + 5,
    **{f"runs of {run}": LANE // run for run in (2, 4, 8, 16)},
    **{f"period {period}": LANE % period for period in (2, 4, 8, 16)},
    "pairs in one bank": LANE // 2 * 32,
    "pairs two apart": LANE // 4 * 2 + LANE % 2,
    "pairs in the first half only": np.where(LANE < 16, LANE // 2, LANE),
    "halves in one bank": LANE // 16 * 128,
    "last lane": _only(LANE == 31),
    **{f"first {count} lanes": _only(count > LANE) for count in (8, 16, 20)},
    "even lanes": _only(LANE % 2 == 0),
    "even lanes, packed": _only(LANE % 2 == 0, LANE // 2),
    "a lane of each quarter": _only(LANE % 8 == 0, LANE // 8),
}


def drawn(seed):
    """Indices from a small or a large pool, with lanes that often copy a neighbour or sit idle."""
    random = np.random.default_rng(seed)
    indices = random.integers(random.choice([2, 4, 8, 16, 32, 64, 256]), size=32) * random.choice(
        [1, 1, 2, 8]
    )
    if random.random() < 0.3:
        indices = random.permutation(32) + random.integers(8)
    for _ in range(random.integers(3)):
        copying = random.choice([16, 28, 32, 32, 32]) > LANE
        indices = np.where(copying, indices[LANE & ~random.choice([1, 1, 2, 2, 4, 8, 16])], indices)
    group = random.choice([1, 1, 4, 8, 16])
    active = (random.random(32) < random.choice([0.3, 0.7, 1, 1]))[LANE // group]
    return _only(active | (random.integers(32) == LANE), indices)
