import pytest
from browser.lab import find_chromium, launch_chromium, running_lab


@pytest.fixture(scope="module")
def chromium():
    # Not for the whole session: Playwright keeps an event loop running, which would upset IPython.
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        path = find_chromium(playwright)
        if path is None:
            pytest.skip(
                "no Chromium: put one on PATH, set PLAYGROUND_CHROMIUM, or `playwright install chromium`"
            )
        browser = launch_chromium(playwright, path)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def lab(chromium, tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as server:
        yield server
