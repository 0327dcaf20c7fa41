"""Ordinary kernels need no opt-out, and the simpler ones need no checks either."""

import pytest

from support import run, run_lowered

from .ordinary import ORDINARY


@pytest.mark.parametrize("name", ORDINARY)
def test_it_runs_with_no_opt_out(name, backend):
    make, is_proved = ORDINARY[name]
    kernel, arguments, is_right = make()
    assert (kernel.check(*arguments).checked_lines == []) == is_proved
    run(kernel, *arguments, targets=())
    assert is_right()


@pytest.mark.parametrize("name", [name for name, (_, is_proved) in ORDINARY.items() if not is_proved])
def test_its_claims_raise_no_false_alarm(name):
    kernel, arguments, is_right = ORDINARY[name][0]()
    run_lowered(kernel, *arguments)
    assert is_right()
