"""The `playground` command."""

import argparse
import sys
from collections.abc import Sequence

from playground.cli import doctor, lab


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="playground", description="A GPU kernel playground for Jupyter.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser(
        "doctor",
        help="report on the GPU and its tools, then run two kernels",
        description="Name the driver, GPU, CuPy and NVRTC, say how to mend what is missing, then run and "
        "check a vector add on both tracks. The exit status is 1 only if an add fails.",
    )
    commands.add_parser(
        "lab",
        help="copy the tutorials to a folder and open them in JupyterLab",
        usage="playground lab [DIR] [JUPYTERLAB OPTIONS]",
        description=f"Copy the tutorials to DIR (default: {lab.DEFAULT_FOLDER}) and open them in JupyterLab. "
        "A file that is already there is kept. Other options, such as --no-browser or --port=9999, "
        "go to JupyterLab.",
    )
    if parser.parse_known_args(words)[0].command == "lab":
        return lab.run(words[words.index("lab") + 1 :])
    parser.parse_args(words)
    return doctor.run()
