"""The page's files and routes. tests/browser has the page itself."""

import json
import re
import threading
import time

import pytest

from imagechat_jax.conversation.results import Narrative, Sentence
from imagechat_jax.core import cancellation


class Parrot:
    def replies(self, photo, style, history):
        return [f"You said {history[-1]}", "Something else."]

    def narrate(self, photo, chosen):
        return Narrative((Sentence("A box.", "What?", "box", (0, 0, *photo.size)),))


@pytest.fixture(scope="module")
def site(serve, as_served):
    return serve(as_served(Parrot()))


@pytest.fixture
def step(site, photos):
    def take(action, turns=(), **fields):
        state = site.get("/talk/setup").json()["state"] | {"turns": turns}
        wanted = json.dumps({"action": action, "state": state, "model": "fake", **fields})
        response = site.post("/talk/step", files={"photo": photos[0].read_bytes(), "step": wanted})
        return [json.loads(line) for line in response.text.splitlines()]

    return take


def test_all_that_the_page_loads_is_served_from_here(site):
    page = site.get("/")
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    wanted, seen = re.findall(r'(?:src|href)="([^"#]+)"', page.text), set()
    while wanted:
        seen.add(path := wanted.pop())
        response = site.get(f"/{path}")
        assert response.ok, path
        modules = {f"static/{name}" for name in re.findall(r'"\./(\w+\.js)"', response.text)}
        wanted += modules - seen
    assert "static/comparison.js" in seen
    assert site.get("/static/../page.py").status_code == 404


def test_a_step_returns_what_it_added_and_keeps_nothing(step):
    first, end = step("reply", text="I love cars")
    said = [
        {"kind": "message", "text": "I love cars"},
        {"kind": "reply", "text": "You said I love cars"},
    ]
    assert (first["keep"], first["turns"], first["topics"]) == (0, said, ["cars"])
    assert end == {"done": True}
    again = {"kind": "reply", "text": "Something else.", "rejected": ["You said I love cars"]}
    assert step("retry", said) == [{"keep": 1, "turns": [again]}, end]
    assert "none to try again" in step("retry")[0]["error"]
    assert step("story", said)[0]["turns"][0]["sentences"][0]["answer"] == "box"


@pytest.mark.parametrize(
    ("action", "fields", "message"),
    [
        ("dance", {}, "cannot be read"),
        ("region", {"box": [1, 2]}, "cannot be read"),
        ("question", {}, "cannot ask questions"),
        ("reply", {"model": "other"}, "Choose from fake"),
        ("reply", {"turns": [{"kind": "reply", "text": 3}]}, "turn 1 is damaged"),
    ],
)
def test_a_bad_step_is_explained(step, action, fields, message):
    (only,) = step(action, **fields)
    assert message in only["error"]


def test_warming_up_gives_way_to_the_first_visitor(serve, as_served, photos):
    began = threading.Event()

    class Endless(Parrot):
        def narrate(self, photo, chosen):
            began.set()
            for _ in range(6000):
                time.sleep(0.01)
                cancellation.check()
            raise AssertionError("Nothing stopped it.")

    site, ended = serve(as_served(Endless())), []
    warming = threading.Thread(target=lambda: ended.append(site.service.warm_up()))
    warming.start()
    assert began.wait(60)
    response = site.post(
        "/api/chat", files={"photo": photos[0].read_bytes()}, data={"history": "A"}
    )
    warming.join()
    assert response.json()["reply"] == "You said A" and ended
    assert response.elapsed.total_seconds() < 50


def test_the_api_tells_a_story_in_a_style_if_the_model_can(site, serve, as_served, photos):
    class Styled(Parrot):
        def narrate_in_style(self, photo, style, chosen, profile):
            return Narrative((Sentence(f"A {style} box.", "", "", (0, 0, *photo.size)),))

    form = {"data": {"style": "Witty"}, "files": {"photo": photos[0].read_bytes()}}
    assert serve(as_served(Styled())).post("/api/narrate", **form).json()["text"] == "A Witty box."
    refused = site.post("/api/narrate", **form)
    assert refused.status_code == 400 and "style" in refused.json()["error"]
