"""Runs the Python blocks of a page of the manual, in order, as the cells of one notebook.

A block that must fail opens with ```python raises=ErrorName.
"""

import re
import textwrap

import pytest
from shells import fresh_notebook

_BLOCK = re.compile(r"^ *```python([^\n]*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks_of(text):
    """For each block, what it must raise and its code."""
    return [(raises.strip(), textwrap.dedent(code)) for raises, code in _BLOCK.findall(text)]


def run_blocks(text):
    if "import torch" in text:
        pytest.importorskip("torch")
    if 'compiler="tileir")' in text:
        pytest.importorskip("cuda.tile")
    with fresh_notebook() as notebook:
        for expected, code in blocks_of(text):
            outcome = notebook.attempt(code)
            raised = "" if outcome.error is None else f"raises={type(outcome.error).__name__}"
            assert raised == expected, f"{code}\n{outcome.printed}"
