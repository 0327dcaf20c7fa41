"""Each workload's ratio to its fastest peer, as bars."""

from matplotlib.figure import Figure

from benchmarks.report import OURS


def ratios(rows, gpu):
    fastest = {}
    for row in rows:
        if row.ratio is not None and row.ratio <= fastest.get(row.workload, row).ratio:
            fastest[row.workload] = row
    figure = Figure(figsize=(8, 1.2 + 0.28 * len(fastest)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(fastest), [row.ratio for row in fastest.values()], color="#4477aa", height=0.7)
    labels = [f"{row.ratio:.2f} of {row.contender}" for row in fastest.values()]
    axes.bar_label(bars, labels, label_type="center", color="white")
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"The {OURS}'s speed over the fastest peer's; longer is better")
    axes.set_title(gpu, fontsize=11)
    return figure
