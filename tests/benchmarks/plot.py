"""Each set of workloads as a line of dots: one for each workload's ratio to its fastest peer."""

from textwrap import fill

from matplotlib.figure import Figure

from benchmarks.report import OURS, against_fastest, geometric_mean

LANES = 5
"""Dots of nearly the same ratio take turns among this many heights, so that they do not hide each other."""


def ratios(sets, gpu):
    fastest = {title: against_fastest(rows) for title, rows in sets.items()}
    fastest = {title: sorted(rows, key=lambda row: row.ratio) for title, rows in fastest.items() if rows}
    figure = Figure(figsize=(11, 1.2 + 0.55 * len(fastest)), layout="constrained")
    axes = figure.subplots()
    for line, rows in enumerate(fastest.values()):
        heights = [line + 0.12 * ((index + LANES // 2) % LANES - LANES // 2) for index in range(len(rows))]
        axes.scatter([row.ratio for row in rows], heights, s=16, color="#4477aa", alpha=0.8)
        mean, worst = geometric_mean(rows), rows[0]
        axes.scatter([mean], [line], s=500, marker="|", color="#cc3311")
        words = f"mean {mean:.2f}, worst {worst.ratio:.2f}:\n{fill(worst.workload, 30)}"
        axes.text(1.01, line, words, transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    axes.set_yticks(
        range(len(fastest)), [fill(f"{title} ({len(rows)})", 32) for title, rows in fastest.items()]
    )
    axes.set_ylim(len(fastest) - 0.5, -0.5)
    axes.set_xscale("log")
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    low, high = axes.get_xlim()
    ticks = [tick for tick in (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"The {OURS}'s speed over the fastest peer's. A red bar is a geometric mean.")
    axes.set_title(gpu, fontsize=11)
    return figure
