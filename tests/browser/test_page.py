"""The page in Chromium. The models, called directly, say what it should show."""

import re
from unittest import mock

import pytest
from PIL import Image
from playwright.sync_api import expect

from imagechat_jax.conversation.profile import Profile

MARKUP = "<img src=x onerror=alert(1)> **bold** [a](b) &amp; ${alert(2)} {{value}} $$x$$"


@pytest.fixture(scope="module")
def site(browser, retriever, generator, narrative_model):
    from imagechat_jax.core import network
    from imagechat_jax.web import server
    from imagechat_jax.web.service import Service

    service = Service([retriever, generator, narrative_model])
    with server.running(service, network.listen()) as url:
        yield service, url


@pytest.fixture
def visit(site, new_page):
    """Opens a tab of the page as a new visitor, and afterwards checks all that the page did."""
    _, url = site
    requests, mishaps = [], []

    def open_tab(name, **options):
        # The page's own policy would hide a request for another host from this test.
        page = new_page(**{"bypass_csp": True, **options})
        page.on("request", lambda request: requests.append(request.url))
        page.on("response", lambda response: response.ok or mishaps.append(response.url))
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        page.get_by_role("tab", name=name).click()
        return page.locator(f"#{name.lower()}")

    yield open_tab
    assert requests and all(asked.startswith((f"{url}/", "blob:", "data:")) for asked in requests)
    assert not mishaps


@pytest.fixture
def photos(scenes):
    return sorted((scenes / "images").iterdir())[:2]


def upload(tab, photo):
    tab.get_by_label("Photo", exact=True).set_input_files(photo)


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def say(tab, text):
    tab.get_by_placeholder("Say something").fill(text)
    press(tab, "Send")


def expect_narrative(tab, narrative, photo):
    """The sentences, and each box where it belongs on the photo as displayed."""
    expect(tab.locator(".story li")).to_have_text([s.text for s in narrative.sentences])
    expect(tab.locator(".attended")).to_have_count(int(narrative.focus is not None))
    frame = tab.get_by_alt_text("Your photo").bounding_box()
    scale = Image.open(photo).width / frame["width"]
    boxes = [*filter(None, [narrative.focus]), *(s.box for s in narrative.sentences)]
    for shown, box in zip(tab.locator(".attended, .region").all(), boxes, strict=True):
        at = shown.bounding_box()
        x, y = at["x"] - frame["x"], at["y"] - frame["y"]
        found = [scale * side for side in (x, y, x + at["width"], y + at["height"])]
        assert found == pytest.approx(box, abs=2 * scale)


def test_a_chat_of_three_turns(site, visit, photos, monkeypatch):
    bots, photo = site[0].chatbots, photos[0]
    reply = bots["retrieval"].reply
    monkeypatch.setattr(bots["retrieval"], "reply", spy := mock.Mock(wraps=reply))
    tab = visit("Chat")
    upload(tab, photo)
    expect(tab.get_by_alt_text("Your photo")).to_be_visible()
    tab.get_by_label("Style (type to search)").click()
    tab.page.keyboard.type("curi")
    expect(tab.get_by_role("option")).to_have_count(1)
    tab.get_by_role("option").click()

    history = []
    for message, answer in (("Nice?", reply), (MARKUP, reply), ("Bye.", bots["generative"].reply)):
        if answer is not reply:
            tab.get_by_role("radio", name="Generative").click()
        say(tab, message)
        expected = answer(photo, "Curious", [*history, message])
        history += [message, expected.text]
        expect(tab.locator(".turn p")).to_have_text(history)
        expect(tab.locator(".alternatives li")).to_have_text(list(expected.alternatives))
    assert [call.args[0] for call in spy.call_args_list] == [photo.read_bytes()] * 2
    expect(tab.locator(".turn p *")).to_have_count(0)

    tab.get_by_role("radio", name="Retrieval").click()
    press(tab, "Compare")
    styles = ["Witty", "Sweet", "Gloomy"]
    expect(tab.locator(".card p")).to_have_text(
        [reply(photo, s, history[:-1]).text for s in styles]
    )
    expect(tab.locator(".card small")).to_have_text(styles)
    press(tab, "Start over")
    expect(tab.locator(".turn, .card")).to_have_count(0)
    press(tab, "Let the model speak")
    expect(tab.locator(".turn p")).to_have_text([reply(photo, "Curious").text])


