"""The core builds kernels with no syntax at all, as the reader of a new language would ask it to."""

import numpy as np
import pytest

import playground as pg
from playground.diagnostics import Source, Span
from playground.frontend.core import indexing, pointers
from playground.frontend.core.control import Control
from playground.frontend.core.functions import AnyFunction, Module
from playground.frontend.core.items import Counted
from playground.frontend.core.semantics import PLAIN
from playground.ir import arrays
from playground.ir.signature import Header, Parameter
from playground.ir.types import Type, f32, i32


class Written(AnyFunction):
    """A kernel k(out, x), whose body is a function that calls the core."""

    name, doc, parameter_text, returns_value = "k", "", "out, x", False

    def __init__(self, body):
        self.body, self.module = body, Module(Source("written", ("k(out, x)",)), "simt", {})
        self.span = Span(self.module.source, 1, 0, 1)

    def semantics(self, caller):
        return PLAIN

    def header(self, compilation):
        return Header("k", self.span, tuple(Parameter(name, None, self.span) for name in ("out", "x")), None)

    def build(self, compilation, arguments):
        b = compilation.b
        result = self.body(b, Control(b), arguments["x"])
        arrays.store(b, indexing.element(b, arguments["out"], [0], write=True), result)

    def unused(self, *arguments):
        raise NotImplementedError

    check = inline = constants = with_constants = mentioned_helpers = fingerprint = device_lines = unused


def result_of(body, x):
    out = np.zeros(1, "f4")
    pg.Kernel(Written(body))[1, 1](out, np.array(x, "f4"))
    return out[0]


def load(b, pointer, *inner):
    return arrays.load(b, indexing.element(b, pointer.pointees(b), [pointer.offset, *inner], write=False))


@pytest.mark.parametrize("is_unrolled", [False, True])
def test_a_loop_carries_a_pointer_and_is_left_early(backend, is_unrolled):
    """for (i = 0; i < 6; i++) { v = *p++; if (v < 0) continue; if (v > 9) break; total += v; }"""

    def body(b, control, x):
        state = control.state
        state.names = {"p": pointers.to_element(b, x), "total": b.cast(0, f32)}

        def iteration(index, loop):
            value = load(b, state.names["p"])
            state.names["p"] = state.names["p"].moved(b, b.index(1))
            control.branch(b.apply("lt", value, 0), lambda: control.leave(loop.continue_), tuple)
            control.branch(b.apply("gt", value, 9), lambda: control.leave(loop.break_), tuple)
            state.names["total"] = b.apply("add", state.names["total"], value)

        control.for_each(Counted(0, 6, 1, is_unrolled=is_unrolled), Type(i32), ["p", "total"], iteration)
        return state.names["total"]

    assert result_of(body, [1, -5, 2, 4, 10, 8]) == 7


def test_a_function_returns_from_inside_an_endless_loop(backend):
    """The first power of two that is above x[0]."""

    def body(b, control, x):
        limit, state = load(b, pointers.to_element(b, x)), control.state

        def function(return_):
            def iteration(loop):
                power = state.names["power"] = b.apply("mul", state.names["power"], 2)
                control.branch(b.apply("gt", power, limit), lambda: control.leave(return_, power), tuple)

            state.names["power"] = 1
            control.loop(["power"], iteration)

        return control.block(function, is_function=True)

    assert result_of(body, [100]) == 128


def test_a_pointer_to_vectors_must_be_aligned(backend):
    def last_of_second_pair(start):
        def body(b, control, x):
            pairs = pointers.to_element(b, x, [b.index(start)]).cast(b, f32, (2,))
            return load(b, pairs.moved(b, b.index(1)), 1)

        return body

    assert result_of(last_of_second_pair(2), range(8)) == 5
    with pytest.raises(pg.KernelFault, match="not aligned to 8 bytes"):
        result_of(last_of_second_pair(1), range(8))
