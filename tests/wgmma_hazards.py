"""Finds, in SASS, a write to a register that an unfinished wgmma may still be reading as its left operand."""

import re

_LINE = re.compile(r"^(\.L_\w+):|/\*[0-9a-f]{4,}\*/\s+(@!?U?P\w+ )?([A-Z][\w.]*)([^;]*);", re.MULTILINE)
# Their first operand, if it is a register, is not a result.
_NO_RESULT = ("BAR", "NANOSLEEP", "WARPSYNC", "RET", "BRX")


def _written(name, operands):
    first = next((each for each in operands if not re.fullmatch(r"!?U?P\w", each)), "")
    if name.startswith((*_NO_RESULT, "VOTEU")) or "SETP" in name or not re.fullmatch(r"R\d+", first):
        return set()
    count = (
        4 if re.search(r"\.128|^LDSM.*\.4", name) else 2 if re.search(r"\.64|WIDE|^LDSM.*\.2", name) else 1
    )
    return set(range(int(first[1:]), int(first[1:]) + count))


def overwritten_operands(sass):
    """The instructions that make such a write, on any path."""
    lines = _LINE.findall(sass)
    labels = {line[0]: at for at, line in enumerate(lines) if line[0]}
    # A state has the left operands of each unfinished group, the oldest first. The last group is still open.
    waiting, seen, found = [(0, (frozenset(),))], set(), set()
    while waiting:
        at, groups = state = waiting.pop()
        if state in seen or at == len(lines):
            continue
        seen.add(state)
        _, predicate, name, rest = lines[at]
        operands = [each.strip() for each in rest.split(",")]
        if "GMMA" in name:
            if left := re.fullmatch(r"R(\d+)", operands[1]):
                groups = (*groups[:-1], groups[-1] | set(range(int(left[1]), int(left[1]) + 4)))
            groups = (*groups[-4:], frozenset()) if "gsb0" in operands else groups
        elif name.startswith("WARPGROUP.DEPBAR"):
            groups = groups[-1 - int(operands[-1], 16) :]
        elif _written(name, operands) & frozenset().union(*groups):
            found.add(name + rest)
        if name.startswith("BRA"):
            waiting.append((labels[re.search(r"\.L_\w+", rest)[0]], groups))
        if predicate or name not in ("BRA", "EXIT") or len(operands) > 1:
            waiting.append((at + 1, groups))
    return sorted(found)
