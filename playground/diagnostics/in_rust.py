"""Advice is written once, in Python's spelling. This gives it in Rust's, for an error in a Rust cell."""

import re

_SPELLINGS = {
    r"\bsyncthreads\(\)": "thread::sync_threads()",
    r"\bsyncwarp\(\)": "warp::sync_mask(mask)",
    r"\bgrid_sync\(\)": "grid::sync()",
    r"\bany_sync\b(?<!::any_sync)": "warp::any_sync",
    r"\bsyncthreads_or\b": "a flag in shared memory",
    r"`with unsafe\(\):`": "`unsafe { }`",
    r"atomic\.add\(array, index, x\)": "slot.fetch_add(x, AtomicOrdering::Relaxed)",
    r"\batomic\.add\b": "fetch_add",
    r"\batomic\.(load|store)\b": r"\1",
    r'order="release"': "AtomicOrdering::Release",
    r'order="acquire"': "AtomicOrdering::Acquire",
    r'scope="device", which is the default': "a DeviceAtomic, not a BlockAtomic",
    r"shared\.array\(0, dtype\)": "DynamicSharedArray",
    r"i64\(row\) \* n": "row as i64 * n",
    r"own = (\w+)\[start:stop\]": r"let own = &mut \1[start..stop]",
    r", as it would in Python": "",
    r"loop over range\(\), which": "loop over a range, which",
    r"as Disjoint, so that each writer owns its part, or as Mut": "as DisjointSlice<T>, so that each writer "
    "owns its part, or as &mut [T]",
}


def in_rust(advice: str) -> str:
    for python, rust in _SPELLINGS.items():
        advice = re.sub(python, rust, advice)
    return advice
