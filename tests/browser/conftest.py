"""Headless Chromium, which can reach the test's own server and nothing else."""

import contextlib
import os
import shutil
import threading
from urllib.parse import urlsplit

import pytest

from imagechat_jax.conversation.profile import Choice
from imagechat_jax.conversation.results import Answer, Narrative, Question, Sentence
from imagechat_jax.core import cancellation
from imagechat_jax.text.styles import STANDARD, short_name

_PATIENCE_MS = 120_000  # A model's first answer compiles it, perhaps on a busy machine.
_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-gpu",
    "--disable-quic",
    "--disable-software-rasterizer",
    "--disable-sync",
    "--no-first-run",
    "--use-fake-device-for-media-stream",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True},
}


class Companion:
    """Has every ability, and says what it was given. Clearing `may_finish` holds it mid-way."""

    styles = STANDARD

    def __init__(self):
        self.may_finish, self.was_stopped = threading.Event(), threading.Event()
        self.may_finish.set()
        self.photos, self.boxes = [], []
        self.things = {"cup": (170, 20, 410, 300), "spoon": (320, 60, 430, 330)}
        self.things["table"] = (0, 0, 600, 400)

    def _pause(self):
        try:
            while not self.may_finish.wait(0.02):
                cancellation.check()
        except cancellation.Cancelled:
            self.was_stopped.set()
            raise

    def replies(self, photo, style, history):
        return ["".join(self.stream(photo, style, history))]

    def stream(self, photo, style, history):
        self.photos.append(photo)
        if history[-1:] == ["Break."]:
            raise RuntimeError("A secret path")
        yield f"{short_name(style) or 'Plain'} reply {len(history)} begins here and then "
        self._pause()
        yield f"ends with {history[-1].rstrip('.?')}." if history else "ends."

    def resample(self, photo, style, history, attempt):
        return [f"Second thoughts, number {attempt}."]

    def answers(self, photo, question):
        return [Answer("coffee", 0.9)]

    def question(self, photo):
        return Question("What catches your eye?", ("cup", "spoon"))

    def name_region(self, photo, box):
        self.boxes.append(box)
        return "spoon" if box[2] > 60 else ""

    def remember(self, photo, question, answer):
        return Choice(question, answer)

    def narrate(self, photo, chosen):
        return self._story(chosen[1:] if chosen else ())

    def narrate_for(self, photo, profile):
        return self._story(profile.topics)

    def narrate_in_style(self, photo, style, chosen, profile):
        return self._story(chosen[1:] if chosen else profile.topics)

    def _story(self, topics):
        self._pause()
        told = (Sentence(f"There is a {x}.", "What is it?", x, b) for x, b in self.things.items())
        return Narrative(tuple(told), next(filter(None, map(self.things.get, topics)), None))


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


@pytest.fixture(params=_SCREENS)
def screen(request):
    """Options for `new_page`, at desktop width and then at a phone's."""
    return _SCREENS[request.param]


@pytest.fixture
def check_access():
    """Fails on any finding of axe-core, in light or dark, or if the page scrolls sideways."""
    from axe_playwright_python.sync_playwright import Axe

    def check(page):
        page.emulate_media(color_scheme="light", reduced_motion="reduce")
        found = [Axe().run(page)]
        page.emulate_media(color_scheme="dark")
        found.append(Axe().run(page, options={"runOnly": ["color-contrast"]}))
        for results in found:
            assert results.response["passes"]
            assert not results.violations_count, results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]

    return check


@pytest.fixture
def companion():
    return Companion()


@pytest.fixture
def serving():
    """Returns a context manager that serves some models, and yields the address."""
    from imagechat_jax.core import network
    from imagechat_jax.web import server
    from imagechat_jax.web.service import Service

    return lambda *models, port=0: server.running(Service(models), network.listen(port=port))


@pytest.fixture
def visit(serving, as_served, companion, screen, new_page):
    """Opens the page as a new visitor. A script error or a breach of its policy fails the test.

    The first visit starts the server, with `models` or else the fake companion.
    """
    urls, pages, mishaps = [], [], []

    def open_page(*models, url=None, **options):
        if not (url or urls):
            urls.append(stack.enter_context(serving(*(models or [as_served(companion)]))))
        pages.append(page := new_page(**screen, reduced_motion="reduce", **options))
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and mishaps.append(said))
        page.goto(url or urls[0])
        return page

    with contextlib.ExitStack() as stack:
        yield open_page
        for page in pages:
            page.close()
    assert not mishaps
