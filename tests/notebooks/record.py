"""Records on a GPU the measurements that the lessons show where there is none.

    PYTHONPATH=tests python -m notebooks.record          those that notebooks/recorded lacks
    PYTHONPATH=tests python -m notebooks.record --all    all of them, which also needs PyTorch

Regenerate the lessons afterwards. After --all, check the figures that their text quotes.
"""

import argparse
import sys
from unittest import mock

import nbformat
import numpy as np
from notebooks.regenerate import COURSE, LESSONS
from shells import fresh_notebook

from playground import lessons


def own_measurements(path):
    """What a lesson passes to `or_recorded`, by name. It is run, so the kernels are its own."""
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    last = max((at for at, cell in enumerate(cells) if "or_recorded(" in cell.source), default=-1)
    found = {}

    def keep(measurement, name):
        found[name] = measurement

    with mock.patch.object(lessons, "or_recorded", keep), fresh_notebook() as notebook:
        for cell in cells[: last + 1]:
            if "raises-exception" not in cell.metadata.get("tags", []):
                notebook.run(cell.source)
    return found


def quoted_measurements():
    """Those that the lessons show on every machine. test_lessons.py holds their kernels to the lessons'."""
    from timing.kernels import vecadd
    from timing.pictures import measurements

    made = dict(measurements())
    return {
        "add_by_size": made["sweep"],
        "add_from_host": vecadd.time(*np.ones((3, 2**22), "f4")),
        "roofline": made["roofline"],
    }


def main(words):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--all", action="store_true")
    replaces = parser.parse_args(words).all
    if not lessons.has_gpu():
        sys.exit("Nothing was recorded: there is no GPU to measure. `playground doctor` says why.")
    found = quoted_measurements() if replaces else {}
    for path in LESSONS:
        found |= own_measurements(path)
    for name, measurement in found.items():
        if replaces or not (COURSE / "recorded" / f"{name}.json").exists():
            print(measurement.save(COURSE / "recorded" / f"{name}.json"), measurement.hardware)


if __name__ == "__main__":
    main(sys.argv[1:])
