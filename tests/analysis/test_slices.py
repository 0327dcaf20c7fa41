"""A slice holds what its roots depend on and nothing else, and a program can be cut down to it."""

import pytest

from playground.analysis.slices import backward_slice, data_slice, forward_slice
from playground.ir import ops
from playground.ir.rewriting import only, rewrite
from playground.ir.walk import operands, place_of, walk
from support import simt

SOURCE = """def k(out: Mut[i32, 1], x: Tensor[i32, 1], n: i32):
    i = threadIdx.x
    y = x[0] ^ 2
    print(y)
    if n > 0:
        out[i & 7] = y
"""


@pytest.fixture(scope="module")
def program():
    kernel = simt(SOURCE)
    return kernel._builds().program(kernel._annotated_signature())


def the(kind, program):
    (op,) = (op for op in program.all_ops if isinstance(op, kind))
    return op


def lines(chosen):
    """Counted from the `def`, which follows the cell's magic line."""
    return {op.span.line - 1 for op in chosen}


def test_a_backward_slice_follows_data_and_control(program):
    store = the(ops.Store, program)
    assert lines(backward_slice(program.dependence, [store]).kept) == {2, 3, 5, 6}
    assert lines(data_slice(program.dependence, [store]).kept) == {2, 3, 6}


def test_a_caller_says_what_an_op_needs(program):
    store = the(ops.Store, program)
    part = backward_slice(program.dependence, [store], lambda node: operands(place_of(node) or node))
    assert lines(part.kept) == {2, 5, 6}
    assert store.value not in part.needed


def test_a_buffer_depends_on_its_writers(program):
    out, x = (view.buffers[0] for view in program.arrays.values())
    assert the(ops.Store, program) in backward_slice(program.dependence, [out]).kept
    assert not backward_slice(program.dependence, [x]).kept


def test_a_forward_slice_holds_what_is_computed_from_its_start(program):
    loaded, store = the(ops.Load, program).result, the(ops.Store, program)
    assert forward_slice(program.body, [loaded], operands) == {loaded, store.value}


def test_rewriting_reaches_nested_ops_and_leaves_the_original(program):
    store = the(ops.Store, program)
    without = rewrite(program.body, lambda op: [] if op is store else [op])
    assert store not in walk(without)
    assert store in walk(program.body)
    assert only(program.body, {store}) == [store]
