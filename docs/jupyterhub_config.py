"""A class on one Linux machine, sharing its GPUs. As root: jupyterhub -f jupyterhub_config.py

Learners log in with their accounts on this machine, which must be in the group `workshop`.
"""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

c = get_config()  # noqa: F821

# JupyterHub and the playground are in one environment, which every learner can read.
PROGRAMS = Path(sys.executable).parent

c.PAMAuthenticator.allowed_groups = {"workshop"}
# Passwords pass through here, so put a proxy with TLS in front, or set ssl_cert and ssl_key.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"

# Each learner gets a copy of the course. A file that is already there is kept.
c.Spawner.cmd = [
    "/bin/sh",
    "-c",
    '"$0/playground" lab --copy-only course; exec "$0/jupyterhub-singleuser" "$@"',
    str(PROGRAMS),
]
c.Spawner.default_url = "/lab/tree/course/01_first_look.ipynb"
# A notebook's kernel holds GPU memory until it ends, so one that has been idle for 45 minutes is ended.
c.Spawner.args = [
    "--MappingKernelManager.cull_idle_timeout=2700",
    "--MappingKernelManager.cull_connected=True",
]
c.Spawner.environment = {
    "CUPY_GPU_MEMORY_LIMIT": "25%",  # So that one notebook's arrays cannot fill the GPU.
    "OMP_NUM_THREADS": "1",  # Or NumPy starts a thread for every core, in every notebook.
}
# The whole class logs in at once.
c.Spawner.http_timeout = 120


def list_gpus():
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()


GPUS = list_gpus()
gpu_of_learner = {}


def give_a_gpu(spawner):
    """The one with the fewest learners. With no GPU, kernels run on the simulator."""
    if GPUS:
        learners = Counter(gpu_of_learner.values())
        gpu = gpu_of_learner.setdefault(spawner.user.name, min(GPUS, key=learners.__getitem__))
        spawner.environment = {**spawner.environment, "CUDA_VISIBLE_DEVICES": gpu}


c.Spawner.pre_spawn_hook = give_a_gpu
