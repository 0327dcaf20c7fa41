"""What random SIMT kernels are made of. A kernel uses the basics and a few of the features.

Templates have holes: {u} is a value that a block's threads usually agree on, {v} one that they do not,
{e} any expression, {x} the variable that a statement changes, {m} a mask, {g} a guard and {i} an index.
"""

from collections import defaultdict

import numpy as np

CONSTANTS = {"SHORT": np.array([3, 0, 6, 1, 7, 2, 5, 4], "i4"), "LONG": np.arange(100) * 7 % 33}

BASICS = {
    "u": ["u", "j", "n", "b", "1", "2", "3", "j % 2", "blockDim.x"],
    "v": ["t", "t", "v", "w", "i", "t // 2", "t % 3", "laneid", "warpid"],
    "e": ["{u}", "{v}", "{v}", "{x}", "({e} + {e})", "({e} - {u})", "({e} * 2)", "({e} if {g} else {e})"],
    "m": ["0xFFFFFFFF"] * 2,
    "g": ["{u} < {u}", "{u} % 2 == 0", "{u} > 2", "b == 0", "{v} > {u}", "t == {u}", "t % 2 == j % 2"],
    "i": ["t", "t", "v", "w", "t + {u}", "2 * t + {u} % 2", "(t + {u}) % blockDim.x", "{v} + {u}"],
    "update": ["{x} += {u}", "{x} += {u}", "{x} = {e}", "{x} -= 1", "v, w = w, v", "{x} = 1 - {x}"],
    "range": ["2", "3", "n", "n", "{u} % 4", "4, 0, -1", "b, 5, gridDim.x", "t % 3", "t, n, blockDim.x"],
}

