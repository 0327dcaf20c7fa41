"""The `playground` command."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from playground.cli import doctor, grade, lab


def _parser() -> argparse.ArgumentParser:
    # An abbreviation that worked once would be broken by the next new option.
    parser = argparse.ArgumentParser(
        prog="playground", description="A GPU kernel playground for Jupyter.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=doctor.version_of("kernel-playground"))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    add_command = partial(commands.add_parser, allow_abbrev=False)
    add_command(
        "doctor",
        help="report on the GPU and its tools, then run two kernels",
        description="Name the driver, GPU, CuPy and NVRTC, say how to fix what is missing, then run and "
        "check a vector add on both tracks. The exit status is 1 only if kernels cannot be run.",
    )
    add_command(
        "lab",
        help="copy the lessons to a folder and open them in JupyterLab",
        usage="playground lab [DIR] [--copy-only | JUPYTERLAB OPTIONS]",
        description=f"Copy the lessons to DIR (default: {lab.DEFAULT_FOLDER}) and open them in JupyterLab. "
        "A file that is already there is kept. Other options, such as --port=9999, go to JupyterLab.",
    ).add_argument(lab.COPY_ONLY, action="store_true", help="do not start JupyterLab")
    grade.add_arguments(
        add_command(
            "grade",
            help="run a class's notebooks, check their answers, and write a CSV",
            description="Run each notebook in a kernel of its own, on the simulator, and check the answers "
            "that it defines. By default these are the built-in exercises that any notebook answers. "
            "The notebooks' code runs as you, so use an account or a container with nothing to lose.",
        )
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    parser = _parser()
    options, others = parser.parse_known_args(argv)
    if options.command == "lab":
        folder, others = lab.split_arguments(others)
        if not (options.copy_only and others):
            return lab.run(folder, None if options.copy_only else others)
    if others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if options.command is None:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return grade.run(options) if options.command == "grade" else doctor.run()
