"""Plants a bug in a safe random kernel, where it is hardest to see.

A first run logs what every thread holds at the marked point. The planted statements then run in only one or
two threads, and only when those hold just these values. So any slip in the proof's terms hides the bug.
"""

import numpy as np

from .random_kernels import VISITS

LOGGING = {
    "simt": f"""with unsafe():
    for column, value in static_iter(enumerate((u, v, w, m, 1))):
        log[i, visits % {VISITS}, column] = value
visits += 1""",
    "tile": f"""with unsafe():
    for column, value in static_iter(enumerate((u, v, w, 0, 1))):
        scatter(log, (16 * t + at, visits % {VISITS}, column), value)
visits += 1""",
}
_HOLDS = {
    "simt": "(i == {} and i64(u) == {} and i64(v) == {} and i64(w) == {} and i64(m) == {})",
    "tile": "((16 * t + at == {}) & (u == {}) & (v == {}) & (w == {}))",
}
# The first statement of each has an index out of range, whose check must stay.
_STRAY = "if {one}: seen += x[i64(t) - 0x10000000000]\n"
_BUGS = {
    "simt": [
        *[_STRAY + "if {one} or {two}: planted[0] = planted.size"] * 4,
        _STRAY + "if {one}: syncthreads()",
        _STRAY + "if not {one}: syncwarp()",
    ],
    "tile": ["scatter(planted, at * 0, at, mask={one} | {two})"],
}


def planted_bug(kernel, log, generator):
    """The statements for the marked point. None if fewer than two threads reached it."""
    visits = np.argwhere(log[..., -1]).tolist()
    first = generator.choice(visits) if visits else None
    others = [visit for visit in visits if visit[0] != first[0]]
    if not others:
        return None
    # Threads that are near each other, in the same iteration, are those that the proof may take to agree.
    near = [(thread, visit) for thread, visit in others if visit == first[1] and abs(thread - first[0]) < 36]
    second = generator.choice(generator.choice([near or others] * 3 + [others]))
    one, two = (_HOLDS[kernel.track].format(thread, *log[thread, visit]) for thread, visit in (first, second))
    return generator.choice(_BUGS[kernel.track]).format(one=one, two=two)
