import numpy as np
import pytest

from support import run

from .corpus import CASES
from .trials import judged_mutants, judged_random_kernels


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_safe_kernel_is_proved_and_right(case, backend):
    kernel, (out, *inputs) = case.kernel(), case.arguments()
    assert kernel.check(out, *inputs).unsafe_lines == []
    run(kernel, out, *inputs, targets=())
    np.testing.assert_array_equal(out, case.expected(*case.given()))


@pytest.mark.parametrize(
    ("trials", "proved_share"),
    [
        (lambda: judged_mutants(120), 0.95),
        (lambda: judged_random_kernels(range(120)), 0.9),
    ],
    ids=["mutants", "random kernels"],
)
def test_no_launch_is_proved_where_the_simulator_sees_a_race(trials, proved_share):
    judged = [(text, judgement) for _, text, judgement in trials()]
    assert [text for text, judgement in judged if judgement.is_unsound] == []
    racy, safe = ([j.verdict for _, j in judged if j.seen == seen] for seen in ("racy", "safe"))
    assert min(len(racy), len(safe)) > 30
    assert racy.count("witness") >= 0.95 * len(racy)
    assert safe.count("proved") >= proved_share * len(safe)
