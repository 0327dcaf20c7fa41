"""Drives a private JupyterLab in Chromium."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Otherwise cells that are scrolled out of view leave the page.
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_PATIENCE_SECONDS = 120
_KERNEL_IS_IDLE = """(name) => {
    const panel = window.jupyterapp?.shell.currentWidget;
    const kernel = panel?.sessionContext?.session?.kernel;
    const isIdle = kernel?.connectionStatus === "connected" && kernel.status === "idle";
    return isIdle && panel.context.path === name;
}"""


def find_chromium(playwright):
    """PLAYGROUND_CHROMIUM, a browser on PATH, or Playwright's own; None if there is none."""
    if chosen := os.environ.get("PLAYGROUND_CHROMIUM"):
        return chosen
    candidates = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
    return next(filter(None, map(shutil.which, candidates)), None)


def launch_chromium(playwright, path):
    return playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)


def notebook_of(sources, may_fail=()):
    cells = [
        new_code_cell(text, metadata={"tags": ["raises-exception"] * (text in may_fail)}) for text in sources
    ]
    return new_notebook(cells=cells, metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}})


class Lab:
    def __init__(self, folder, origin, token):
        self.folder, self.origin, self.token = folder, origin, token

    @contextmanager
    def open(self, browser, name, notebook, **page_options):
        """The notebook in a page of its own, which can reach nothing but this server."""
        nbformat.write(notebook, self.folder / name)
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 1000}} | page_options)
        context.set_default_timeout(_PATIENCE_SECONDS * 1000)
        opened = Notebook(context.new_page())

        def refuse(route):
            opened.outside_requests.append(route.request.url)
            route.abort()

        context.route(lambda url: not url.startswith(f"{self.origin}/"), refuse)
        try:
            opened.page.goto(f"{self.origin}/lab/workspaces/{Path(name).stem}/tree/{name}?token={self.token}")
            opened.page.wait_for_function(_KERNEL_IS_IDLE, arg=name)
            opened.page.locator("#jupyterlab-splash").wait_for(state="detached")
            opened.page.evaluate("jupyterapp.shell.collapseLeft()")
            yield opened
        finally:
            context.close()


class Notebook:
    def __init__(self, page):
        self.page = page
        self.outside_requests = []
        self.script_errors = []
        page.on("pageerror", self._note_error)

    def _note_error(self, error):
        # The widget's code is loaded from a blob; JupyterLab's own errors are not ours to report.
        if "blob:" in (error.stack or ""):
            self.script_errors.append(error.stack)

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def wait_until_idle(self):
        name = self.page.evaluate("jupyterapp.shell.currentWidget.context.path")
        self.page.wait_for_function(_KERNEL_IS_IDLE, arg=name)

    def run_all(self):
        """One cell at a time: JupyterLab's "run all" returns at the first error, even an expected one."""
        panel = self.page.evaluate_handle("jupyterapp.shell.currentWidget")
        for index in range(panel.evaluate("(panel) => panel.model.cells.length")):
            panel.evaluate("(panel, index) => { panel.content.activeCellIndex = index; }", index)
            self.command("notebook:run-cell")
            cell = panel.evaluate("(panel, index) => panel.model.cells.get(index).toJSON()", index)
            errors = [out["evalue"] for out in cell.get("outputs", []) if out["output_type"] == "error"]
            assert not errors or "raises-exception" in cell["metadata"].get("tags", []), errors[0]

    def use_dark_theme(self, dark=True):
        theme = "JupyterLab Dark" if dark else "JupyterLab Light"
        self.command("apputils:change-theme", theme=theme)
        self.page.locator(f'body[data-jp-theme-name="{theme}"]').wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def cell(self, source):
        """The first code cell whose source holds that text."""
        has_source = self.page.locator(".jp-InputArea", has_text=source)
        return self.page.locator(".jp-CodeCell", has=has_source).first


@contextmanager
def running_lab(home):
    """A server on loopback that reads and writes nothing outside `home`."""
    folder = home / "notebooks"
    folder.mkdir()
    for plugin, settings in _SETTINGS.items():
        file = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    token = secrets.token_hex(16)
    environment = os.environ | {
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTER_TOKEN": token,
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    log = home / "lab.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        yield Lab(folder, _wait_for_origin(server, home / "runtime", log), token)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


@contextmanager
def opened_alone(notebook, **page_options):
    """For scripts: the notebook, with a server and a browser of its own."""
    from playwright.sync_api import sync_playwright

    with (
        tempfile.TemporaryDirectory() as home,
        sync_playwright() as playwright,
        running_lab(Path(home)) as lab,
    ):
        browser = launch_chromium(playwright, find_chromium(playwright))
        with lab.open(browser, "alone.ipynb", notebook, **page_options) as opened:
            yield opened


def is_listening(port):
    """Jupyter prints its address and writes its record before it opens the port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _wait_for_origin(server, runtime, log):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        # The record may not be there yet, or be half written.
        with suppress(ValueError):
            (record,) = runtime.glob("jpserver-*.json")
            if is_listening(port := json.loads(record.read_text())["port"]):
                return f"http://127.0.0.1:{port}"
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
