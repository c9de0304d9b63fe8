"""Headless Chromium, for tests of pages that come from files or loopback."""

import shutil
from contextlib import contextmanager

import pytest

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def chromium_path():
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    return next(filter(None, found), None)


@contextmanager
def chromium():
    """A Playwright browser. Starting one takes a second or two, so share it in a fixture."""
    if not chromium_path():
        pytest.skip("needs Chromium on PATH (Debian: apt-get install chromium)")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=_QUIET)


@contextmanager
def visit(browser, address, **options):
    """Open a Path or a loopback URL. A script error, a dialog or a request elsewhere fails."""
    url = address if isinstance(address, str) else address.resolve().as_uri()
    own = "/".join(url.split("/")[:3]) + "/" if url.startswith("http") else url.split("#")[0]
    faults = []

    def refuse(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    with browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options) as context:
        context.route(lambda asked: not asked.startswith(own), refuse)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack or str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        try:
            yield page
        finally:
            assert not faults, faults
