"""A cubin to SASS, the instructions that the GPU really runs."""

import re
import subprocess
import tempfile
from pathlib import Path

from playground.cuda import toolchain


def disassemble(cubin: bytes, with_callers: bool = False) -> str:
    """The code of `cubin`, with a `//## File "…", line …` comment wherever the source line changes."""
    program = toolchain.nvdisasm()
    fix = "Install the newest with `pip install --upgrade nvidia-cuda-nvdisasm`."
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.cubin")
            path.write_bytes(cubin)
            lines = "--print-line-info-inline" if with_callers else "--print-line-info"
            command = [program, "--print-code", lines, str(path)]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise toolchain.Unavailable(f"{program} could not be run ({error}).", fix) from error
    if result.returncode:
        raise toolchain.Unavailable(f"{program} cannot read the cubin ({result.stderr.strip()}).", fix)
    # The cubin remembers the folder it was built in, which for a cached one may be any.
    return re.sub(r'(//## File ")[^"\n]*[\\/]', r"\1", result.stdout)
