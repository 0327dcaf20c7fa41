"""The `playground` command."""

import argparse
import sys
from collections.abc import Sequence

from playground.cli import doctor, grade, lab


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
        usage="playground lab [DIR] [--copy-only | JUPYTERLAB OPTIONS]",
        description=f"Copy the tutorials to DIR (default: {lab.DEFAULT_FOLDER}) and open them in JupyterLab. "
        "A file that is already there is kept. Other options, such as --no-browser or --port=9999, "
        f"go to JupyterLab. With {lab.COPY_ONLY} it is not started.",
    )
    grade.add_arguments(
        commands.add_parser(
            "grade",
            help="run a class's notebooks, check their answers, and write a CSV",
            description="Run each notebook in a kernel of its own, on the simulator, and check the answers "
            "that it defines. By default these are the built-in exercises that any notebook answers. "
            "The notebooks' code runs as you, so use an account or a container with nothing to lose.",
        )
    )
    if parser.parse_known_args(words)[0].command == "lab":
        return lab.run(words[words.index("lab") + 1 :])
    options = parser.parse_args(words)
    return grade.run(options) if options.command == "grade" else doctor.run()
