"""Chromium finishes a study of each kind."""

import csv
import json
import re
import socket
import threading

import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect

from imagechat_jax.studies import responses, server
from imagechat_jax.studies.kinds import KINDS
from imagechat_jax.studies.store import Study

pytestmark = pytest.mark.slow

MARKUP = "<b>Bold</b> <img src=x> &amp"
WRITTEN = f"{MARKUP} is among\n\n  the ten or more  words typed here."


@pytest.fixture
def serve(imagechat, tmp_path):
    """Creates a study of two photos, and serves it. Returns the study and its address."""
    records = []
    for name, other in ("ab", "ba"):
        Image.new("RGB", (640, 480), "teal").save(tmp_path / f"{name}.png")
        records.append({"photo": name, "history": ["Look!"], "reply": MARKUP, "narrative": MARKUP})
        for answer in (MARKUP, "sky"):
            chosen = {"photo": name, "question": "Which?", "answer": answer, "narrative": MARKUP}
            records += [chosen, chosen | {"new_photo": other}]
    records += [{**record, "history": []} for record in records if "reply" in record]
    for ending, key in {"replies": "reply", "told": "narrative"}.items():
        (tmp_path / f"{ending}.json").write_text(json.dumps([x for x in records if key in x]))
    dialog = [["Witty", "Look!"], ["Sweet", "Lovely."]]
    (tmp_path / "test.json").write_text(json.dumps([{"image": x, "dialog": dialog} for x in "ab"]))
    running = []

    def start(kind, raters=1):
        flags = [f"--kind={kind}", f"--source={tmp_path}", "--split=test"]
        takes = KINDS[kind].takes
        file = "replies" if kind in ("engagingness", "fit", "igc") else "told"
        flags += [f"--predictions=zebedee={tmp_path / file}.json"] * ("predictions" in takes)
        flags += [f"--raters={raters}"] * ("raters" in takes) + ["--turns=1"] * (kind == "fit")
        imagechat("study", "create", tmp_path / "study", *flags)
        study, listener = Study(tmp_path / "study"), socket.create_server(("127.0.0.1", 0))
        app = uvicorn.Server(uvicorn.Config(server.make_app(study), log_config=None, ws="none"))
        thread = threading.Thread(target=app.run, args=([listener],))
        running.append((app, thread))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        thread.start()
        return study, url

    yield start
    for app, thread in running:
        app.should_exit = True
        thread.join()


def _start(page, url):
    page.goto(url)
    page.get_by_label("I am a person").check()
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#welcome")).to_be_hidden()


def _fill(page):
    page.wait_for_function("() => document.querySelector('#photo').naturalWidth === 640")
    for field in page.locator("#cards fieldset").all():
        if field.locator("input").count():
            field.locator("input").last.check()
        else:
            field.locator("textarea").fill(WRITTEN)


def _save(page, clicks=1):
    card = page.locator("#cards .card").first.element_handle()
    page.get_by_role("button", name="Save").click(click_count=clicks)
    card.wait_for_element_state("hidden")


@pytest.mark.parametrize("kind", KINDS)
def test_a_study_is_finished(page, serve, imagechat, kind):
    study, url = serve(kind)
    received, errors = [], []
    page.on("response", lambda response: received.append(response))
    page.on("pageerror", lambda error: errors.append(error))
    for visitor in range({"engagingness": 2, "fit": 2, "dialogues": 3}.get(kind, 1)):
        _start(page, f"{url}?new={visitor}")
        while page.locator("#task").is_visible():
            assert not page.locator("main b, #work img[src=x]").count()
            _fill(page)
            _save(page)
        expect(page.locator("#name")).to_contain_text("automated-")
        for response in received:
            assert not re.search(b"zebedee|reference", response.body() + response.url.encode())
        received.clear()
    assert not errors
    # The box for a person was ticked, but a program drove the browser.
    assert "No person" in imagechat("study", "report", study.path, status=2)
    report = imagechat("study", "report", study.path, "--automated")
    assert report["screens"] == report["screens_planned"] > 1
    for row in responses.read(study, automated=True):
        assert row.picked == len(row.options) or row.value == WRITTEN


def test_a_rater_on_a_phone_clicks_twice_leaves_and_comes_back(new_page, serve):
    study, url = serve("diane")
    page = new_page(viewport={"width": 360, "height": 700})
    _start(page, url)
    expect(page.locator(".text")).to_have_text(MARKUP)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    _fill(page)
    _save(page, clicks=2)
    link = page.url
    for visit, address in ((page, url), (new_page(), link)):
        visit.goto(address)
        expect(visit.locator("#count")).to_have_text("2 of at most 2")
    assert len(responses.read(study, automated=True)) == 5


def test_a_refused_text_stays_in_its_box(page, serve):
    _start(page, serve("narratives")[1])
    page.locator("textarea").fill("Too short.")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_have_text("Please write at least 10 words.")
    expect(page.locator("textarea")).to_have_value("Too short.")


def test_a_text_outlasts_a_lost_connection(new_page, screen, serve):
    (study, url), page = serve("narratives"), new_page(**screen)
    _start(page, url)
    _fill(page)
    page.context.set_offline(True)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    _save(page)
    assert [row.value for row in responses.read(study, automated=True)] == [WRITTEN]


def test_a_written_choice_replaces_a_picked_one(page, serve):
    study, url = serve("choices")
    _start(page, url)
    _fill(page)
    page.locator("textarea").fill("a kite")
    _save(page)
    assert [row.value for row in responses.read(study, automated=True)] == ["a kite"]


def test_line_breaks_reach_the_export(new_page, screen, serve, imagechat, tmp_path):
    (study, url), page, folder = serve("narratives"), new_page(**screen), tmp_path / "export"
    _start(page, url)
    _fill(page)
    _save(page)
    imagechat("study", "export", study.path, f"--output={folder}", "--automated")
    assert json.loads((folder / "responses.jsonl").read_text())["value"] == WRITTEN
    assert json.loads(next(folder.glob("narratives_*")).read_text())["narrative"] == WRITTEN
    with (folder / "responses.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["value"] for row in csv.DictReader(file)] == [WRITTEN]


def test_two_raters_in_one_tab_keep_their_own_answers(new_page, screen, serve):
    (study, url), page, links, names = serve("diane", raters=2), new_page(**screen), [], []
    for _ in range(2):
        _start(page, f"{url}?new")
        links.append(f"{url}#{page.url.partition('#')[2]}")
        names.append(page.locator("#name").text_content())
    for rater in (0, 1, 0):
        page.goto(links[rater])
        expect(page.locator("#name")).to_have_text(names[rater])
        _fill(page)
        _save(page)
    raters = {row.screen: row.rater for row in responses.read(study, automated=True)}
    assert list(raters.values()) == [names[0], names[1], names[0]] and names[0] != names[1]
    page.get_by_role("link", name="Start as a new rater").click()
    expect(page.locator("#welcome")).to_be_visible()


@pytest.mark.parametrize("kind", ["engagingness", "diane", "choices"])
def test_a_study_is_accessible(new_page, screen, serve, check_access, kind):
    page, url = new_page(**screen), serve(kind)[1]
    if kind == "choices":  # The first screen is alike in all.
        page.goto(url)
        expect(page.locator("#welcome")).to_be_visible()
        check_access(page)
    _start(page, url)
    _fill(page)
    check_access(page)
    if kind == "diane":  # So is the last.
        _save(page)
        _fill(page)
        _save(page)
        expect(page.locator("#finished")).to_be_visible()
        check_access(page)
