"""Makes nbval strict: left alone, it passes several kinds of notebook that test nothing."""

import re

import pytest
from nbformat import NotebookNode
from nbval.plugin import IPyNbCell

REGENERATE = "python tests/notebooks/regenerate.py"

# All that may differ between a laptop and a GPU machine, or between versions of NVRTC.
MACHINE_DEPENDENT = {
    "text/html": [(r"(?s)<!--machine-->.*?<!--/machine-->", "<!--machine-->")],
    "text/plain": [
        (r"^(Launch\(\w+), backend='(?:gpu|sim)'", r"\1"),
        (r"^(Compiled\(\w+), arch='sm_\w+'", r"\1"),
        (r"^(Timing\(\w+), backend=(?:'gpu'|'sim', simulator time and not GPU time)", r"\1"),
        (r"^((?:Comparison|Sweep|Roofline)\(.*), backend=(?:'gpu'|'sim', modelled)\)$", r"\1)"),
    ],
}
# A launch on a magic's line ends with a plot on a GPU, and with a sentence on the simulator.
CLOSING_TIMING = r"Timing\(\w+, backend='gpu'\)|No timing: the kernel ran on the simulator\b.*"
# nbval does not count the cells it runs, and a cell's name sets the margin of an error's excerpt.
CELL_NAME_AND_MARGIN = r"(?m)^  (?:In\[\d+\]|cell)(?=, line )| +(?=\| )"


def pytest_configure(config):
    if config.option.nbval_lax or config.option.nbval_sanitize_with:
        raise pytest.UsageError("Notebooks are checked strictly; conftest.py lists what may differ.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not isinstance(item, IPyNbCell):
        return (yield)
    if item.cell.execution_count is None:
        item.raise_cell_error(f"This cell has not been run, so it checks nothing. Run `{REGENERATE}`.")
    if item.options["skip"] or not item.options["check"]:
        item.raise_cell_error("A cell may not opt out of being run and compared.")

    compare = item.compare_outputs
    item.compare_outputs = lambda fresh, saved: compare(
        list(map(portable, fresh)), list(map(portable, saved))
    )
    outcome = yield

    if item.options["check_exception"] and not any(out.output_type == "error" for out in item.test_outputs):
        item.raise_cell_error("This cell is tagged raises-exception, but raised nothing.")
    # IPython reports an unknown magic on stderr and raises nothing.
    if any(out.get("name") == "stderr" for out in item.test_outputs):
        item.raise_cell_error("This cell wrote to stderr.")
    return outcome


def portable(output):
    """An output without its machine-dependent parts."""
    if output.output_type == "error":
        return NotebookNode(output, evalue=re.sub(CELL_NAME_AND_MARGIN, "", output.evalue))
    if "data" not in output:
        return output
    data = dict(output["data"])
    if output.output_type == "display_data" and re.fullmatch(CLOSING_TIMING, data.get("text/plain", "")):
        data = {"text/plain": "the timing of a launch"}
    for mime, rules in MACHINE_DEPENDENT.items():
        for pattern, replacement in rules if mime in data else []:
            data[mime] = re.sub(pattern, replacement, data[mime])
    # nbval skips pictures, whose pixels vary with the fonts. That there is one must not vary.
    if "image/png" in data:
        data["has a picture"] = data.get("text/plain", "")
    return NotebookNode(output_type=output.output_type, data=data)
