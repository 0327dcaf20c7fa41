"""Terms mean what kernels compute, wrap included, and z3 reads them the same way."""

import random

import numpy as np
import pytest

from playground.ir import ops
from playground.ir.elementwise import TABLE, meaning
from playground.ir.types import DTYPES, Type
from playground.ir.values import Value
from playground.safety.proof import enumeration
from playground.safety.proof.arithmetic import elementwise
from playground.safety.proof.assumptions import roughly
from playground.safety.proof.deciding import Answer, Decider
from playground.safety.proof.execution import summarise
from playground.safety.proof.logic import all_of, eq, le
from playground.safety.proof.paths import PathCondition
from playground.safety.proof.rewriting import Substitution
from playground.safety.proof.slicing import slice_for
from playground.safety.proof.terms import TermSymbol, constant, subterms, unknown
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


INTEGERS = [dtype for dtype in DTYPES if dtype.is_integer]


@pytest.mark.parametrize(
    "name", [n for n, entry in TABLE.items() if entry.domain != "float" and n != "select"]
)
def test_each_integer_op_has_the_simulators_meaning_at_the_limits_of_each_dtype(name):
    """Some of them, such as truncating division, have no spelling in the random kernels."""
    generator, entry = random.Random(name), TABLE[name]
    for _ in range(120):
        dtype = generator.choice(INTEGERS)
        targets = [each for each in INTEGERS if name == "cast" or each.bits == dtype.bits]
        result = generator.choice(targets) if "cast" in name else entry.result or dtype
        edges = (dtype.lowest, -1, 0, 2, dtype.bits, dtype.highest)
        near = [n for edge in edges for n in range(edge - 2, edge + 3) if dtype.holds(n)]
        triples = [
            sorted(generator.choices(near, k=generator.choice([1, 3])) * 3) for _ in range(entry.arity)
        ]
        numbers = [triple[len(triple) // 2] for triple in triples]
        terms = [unknown(TermSymbol("input", str(n)), (t[0], t[-1])) for n, t in enumerate(triples)]
        op = ops.Elementwise(Value(Type(result)), name, (Value(Type(dtype)),) * entry.arity, span=None)
        term = elementwise(op, terms, PathCondition())
        with np.errstate(all="ignore"):
            expected = meaning(name, dtype, result)(*(np.array([n], dtype.numpy) for n in numbers)).item()
        found = Substitution(dict(zip(terms, map(constant, numbers), strict=True)))(term)
        assert term.low <= found.value == expected <= term.high, (dtype, triples)
