"""Headless Chromium, which can reach the test's own server and nothing else."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

_PATIENCE_MS = 120_000  # A model's first answer compiles it, perhaps on a busy machine.
_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Browser tests need `chromium` on PATH. On Debian: apt-get install chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def new_page(browser):
    """Opens a page as a new visitor. Options go to Playwright's `new_context`.

    A test's own servers are those on 127.0.0.1 that it navigates to. A request for anything
    else is aborted, and fails the test.
    """
    contexts, servers, outside = [], set(), []

    def guard(route):
        url = urlsplit(route.request.url)
        if url.hostname == "127.0.0.1" and route.request.is_navigation_request():
            servers.add(url.netloc)
        if url.netloc in servers:
            route.continue_()
        else:
            outside.append(route.request.url)
            route.abort()

    def open_page(**options):
        context = browser.new_context(service_workers="block", **options)
        contexts.append(context)
        context.set_default_timeout(_PATIENCE_MS)
        context.route("**/*", guard)
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert not outside, f"The page asked other servers for {outside}"


@pytest.fixture
def page(new_page):
    return new_page()