def test_an_interactive_narrative(site, visit, photos):
    narrator, (first, second) = site[0].narrator, photos
    tab = visit("Narrate")
    upload(tab, first)
    question = narrator.question(first)
    expect(tab.locator(".question")).to_have_text(question.text)
    assert narrator.narrate(first).sentences
    expect_narrative(tab, narrator.narrate(first), first)

    tab.get_by_placeholder("Or your own words").fill(MARKUP)
    press(tab, "Answer")
    expect(tab.locator(".story small")).to_contain_text(MARKUP)
    expect_narrative(tab, narrator.narrate(first, question.text, MARKUP), first)
    choice = question.choices[0]
    tab.get_by_role("radio", name=choice, exact=True).click()
    expect(tab.locator(".story small")).to_contain_text(f"“{choice}”")
    expect_narrative(tab, narrator.narrate(first, question.text, choice), first)

    profile = narrator.remember(Profile(), first, question.text, choice)  # The later answer alone.
    expected = narrator.narrate(second, profile=profile)
    heading = "Told with your interests" if expected.focus else "What the model sees"
    with mock.patch.object(narrator, "narrate", wraps=narrator.narrate) as narrate:
        upload(tab, second)
        expect(tab.locator(".story small")).to_have_text(heading)
    narrate.assert_called_once_with(second.read_bytes(), profile=profile)
    expect_narrative(tab, expected, second)
    with tab.page.expect_download() as download:
        press(tab, "Download profile")
    assert Profile.load(download.value.path()) == profile
    press(tab, "Clear profile")
    expect(tab.locator(".interests")).to_contain_text("is empty")
    expect_narrative(tab, narrator.narrate(second), second)


@pytest.mark.slow
def test_bad_input_is_explained_and_loses_nothing(site, visit, photos, tmp_path):
    tab, photo = visit("Chat"), photos[0].read_bytes()
    say(tab, "Hello.")
    expect(tab.get_by_role("alert")).to_contain_text("no photo yet")
    upload(tab, photos[0])
    expect(tab.get_by_alt_text("Your photo")).to_be_visible()
    press(tab, "Send")
    expect(tab.locator(".turn")).to_have_count(2)
    history = tab.locator(".turn p").all_inner_texts()
    assert history[0] == "Hello."

    for content, message in (
        (b"Dear diary", "not an image"),
        (photo[: len(photo) // 2], "damaged or cut short"),
        (b"", "file is empty"),
        (photo.ljust(25_000_001), "over 25 MB"),
    ):
        (tmp_path / "photo.jpg").write_bytes(content)
        upload(tab, tmp_path / "photo.jpg")
        expect(tab.get_by_role("alert")).to_contain_text(message)
    say(tab, "la " * 4000)
    expect(tab.get_by_role("alert")).to_contain_text("over 10,000 characters")
    expect(tab.get_by_placeholder("Say something")).to_have_value("la " * 4000)

    say(tab, "Go on.")
    expected = site[0].chatbot(None).reply(photo, "Witty", [*history, "Go on."])
    expect(tab.locator(".turn p")).to_have_text([*history, "Go on.", expected.text])
    expect(tab.get_by_role("alert")).to_have_count(0)


@pytest.mark.slow
def test_visitors_see_only_their_own(site, visit, photos):
    service, tabs = site[0], [visit("Chat"), visit("Chat")]
    config = tabs[0].page.request.get(f"{site[1]}/config").json()
    for tab, photo in zip(tabs, photos, strict=True):
        expect(tab.locator(".picture")).to_have_count(0)
        upload(tab, photo)
        expect(tab.get_by_alt_text("Your photo")).to_have_attribute("src", re.compile("^data:"))
    for tab, photo in zip(tabs, photos, strict=True):
        say(tab, photo.name)
    for tab, photo in zip(tabs, photos, strict=True):
        expected = service.chatbot(None).reply(photo, "Witty", [photo.name])
        expect(tab.locator(".turn p")).to_have_text([photo.name, expected.text])
        tab.page.get_by_role("tab", name="Narrate").click()

    anna, ben = (tab.page.locator("#narrate") for tab in tabs)
    upload(anna, photos[0])
    anna.get_by_role("radio").first.click()
    expect(anna.locator(".interests")).to_contain_text("holds 1 answer")
    upload(ben, photos[0])
    expect(ben.locator(".story small")).to_have_text("What the model sees")
    expect(ben.locator(".interests")).to_contain_text("is empty")
    assert ben.page.request.get(f"{site[1]}/config").json() == config


@pytest.mark.slow
def test_the_sample_on_a_phone_under_the_pages_own_policy(visit):
    tab = visit("Chat", viewport={"width": 360, "height": 740}, bypass_csp=False)
    press(tab, "Try a sample photo")
    expect(tab.get_by_alt_text("Your photo")).to_have_js_property("complete", True)
    held = []
    tab.page.route("**/predict*", lambda route: held.append(route), times=1)
    with tab.page.expect_request("**/predict*"):
        say(tab, "w" * 300)
    expect(tab).to_have_css("pointer-events", "none")  # No second job starts on stale state.
    held[0].continue_()
    expect(tab.locator(".turn")).to_have_count(2)
    for shown in tab.locator(".turn p, .picture, button:visible").all():
        box = shown.bounding_box()
        assert box["width"] > 0 and box["x"] >= 0 and box["x"] + box["width"] <= 360


@pytest.mark.slow
def test_a_photo_at_the_size_limit(site, visit, photos, tmp_path):
    (tmp_path / "padded.jpg").write_bytes(photos[0].read_bytes().ljust(25_000_000))
    tab = visit("Chat")
    upload(tab, tmp_path / "padded.jpg")
    expect(tab.get_by_alt_text("Your photo")).to_be_visible(timeout=300_000)
    press(tab, "Let the model speak")
    expected = site[0].chatbot(None).reply(photos[0], "Witty")
    expect(tab.locator(".turn p")).to_have_text([expected.text], timeout=300_000)
