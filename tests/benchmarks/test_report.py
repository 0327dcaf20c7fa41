import pickle

import pytest

from benchmarks import groups, plot, workers, workloads
from benchmarks.report import OURS, Row, attempt, compared, summary, table


def test_a_ratio_above_one_means_that_we_are_faster():
    rows = [Row("add", OURS, 500e-6), Row("add", "slower", 2e-3), Row("add", "faster", 250e-6)]
    lines = table(compared(rows, {"slower": 1, "faster": 0.9})).splitlines()
    assert [line.split()[1:] for line in lines] == [
        [OURS, "500.0", "us"],
        ["slower", "2.00", "ms", "4.000", "1", "met"],
        ["faster", "250.0", "us", "0.500", "0.9", "MISSED"],
    ]


def test_a_wrong_result_fails_its_own_row_and_has_no_time():
    workload = workloads.add(10)
    ours, peer = Row("add", OURS, 1.0), Row("add", "peer", 1.0)
    with attempt(ours):
        workload.verify(workload.blank_output())
    compared([ours, peer], {"peer": 1})
    assert (ours.failed, ours.seconds) == (True, None)
    assert "10 of 10 results are wrong" in table([ours, peer])
    assert (peer.failed, peer.seconds, peer.ratio) == (False, 1.0, None)


@pytest.mark.parametrize(("contender", "failed"), [("Triton", False), (OURS, True)])
def test_only_a_peer_may_be_missing(contender, failed):
    row = Row("add", contender)
    with attempt(row):
        raise ModuleNotFoundError("No module named 'triton'", name="triton")
    assert row.failed == failed
    assert "triton" in row.note


def _two_workloads():
    add = [Row("add", OURS, 2.0), Row("add", "slow", 4.0), Row("add", "fast", 1.0), Row("add", "absent")]
    return compared(add, {}) + compared([Row("sum", OURS, 1.0), Row("sum", "slow", 8.0)], {})


def test_a_summary_gives_the_geometric_mean_and_the_worst_case():
    rows = [*_two_workloads(), Row("scan", OURS, failed=True)]
    assert summary("three", rows, mean_goal=1, worst_goal=0.9).splitlines() == [
        "three:",
        "  2 beside the fastest peer: geometric mean 2.000 (1 met), worst 0.500 (0.9 MISSED) on add",
        "  2 beside slow: geometric mean 4.000, worst 2.000 on add",
        "  1 beside fast: geometric mean 0.500, worst 0.500 on add",
        "  FAILED, and not counted: scan (playground)",
    ]


def test_the_plot_has_a_dot_for_each_fastest_peer():
    (axes,) = plot.ratios({"two": _two_workloads(), "none": []}, "a GPU").axes
    dots, mean = axes.collections
    assert dots.get_offsets()[:, 0].tolist() == [0.5, 8]
    assert mean.get_offsets()[:, 0].tolist() == pytest.approx([2])
    assert [text.get_text() for text in axes.texts] == ["mean 2.00, worst 0.50:\nadd"]


def _job():
    _passes.append(workers.warming())
    yield [Row("job", OURS, note=str(_passes))]


_passes = []


def test_a_job_is_warmed_and_then_timed_in_one_process():
    with workers.warmed({"job": _job, "broken": int}, 1) as run:
        assert run("job") == [[Row("job", OURS, note="[True, False]")]]
        ((broken,),) = run("broken")
    assert broken.failed
    assert _passes == []


def test_every_job_can_be_sent_to_a_worker():
    jobs = [job for group in groups.IN_WORKERS for job in groups.jobs_of(group, "").values()]
    assert len(pickle.loads(pickle.dumps(jobs))) == len(jobs) > 200
