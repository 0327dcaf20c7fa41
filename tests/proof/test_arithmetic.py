"""Terms mean what kernels compute, wrap included, and z3 reads them the same way."""

import random

import numpy as np
import pytest

from playground.ir import ops
from playground.safety.proof import enumeration
from playground.safety.proof.assumptions import roughly
from playground.safety.proof.deciding import Answer, Decider
from playground.safety.proof.execution import summarise
from playground.safety.proof.logic import all_of, eq, le
from playground.safety.proof.rewriting import Substitution
from playground.safety.proof.slicing import slice_for
from playground.safety.proof.terms import constant, subterms
from support import simt

THREADS = 48
LEAVES = ["t", "t", "n", "m", "(t - 20)", "u32(t)", "i64(n)", "(1 << t)"]
LEAVES += [f"i32({number})" for number in (3, -7, 32, 255, 0x7FFFFFFF)]
FORMS = [
    *(f"({{}} {operator} {{}})" for operator in ["+", "-", "*", "&", "|", "^", ">>", "<<", "+", "*", "-"]),
    *(f"i32({{}} {operator} {{}})" for operator in ["<", "<=", "==", "!="]),
    *(f"{dtype}({{}})" for dtype in ["i8", "u8", "i16", "u32", "i32", "i64", "u64"]),
    *(f"({{}} {operator} {divisor})" for operator in ("//", "%") for divisor in (5, 16, -3, "n", "(m | 1)")),
    "min({}, {})",
    "max({}, {})",
    "abs({})",
    "(~{})",
    "(-{})",
    "popc({})",
    "({} ** 2)",
    "(2 ** (t % 9))",
    "int(f32({}) / 4)",
    "({} if {} > 9 else {})",
]


def expression(generator, depth):
    if not depth:
        return generator.choice(LEAVES)
    form = generator.choice(FORMS)
    return form.format(*(expression(generator, generator.randrange(depth)) for _ in range(form.count("{}"))))


@pytest.mark.parametrize("seed", range(60))
def test_a_term_has_the_value_that_the_simulator_computes(seed, sim):
    generator = random.Random(seed)
    text = f"i64({expression(generator, 5)} + t)"
    kernel = simt(f"""
        def k(out: Disjoint[i64], x, n, m, probe):
            t = threadIdx.x
            value = {text}
            out[index_1d()] = value
            if probe:
                print(x[value])
    """)[1, THREADS]
    out, numbers = (
        np.zeros(THREADS, "i8"),
        (generator.choice([5, 96, 70_001]), generator.choice([-9, 2, 1 << 30])),
    )
    kernel(out, out.copy(), *numbers, 0)
    plan, _ = kernel._plan((out, out.copy(), *numbers, 1), {})
    part = slice_for(plan.build.source, [op for op in plan.build.source.all_ops if isinstance(op, ops.Load)])
    assumptions = roughly(part.program, part.inputs, plan.geometry, plan.scalars)
    summary = summarise(part, assumptions)
    term, t = summary.uses[0].offset, summary.place.threads[0]
    inputs = {
        next(subterms(assumptions.terms[value])): constant(plan.scalars[value] // factor)
        for value, factor, _ in assumptions.multiples
        if assumptions.terms[value].value is None
    }
    for thread, expected in enumerate(out.tolist()):
        assert Substitution({**inputs, t: constant(thread)})(term).value == expected, text
        assert term.low <= expected <= term.high, text

    # Neither way of deciding may rule out what really happens.
    thread = generator.randrange(THREADS)
    pinned = [
        le(sign * old, sign * new)
        for old, new in [*inputs.items(), (t, constant(thread))]
        for sign in (constant(1), constant(-1))
    ]
    formula = all_of([*pinned, eq(term, int(out[thread]))])
    assert not enumeration.rules_out(
        all_of([eq(t, thread), eq(Substitution(inputs)(term), int(out[thread]))]), 1000
    ), text
    assert Decider(300_000).decide(formula) is not Answer.IMPOSSIBLE, text
