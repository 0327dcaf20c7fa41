"""The commands work outside the checkout, installed from a wheel and from a git URL.

In CI each install takes the newest dependencies from the package index, which proves that all are
declared. Elsewhere it borrows those of the running environment, so the tests are quick and work offline.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import urllib.request
import venv
import zipfile
from pathlib import Path

import pytest
from browser.lab import is_listening

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGED_FOLDERS = ("playground", "magics", "notebooks")
FROM_THE_INDEX = os.environ.get("CI") == "true"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the working tree, so that what is not yet committed is tested too."""
    copy = tmp_path_factory.mktemp("project")
    for name in PACKAGED_FOLDERS:
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for file in CHECKOUT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, project)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def git_url(project):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message=Snapshot"]):
        run("git", *settings, *command, cwd=project, env=clean_environment())
    return f"git+{project.as_uri()}"


def clean_environment():
    """Nothing that leads back to the checkout: a git hook, for one, sets GIT_DIR."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHONPATH"))}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The interpreter of a new virtual environment."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    if not FROM_THE_INDEX:
        # A plain path does not bring its own .pth files, so the editable install stays out of sight.
        site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


@pytest.fixture(scope="module", params=["wheel", "git_url"])
def command(request, python):
    """The `playground` command, installed in place of any earlier one."""
    pip = [sys.executable, "-m", "pip", "--python", python]
    offline = [] if FROM_THE_INDEX else ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    source = request.getfixturevalue(request.param)
    run(*pip, "install", "--no-compile", *offline, source, env=clean_environment())
    yield python.with_name("playground")
    run(*pip, "uninstall", "--yes", "kernel-playground", env=clean_environment())


def test_the_wheel_holds_every_file_of_the_packages_and_the_lessons(project, wheel):
    files = [path for name in PACKAGED_FOLDERS for path in (project / name).rglob("*") if path.is_file()]
    names = {path.relative_to(project).as_posix() for path in files}
    expected = {re.sub("^notebooks/", "playground/notebooks/", name) for name in names}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert "playground/py.typed" in expected


def test_doctor_passes(command, python, tmp_path):
    options = {"cwd": tmp_path, "env": clean_environment()}
    imported = run(python, "-c", "import magics, playground; print(playground.__file__)", **options)
    assert Path(imported.strip()).is_relative_to(python.parents[1])
    assert run(command, "doctor", **options).count("1,024 sums are right on the simulator") == 3


def test_lab_serves_the_lessons_beside_the_users_files(command, tmp_path):
    lessons = sorted(path.name for path in (CHECKOUT / "notebooks").glob("*.ipynb"))
    folder = tmp_path / "my course"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    with running_lab(command, folder, tmp_path) as get:
        listing = json.load(get("api/contents"))
        assert {entry["name"] for entry in listing["content"]} >= {"notes.txt", *lessons}
        page = get("")
        assert f"/lab/tree/{lessons[0]}" in page.url
        assert "jupyter-config-data" in page.read().decode()
    assert (folder / lessons[0]).read_bytes() == (CHECKOUT / "notebooks" / lessons[0]).read_bytes()


@contextlib.contextmanager
def running_lab(command, folder, scratch):
    """Start `playground lab` on a free loopback port; gives a function that fetches one of its pages."""
    environment = clean_environment()
    for kind in ("CONFIG", "DATA", "RUNTIME"):
        environment[f"JUPYTER_{kind}_DIR"] = str(scratch / kind)
    if not FROM_THE_INDEX:
        environment["JUPYTERLAB_DIR"] = str(Path(sys.prefix, "share", "jupyter", "lab"))
    log = scratch / "lab.log"
    arguments = [command, "lab", folder, "--no-browser", "--ip", "127.0.0.1", "--port=0"]
    with (
        log.open("w") as output,
        subprocess.Popen(
            arguments, cwd=scratch, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while "to stop this server" not in log.read_text():
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            (record,) = (scratch / "RUNTIME").glob("jpserver-*.json")
            info = json.loads(record.read_text())
            while not is_listening(info["port"]):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.addheaders = [("Authorization", f"token {info['token']}")]
            yield lambda path: opener.open(info["url"] + path, timeout=60)
        finally:
            server.kill()
