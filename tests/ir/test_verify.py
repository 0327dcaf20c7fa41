"""The verifier rejects broken programs, and every op has its handlers."""

from dataclasses import replace

import pytest

import playground.cuda.printer
import playground.simulator  # noqa: F401
from playground.cuda import writer
from playground.ir import hardware, ops
from playground.ir.types import Type, f32, i32
from playground.ir.values import TRUE, Value, Variable, constant
from playground.ir.verify import MalformedProgramError, verify
from playground.lowering.simt import LOWERED_AWAY
from playground.simulator import machine
from support import simt

ONE, HALF = constant(1, i32), constant(0.5, f32)


@pytest.fixture(scope="module")
def program():
    kernel = simt("def k(c: Disjoint[f32, 1], x: Tensor[f32, 1]):\n c[index_1d()] = x[0]")
    return kernel._builds().program(kernel._annotated_signature())


def broken_bodies(program):
    def op(kind, *fields):
        return kind(*fields, span=program.span)

    def negate(result, operand):
        return op(ops.Elementwise, result, "neg", (operand,))

    value, variable, target = Value(Type(i32)), Variable(Type(i32)), ops.JumpTarget()
    load = next(found for found in program.body if isinstance(found, ops.Load))
    return {
        "out of scope": [op(ops.If, TRUE, [negate(value, ONE)], []), negate(Value(Type(i32)), value)],
        "defined twice": [negate(value, ONE), negate(value, ONE)],
        "result is mistyped": [negate(value, HALF)],
        "dtypes differ": [op(ops.Elementwise, value, "add", (ONE, HALF))],
        "number of operands": [op(ops.Elementwise, value, "add", (ONE,))],
        "a jump ends its region": [op(ops.Return), op(ops.Barrier)],
        "does not enclose": [op(ops.Break, target)],
        "only loops repeat": [op(ops.Block, target, [op(ops.Continue, target)])],
        "scalar bool": [op(ops.If, ONE, [], [])],
        "bounds are mistyped": [op(ops.For, target, value, ONE, HALF, ONE, [])],
        "must be read before use": [op(ops.Declare, variable), negate(value, variable)],
        ": types differ": [op(ops.Declare, variable), op(ops.Assign, variable, HALF)],
        "has no such op": [op(ops.Iota, Value(Type(i32, (4,))), 0)],
        "powers of two": [negate(Value(Type(i32, (3,))), ONE)],
        "a Tensor is written": [op(ops.Store, load.access, HALF)],
        "one index an axis": [replace(load, access=replace(load.access, indices=()))],
    }


def test_broken_programs_are_rejected(program):
    assert verify(program) is program
    for rule, body in broken_bodies(program).items():
        with pytest.raises(MalformedProgramError, match=rule):
            verify(replace(program, body=body))


def concrete_ops(kind=ops.Op):
    """Translation has nodes of its own, which are only ever written out as source, and so do its tests."""
    children = [each for each in kind.__subclasses__() if each.__module__.startswith("playground.ir")]
    return [leaf for child in children for leaf in concrete_ops(child)] if children else [kind]


def test_every_op_can_be_simulated():
    # The simulator turns structured control flow into steps of its own before it runs anything.
    flattened = {ops.If, ops.For, ops.Loop, ops.Block, hardware.WarpSpecialise, *ops.JUMPS}
    # The front end replaces every `Combined` before a program runs.
    assert set(concrete_ops()) - flattened - {ops.Combined} - machine.HANDLERS.keys() == set()


def test_every_op_of_a_final_program_can_be_printed():
    kinds = {
        kind for kind in concrete_ops() if "thread" in kind.stages and not issubclass(kind, LOWERED_AWAY)
    }
    assert kinds - {ops.Check, ops.Print} == writer.HANDLERS.keys()
