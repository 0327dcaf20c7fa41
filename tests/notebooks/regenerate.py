"""Runs tutorials and saves their outputs: `python tests/notebooks/regenerate.py [NOTEBOOK ...]`.

They run on the simulator, so that the saved outputs are the same whoever regenerates them.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

TUTORIALS = Path(__file__).resolve().parents[2] / "notebooks"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def regenerate(path):
    notebook = nbformat.read(path, as_version=4)
    # With no folders to search, "python3" is this interpreter and not a kernel that the user installed.
    manager = KernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, km=manager, store_widget_state=False, record_timing=False, timeout=120)
    with tempfile.TemporaryDirectory() as profile:
        environment = os.environ | {"PLAYGROUND_BACKEND": "sim", "IPYTHONDIR": profile}
        client.execute(cwd=path.parent, env=environment, cleanup_kc=True)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # JupyterLab would prefer the dead widget to its still picture, and show an error.
            output.get("data", {}).pop(WIDGET_VIEW, None)
    notebook.metadata = nbformat.from_dict(METADATA)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in [Path(name).resolve() for name in sys.argv[1:]] or sorted(TUTORIALS.glob("*.ipynb")):
        regenerate(path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB")
