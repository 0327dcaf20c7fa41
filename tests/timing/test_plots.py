"""What the figures hold, against the data. The measured ones are drawn from an H100's saved files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import playground as pg
from timing.kernels import add, gather, vecadd, vectors


def saved(name):
    return pg.load(Path(__file__).with_name("version_1") / f"{name}.json")


def lines_of(figure):
    return {line.get_label().replace("\n", " "): line for line in figure.axes[0].lines}


def words_of(result):
    """Renders it, and gives the description that goes with the picture."""
    return result._repr_mimebundle_()[1]["image/png"]["alt"]


def test_a_timing_shows_each_run_its_bandwidth_and_what_is_left_out():
    timing = saved("timing")
    lines = lines_of(timing.figure)
    assert lines["50 runs"].get_ydata() == pytest.approx(np.array(timing.samples) * 1e6)
    assert lines["median"].get_ydata()[0] == pytest.approx(timing.median * 1e6)
    assert timing.figure.axes[0].get_ylim()[0] == 0
    for part in ("266 µs on the NVIDIA H100", "3,027 GB/s", "Not included: compiling (139 ms)"):
        assert part in words_of(timing)


def test_a_tiny_kernel_is_marked_and_given_no_bandwidth():
    words = words_of(saved("tiny"))
    assert ("Bound by the launch" in words, "host copies" in words, "GB/s" in words) == (True, True, False)


def test_a_comparison_has_a_bar_for_each_and_names_no_winner_within_the_spread():
    comparison = saved("compare")
    bars = [bar.get_width() for bar in comparison.figure.axes[0].patches]
    assert bars == pytest.approx([row["seconds"] * 1e6 for row in comparison.data])
    assert words_of(comparison).startswith("tiles and PyTorch are tied")
    name = r"$\oops{$ <b>"
    assert words_of(pg.compare({name: comparison["tiles"]}, comparison["threads"])).startswith(
        f"{name} is fastest"
    )


@pytest.mark.parametrize(
    ("metric", "column", "scale", "ceiling"),
    [
        (None, "flops_per_second", 1e12, "measured peak, in tensor f16: 897 TFLOP/s"),
        ("GB/s", "bytes_per_second", 1e9, "measured copy: 2,990 GB/s"),
        ("time", "seconds", 1, "smallest kernel: 4.13 µs"),
    ],
)
def test_a_sweep_draws_each_metric_with_its_ceiling(metric, column, scale, ceiling):
    sweep = saved("sweep")
    figure = sweep.plot(metric)
    lines = lines_of(figure)
    assert lines.keys() == {"ours", "cuBLAS", ceiling}
    assert lines["ours"].get_ydata() == pytest.approx([row[column] / scale for row in sweep.data[::2]])
    assert figure.axes[0].get_xticklabels()[-1].get_text() == "128\N{MULTIPLICATION SIGN}256"


def test_a_roofline_places_each_kernel_by_its_counts():
    roofline = saved("roofline")
    lines = lines_of(roofline.figure)
    assert lines["add"].get_xdata()[0] == pytest.approx(1 / 12)
    for row in roofline.data:
        assert lines[row["name"]].get_xydata().tolist() == [[row["intensity"], row["flops_per_second"]]]
    assert [each.bound for each in roofline.timings] == ["memory", "compute", "compute"]


def test_without_a_gpu_every_plot_is_of_modelled_traffic(sim):
    z, x, y = vectors(1024)
    timing = vecadd.time(z, x, vectors(8192)[2][::8])
    assert [bar.get_width() for bar in timing.figure.axes[0].containers[0]] == [1, 8, 1]
    sweep = pg.sweep(gather[4, 256], z, x, 1024, STRIDE=[1, 8], metric="GB/s")
    assert list(lines_of(sweep.figure)["gather"].get_ydata()) == [8192, 36864]
    comparison = pg.compare(add, np.add, pg.partition(z, 128), x, y)
    for result in (timing, sweep, comparison, pg.roofline(timing, comparison)):
        assert words_of(result).startswith("Modelled, not measured")
        assert "GB/s" not in words_of(result)
    assert "Not GPU time" in words_of(timing)
    assert "bound by the launch" in words_of(timing)


def test_changes_to_the_figure_are_shown():
    timing = saved("tiny")
    timing.figure.axes[0].set_ylim(0, 100)
    assert timing._repr_mimebundle_()[0]["image/png"] != replace(timing)._repr_mimebundle_()[0]["image/png"]
