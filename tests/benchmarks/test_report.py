import pytest

from benchmarks import plot, workloads
from benchmarks.report import OURS, Row, attempt, compared, table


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


def test_the_plot_shows_the_fastest_peer():
    rows = [Row("add", OURS, 2.0), Row("add", "slow", 4.0), Row("add", "fast", 1.0), Row("add", "absent")]
    (axes,) = plot.ratios(compared(rows, {}), "a GPU").axes
    assert [bar.get_width() for bar in axes.patches] == [0.5]
    assert [text.get_text() for text in axes.texts] == ["0.50 of fast"]
