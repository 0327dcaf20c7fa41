"""The race proof trusts a value that is called uniform, so an op that the analysis does not know is not."""

from dataclasses import replace

from playground.analysis.uniformity import Uniformities, Uniformity
from playground.ir import ops
from playground.ir.types import Type, i32
from playground.ir.values import Value
from support import simt


def test_an_op_with_no_operands_and_no_rule_may_differ_between_threads():
    kernel = simt("def k(c: Disjoint[f32, 1]):\n c[index_1d()] = 1")
    program = kernel._builds().program(kernel._annotated_signature())
    unknown = ops.Pure(Value(Type(i32)), span=program.span)
    iota = ops.Iota(Value(Type(i32, (4,))), 0, span=program.span)
    uniformities = Uniformities(replace(program, body=[unknown, iota]))
    assert uniformities.of(unknown.result) is Uniformity.THREAD
    assert uniformities.of(iota.result) is Uniformity.GRID