FEATURES = {
    "shared memory": {
        "statement": [
            *["seen += s[{i}]", "s[{i}] = t", "seen += r[{i}]", "r[{i}] = t", "syncthreads()"] * 2,
            *["s, r = r, s", "atomic.add(s, {i}, 1)"],
        ],
    },
    "global memory": {
        "statement": [
            *["out[b * 128 + ({i})] = t", "seen += out[b * 128 + ({i})]", "syncthreads()"] * 2,
            *["out[{i}] = t", "out[i] = t", "atomic.add(out, {i}, 1)"],
            "atomic.max(out, {i}, 1, scope='block')",
        ],
    },
    "dynamic shared memory": {
        "opening": [
            "narrow, wide = shared.array(0, i32), shared.array(0, i64)",
            "for j in range(t, narrow.size, blockDim.x): narrow[j] = 0",
            "syncthreads()",
        ],
        "statement": ["narrow[{i}] = t", "seen += i32(wide[{i}])", "seen += narrow[{i}]", "syncthreads()"],
    },
    "views": {
        "opening": ["own = out[b * 128 :]"],
        "statement": [
            *["own[{i}] = t", "seen += own[{i}]", "own = own[{u} :]", "own = out[i * 3 : i * 3 + {u}]"],
            *["own = out[b * 128 : b * 128 + 128][::-1]", "own = table[{u}]", "own = table.T[t % 16]"],
            *["own = out[{u} :: 2]", "table[i, {u}] = t", "seen += table[{i}, b]", "own[0] = t"],
        ],
        "u": ["own.size"],
    },
    "reshaped views": {
        "statement": [
            *["out.reshape(-1, 4)[{i}, b] = t", "table.ravel()[i * 16 + {u}] = t", "seen += table[i, {u}]"],
            *["seen += out.view(u8)[b * 512 + ({i})]", "out.view(i64)[b * 64 + ({i})] = t", "out[i] = t"],
        ],
    },
    "constant tables": {
        "u": ["SHORT[j % 8]", "LONG[b]"],
        "v": ["LONG[t]"],
        "i": ["t // 8 * 8 + SHORT[t % 8]"],
    },
    "shuffles": {
        "update": [
            *["{x} = shfl_sync({m}, {x}, {u})", "{x} = shfl_sync({m}, {x}, {v})"] * 2,
            *["{x} = shfl_sync({m}, {e}, {e})", "{x} = shfl_sync({m}, {x}, t + 1, 4)"],
            "{x} += shfl_sync({m}, {v}, 0)",
        ],
        "i": ["shfl_sync({m}, {v}, {v})"],
    },
    "other shuffles": {
        "e": ["shfl_up_sync({m}, {e}, 1)", "shfl_down_sync({m}, {x}, 2, 8)", "shfl_xor_sync({m}, {x}, 1)"],
        "update": ["{x} = shfl_xor_sync({m}, {x}, {u})"],
    },
    "votes": {
        "statement": ["m = u32(ballot_sync({m}, {g}))", "m = u32(ballot_sync(m, True))", "syncwarp({m})"],
        "e": ["popc(ballot_sync({m}, {g}))", "i32(ballot_sync({m}, {g}))", "ffs(m)"],
        "g": ["any_sync({m}, {v} > {u})", "all_sync({m}, {v} > {u})", "m & lanemask_eq() != 0"],
        "m": ["m"],
    },
    "matches": {
        "statement": ["m = u32(match_any_sync({m}, {e}))", "syncwarp(m)"],
        "e": ["popc(match_any_sync({m}, {v}))", "popc(m & lanemask_lt())"],
        "g": ["match_all_sync({m}, {e})[1]"],
        "m": ["m"],
    },
    "active lanes": {
        "statement": ["m = u32(activemask())", "m = u32(activemask())", "syncwarp(m)", "syncwarp({m})"],
        "m": ["m", "activemask()"],
    },
    "warp barriers": {
        "statement": ["syncwarp({m})", "syncwarp()", "s[{i}] = t", "seen += s[t ^ {u}]"],
        "m": ["(0xFFFF if laneid < 16 else 0xFFFF0000)", "(u32(3) << (laneid & 30))", "0xFFFF"],
    },
    "collectives": {
        "update": [
            *["{x} = warp_reduce({e})", "{x} = block_reduce({e}, 'max')", "{x} = block_reduce({x}, 'min')"],
            *["{x} = warp_scan({e})", "{x} = block_scan({e}, exclusive=True)"],
        ],
    },
    "voting barriers": {
        "e": ["syncthreads_count({g})"],
        "g": ["syncthreads_or({v} > {u})", "syncthreads_and({v} > {u})"],
        "statement": ["syncthreads()", "u = syncthreads_count({g})"],
    },
    "split barriers": {
        "opening": ["bar = barrier()"],
        "statement": ["bar.arrive(); bar.wait()", "bar.arrive(); seen += s[{i}]; bar.wait()", "s[{i}] = t"],
    },
    "grid barriers": {"statement": ["grid_sync()", "grid_sync()", "out[i] = t", "seen += out[{i}]"]},
    "tickets": {
        "update": [
            *["{x} = atomic.add(counters, 0, 1)", "{x} = atomic.add(counters, {u} % 2, {u})"],
            *["{x} = atomic.add(r, 127, 1)", "{x} = atomic.add(counters, 1, 0x40000000)"],
        ],
        "statement": [
            *["out[atomic.add(counters, 0, 1)] = t", "s[atomic.add(r, 127, 1)] = t", "out[w] = t"],
            *["out[atomic.add(counters, 0, 2) + {u} % 3] = t", "if t == 0: r[127] = 0", "syncthreads()"],
        ],
    },
    "other atomics": {
        "e": ["atomic.exch(counters, 0, t)", "atomic.cas(counters, 1, 0, t)", "atomic.load(counters, 0)"],
        "update": ["{x} = atomic.sub(counters, 0, 1)", "{x} = atomic.inc(counters, 1, 5)"],
    },
    "loaded values": {
        "u": ["x[b]", "x[j % 8]", "r[0]", "i32(flags[b])"],
        "v": ["x[t]", "x[{v}]", "s[t]", "i32(flags[t])"],
        "g": ["flags[t]", "flags[b]"],
        "update": ["{x} = j if x[j % 8] > {x} else {x}"],
        "statement": ["s[t] = {e}", "syncthreads(); r[t] = {e}; syncthreads()"],
    },
    "local arrays": {
        "opening": ["kept = local.array(3, i32)", "kept[0], kept[1], kept[2] = t, n, 2"],
        "v": ["kept[0]", "kept[j % 3]"],
        "u": ["kept[1]"],
        "statement": ["kept[{u} % 3] = {e}", "kept[1] += {u}", "kept[0] = shfl_sync({m}, kept[0], {v})"],
    },
    "bits": {
        "e": [
            *(f"({{e}} {sign} {{e}})" for sign in "&|^"),
            *["({e} >> 1)", "({e} << 29)", "({e} & -4)", "(1 << {e})", "(~{e})", "({e} >> {u})"],
            *["popc({e})", "clz({e})", "brev({e})", "mulhi(i32({e}), i32({e}))"],
        ],
        "u": ["(1 << j)"],
        "i": ["t ^ {u}", "t * 0x4000000 >> 26 & 63"],
        "update": ["{x} <<= 1", "{x} >>= 1", "{x} ^= {u}"],
    },
    "division": {
        "e": [
            *(f"({{e}} {ending})" for ending in ["// 2", "// -3", "% 4", "% -5", "// {u}", "% {u}", "** 2"]),
            *["({e} * {e})", "min({e}, {e})", "max({e}, {e})", "abs({e})"],
        ],
        "i": ["t * {u}", "min(t, {u})"],
        "update": ["{x} *= 2", "{x} //= 2", "{x} += j"],
    },
    "casts": {
        "e": [f"{name}({{e}})" for name in ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "i32", "i64"]],
        "i": ["i32(i64(t) + {u})", "u8({i})", "i64({i})"],
    },
    "overflow": {
        "update": ["{x} += 0x50000000", "{x} = {x} * 0x10001 + 1", "{x} = i64({x}) + 0x5000000000000000"],
        "e": ["(i64({e}) << 32)", "(i64({e}) * 0x4000000000000000)", "(i64({e}) >> 32)"],
        "i": ["(t * {u} * 0x40000000 + t) % 128", "i32(i64(t) << {u} * 16)"],
    },
    "floats": {"e": ["int({e} / 2)", "int(sqrt(f32({e})))", "int(f32({e}) * 0.3)", "int(f64({e}) + 0.5)"]},
    "helpers": {"e": ["first_over({e}, {e}, {u})"], "update": ["{x} = first_over({x}, {u}, {e})"]},
    "long loops": {"range": ["70", "1, 9 * n, n - {u} | 1", "n, t, -1", "{e} % 4", "0", "1"]},
    "fragments": {
        "statement": [
            "fragment.store(table, (b * 2 + warpid, {u} % 2), fragment.zeros((16, 8), i32))",
            "fragment.store(table, ({u}, warpid), fragment.zeros((16, 8), i32))",
            "seen += table[b * 32 + t // 2, {u}]",
        ],
    },
}


def vocabulary(features):
    """For each hole and each kind of statement, the templates that may fill it."""
    merged = defaultdict(list)
    for part in [BASICS, *(FEATURES[name] for name in features)]:
        for kind, templates in part.items():
            merged[kind] += templates
    return merged
