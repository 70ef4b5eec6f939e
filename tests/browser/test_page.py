"""The page in Chromium, at desktop and at phone width."""

import base64
import functools
import re
import tempfile
import types
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from imagechat_jax import Chatbot, Conversation, Narrator, Profile, load_model
from imagechat_jax.data.photos import open_photo
from imagechat_jax.pretrained import smolvlm_tiny
from imagechat_jax.web.service import SAMPLE_PHOTO

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> **bold**\n&amp; <b>two lines</b>"
OPENER = "Witty reply 0 begins here and then ends."
STORY = "There is a cup. There is a spoon. There is a table."


@pytest.fixture(scope="module")
def loaded():
    """Loads each model once, so that it is compiled once."""
    return functools.cache(load_model)


@pytest.fixture
def photo(scenes):
    return min((scenes / "images").iterdir())


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def reply(turn, message, style="Witty"):
    return f"{style} reply {turn} begins here and then ends with {message}."


def expect_thread(page, *texts):
    expect(page.locator("#turns .text")).to_have_text(list(texts))
    expect(page.locator("#send")).to_have_attribute("aria-label", "Send")


def begin(page):
    button(page, "Try the sample").click()
    expect_thread(page, OPENER)
    return page


def show(page, photo):
    expect(button(page, "Choose a photo")).to_be_visible()
    page.locator("#photo-file").set_input_files(photo)
    return page


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    button(page, "Send").click()


def expect_frame(page, selector, box, width=600):
    expect(page.locator(selector)).to_be_visible()
    photo, at = page.locator("#photo").bounding_box(), page.locator(selector).bounding_box()
    x, y, scale = at["x"] - photo["x"], at["y"] - photo["y"], width / photo["width"]
    found = [scale * side for side in (x, y, x + at["width"], y + at["height"])]
    assert found == pytest.approx(box, abs=2 * scale)


def test_a_reply_streams_and_is_stopped_and_tried_again(visit, companion):
    page = begin(visit())
    say(page, MARKUP)
    said = [OPENER, MARKUP, reply(2, MARKUP)]
    expect_thread(page, *said)
    assert page.locator(".message .text").text_content() == MARKUP
    expect(page.locator("#turns .text *")).to_have_count(0)

    companion.may_finish.clear()
    say(page, "What is in it?")
    expect(page.locator(".streaming .text")).to_contain_text("Witty reply 4 begins")
    expect(page.locator("#announcer")).to_have_text("Thinking…")  # Not each word.
    assert not page.locator("#thread").evaluate("e => e.closest('[aria-live], [role=log]')")
    part = page.locator(".streaming .text").inner_text()
    button(page, "Stop").click()
    expect_thread(page, *said, "What is in it?", part)
    assert companion.was_stopped.wait(60)
    for attempt in (1, 2):
        button(page, "Try again").click()
        expect_thread(page, *said, "What is in it?", f"Second thoughts, number {attempt}.")
    expect(page.locator("#announcer")).to_have_text("Second thoughts, number 2.")
    expect(button(page, "Try again")).to_be_in_viewport()


def test_a_photo_is_chosen_dropped_pasted_or_taken(
    visit, companion, screen, check_access, tmp_path
):
    page, turned, exif = visit(permissions=["camera"]), tmp_path / "turned.tiff", Image.Exif()
    exif[0x0112] = 6
    Image.open(SAMPLE_PHOTO).save(turned, exif=exif)  # Chromium cannot show a TIFF.
    with page.expect_file_chooser() as chooser:
        button(page, "Choose a photo").click()
    chooser.value.set_files(turned)
    expect_thread(page, OPENER)
    assert np.array_equal(companion.photos[-1], open_photo(turned))
    expect(page.get_by_alt_text("Your photo")).to_have_js_property("naturalHeight", 600)

    send = """([kind, photo]) => {
      const data = new DataTransfer();
      data.items.add(new File([Uint8Array.from(atob(photo), (c) => c.charCodeAt(0))], "a.jpg"));
      document.body.dispatchEvent(kind === "drop"
        ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
        : new ClipboardEvent(kind, {clipboardData: data, bubbles: true}));
    }"""
    for count, kind in enumerate(("drop", "paste"), 2):
        page.evaluate(send, [kind, base64.b64encode(SAMPLE_PHOTO.read_bytes()).decode()])
        expect_thread(page, *[OPENER] * count)
        assert companion.photos[-1].size == (600, 400)

    if "is_mobile" in screen:
        with page.expect_file_chooser() as chooser:
            button(page, "Camera").click()
        assert chooser.value.element.get_attribute("capture") == "environment"
        chooser.value.set_files(turned)
    else:
        button(page, "Camera").click()
        page.wait_for_function("() => document.querySelector('video').videoWidth")
        check_access(page)
        button(page, "Take the photo").click()
        page.wait_for_function("() => !document.querySelector('video').srcObject.active")
    expect_thread(page, *[OPENER] * 4)
    assert companion.photos[-1].size != (600, 400)


def test_styles_are_searched_described_and_compared(visit, check_access):
    page = begin(visit())
    button(page, "Style: Witty").click()
    expect(page.locator("#style-count")).to_have_text("215 styles.")
    page.get_by_label("Search styles").fill("gratef")
    button(page, "Appreciative").click()
    say(page, "Hello")
    said = [OPENER, "Hello", reply(2, "Hello", "Appreciative")]
    expect_thread(page, *said)

    button(page, "Compare styles").click()
    styles = ["Appreciative", "Witty", "Sweet"]
    expect(page.locator("#cards .text")).to_have_text([reply(2, "Hello", s) for s in styles])
    button(page, "Remove Witty").click()
    page.get_by_label("Search styles").fill("like a pirate")
    page.keyboard.press("Enter")
    styles = ["Appreciative", "Sweet", "like a pirate"]
    expect(page.locator("#cards .text")).to_have_text([reply(2, "Hello", s) for s in styles])
    page.get_by_label("Search styles").fill("ful")
    check_access(page)
    button(page, "Use this: like a pirate").click()
    expect_thread(page, OPENER, "Hello", reply(2, "Hello", "like a pirate"))
    expect(button(page, "Style: like a pirate")).to_be_visible()


def test_a_story_lights_its_regions_and_follows_an_answer(visit, companion, check_access):
    page = begin(visit())
    companion.may_finish.clear()
    button(page, "Tell the story").click()
    expect(page.locator("#working")).to_contain_text("writing the story")
    companion.may_finish.set()
    expect_thread(page, OPENER, STORY)
    expect(page.locator("#focus")).to_be_hidden()
    for name, box in companion.things.items():
        button(page, f"There is a {name}.").click()
        expect(page.locator("#caption")).to_contain_text(f"What is it? {name}")
        expect_frame(page, "#spotlight", box)

    button(page, "Ask me").click()
    button(page, "spoon").click()
    said = [OPENER, STORY, "What catches your eye?", "spoon", STORY]
    expect_thread(page, *said)
    page.mouse.move(0, 0)
    expect_frame(page, "#focus", companion.things["spoon"])
    page.get_by_label("Your own answer").fill("cup")
    button(page, "Answer").click()
    expect_thread(page, *said, "cup", STORY)
    page.mouse.move(0, 0)
    expect_frame(page, "#focus", companion.things["cup"])
    check_access(page)
    button(page, "Interests 1").click()  # The second answer replaced the first.
    expect(page.locator("#topics input")).to_have_value("cup")


def test_an_answer_in_the_message_box_leads_the_next_story(visit, companion):
    page = begin(visit())
    button(page, "Ask me").click()
    expect_thread(page, OPENER, "What catches your eye?")
    say(page, "spoon")
    expect_thread(page, OPENER, "What catches your eye?", "spoon", re.compile("ends with spoon"))
    expect(button(page, "spoon")).to_have_attribute("aria-pressed", "true")
    button(page, "Tell the story").click()
    expect_frame(page, "#focus", companion.things["spoon"])


def test_a_click_or_a_drag_asks_about_that_part(visit, companion, screen):
    page, asked = begin(visit()), ["Tell me about this: spoon.", STORY]
    photo = page.locator("#photo").bounding_box()
    scale = photo["width"] / 600

    def at(x, y):
        return photo["x"] + scale * x, photo["y"] + scale * y

    (page.touchscreen.tap if "has_touch" in screen else page.mouse.click)(*at(360, 280))
    expect_thread(page, OPENER, *asked)
    expect_frame(page, "#focus", companion.things["spoon"])
    page.mouse.move(*at(430, 330))
    page.mouse.down()
    page.mouse.move(*at(320, -9))
    page.mouse.up()
    expect_thread(page, OPENER, *asked * 2)
    assert np.allclose(companion.boxes, [(360, 280, 360, 280), (320, 0, 430, 330)], atol=2)
    page.mouse.click(*at(20, 20))
    expect(page.get_by_role("alert")).to_contain_text("too little there")


def test_interests_are_learned_edited_downloaded_loaded_and_cleared(
    visit, companion, check_access, tmp_path
):
    page = begin(visit())
    say(page, "I love old cars")
    expect(page.locator(".learned")).to_have_text("Noted: old cars")
    expect_thread(page, OPENER, "I love old cars", reply(2, "I love old cars"))
    button(page, "Interests 1").click()
    for words in ("birds", "tea"):
        page.get_by_label("New interest").fill(words)
        button(page, "Add").click()
        expect(page.get_by_label("New interest")).to_have_value("")
    page.get_by_label("Interest: birds").fill("spoon")
    button(page, "Forget tea").click()
    expect(page.locator("#interests-status")).to_have_text("Forgot tea.")
    check_access(page)
    with page.expect_download() as download:
        button(page, "Download").click()
    assert Profile.load(download.value.path()).topics == ("spoon", "old cars")

    for name, count in (("Clear", 0), ("Undo", 2), ("Clear", 0)):
        button(page, name).click()
        expect(page.locator("#topics li")).to_have_count(count)
    (tmp_path / "diary.json").write_text("Dear diary")
    page.locator("#profile-file").set_input_files(tmp_path / "diary.json")
    expect(page.locator("#interests-status")).to_contain_text("not valid JSON")
    page.locator("#profile-file").set_input_files(download.value.path())
    expect(page.locator("#topics li")).to_have_count(2)
    button(page, "Close").click()
    button(page, "Tell the story").click()
    expect(page.locator(".story")).to_be_visible()
    page.mouse.move(0, 0)
    expect_frame(page, "#focus", companion.things["spoon"])


def test_a_reload_loses_nothing(visit, companion):
    page = begin(visit())
    button(page, "Tell the story").click()
    button(page, "Ask me").click()
    page.get_by_label("Your own answer").fill("the sau")
    companion.may_finish.clear()
    say(page, "I love old cars")
    expect(page.locator(".streaming")).to_be_visible()
    page.get_by_label("Message", exact=True).fill("Half a thou")
    page.reload()
    expect(page.locator(".streaming")).to_be_visible()
    companion.may_finish.set()
    said = [OPENER, STORY, "What catches your eye?", "I love old cars", reply(6, "I love old cars")]
    expect_thread(page, *said)
    page.reload()
    expect_thread(page, *said)
    expect(page.get_by_label("Message", exact=True)).to_have_value("Half a thou")
    expect(page.get_by_label("Your own answer")).to_have_value("the sau")
    expect(page.locator("#interest-count")).to_have_text("1")
    expect(page.get_by_alt_text("Your photo")).to_have_js_property("naturalWidth", 600)
    button(page, "There is a cup.").click()
    expect_frame(page, "#spotlight", companion.things["cup"])

    for name in ("Start over", "Undo"):
        button(page, name).click()
    expect_thread(page, *said)
    button(page, "Start over").click()
    page.reload()
    begin(page)


def test_the_page_goes_on_after_a_lost_connection(visit, serving, as_served, companion):
    with serving(as_served(companion)) as url:
        page = begin(visit(url=url))
    say(page, "Still there?")
    expect(page.locator("#connection")).to_contain_text("connection is lost")
    with serving(as_served(companion), port=urlsplit(url).port):  # It knows nothing of the first.
        said = [OPENER, "Still there?", reply(2, "Still there")]
        expect_thread(page, *said)
        expect(page.locator("#connection")).to_be_empty()

        cut = '{"keep": 3, "turns": [{"kind": "reply", "text": "Cut"}]}\n{"ke'
        page.route("**/step", lambda route: route.fulfill(body=cut), times=1)
        page.route("**/step", lambda route: route.fulfill(status=429), times=1)
        say(page, "And now?")
        expect_thread(page, *(said := [*said, "And now?", reply(4, "And now")]))

        page.context.set_offline(True)
        button(page, "Tell the story").click()
        expect(page.locator("#connection")).to_contain_text("connection is lost")
        page.context.set_offline(False)
        expect_thread(page, *said, STORY)


def test_visitors_stay_apart_and_one_visitors_tabs_agree(visit):
    anna, ben = begin(visit()), begin(visit())
    (again := anna.context.new_page()).goto(anna.url)
    expect_thread(again, OPENER)
    say(again, "I love old cars")
    say(ben, "Hello")
    expect_thread(anna, OPENER, "I love old cars", reply(2, "I love old cars"))
    expect_thread(ben, OPENER, "Hello", reply(2, "Hello"))
    expect(anna.locator("#interest-count")).to_have_text("1")
    expect(ben.locator("#interest-count")).to_be_empty()
    assert not anna.context.cookies()


def test_mistakes_are_explained_and_lose_nothing(visit, check_access):
    page, photo = visit(), SAMPLE_PHOTO.read_bytes()
    expect(button(page, "Try the sample")).to_be_visible()
    check_access(page)
    begin(page)
    for content, message in (
        (b"Dear diary", "not an image"),
        (photo[: len(photo) // 2], "damaged or cut short"),
    ):
        file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": content}
        page.locator("#photo-file").set_input_files(file)
        expect(page.get_by_role("alert")).to_contain_text(message)
    page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new ArrayBuffer(25000001)], "a.jpg"));
      document.dispatchEvent(new DragEvent("drop", {dataTransfer}));
    }""")
    expect(page.get_by_role("alert")).to_contain_text("over 25 MB")
    for text, message in (("w" * 10_001, "over 10,000 characters"), ("Break.", "model failed")):
        say(page, text)
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.get_by_label("Message", exact=True)).to_have_value(text)
    say(page, "w" * 300)
    expect_thread(page, OPENER, "w" * 300, reply(2, "w" * 300))
    expect(page.get_by_role("alert")).to_have_count(0)
    assert page.locator("#thread").evaluate("e => e.scrollWidth === e.clientWidth")


def test_the_keyboard_alone_will_do(visit, companion):
    page = visit()
    expect(button(page, "Try the sample")).to_be_visible()

    def tab_to(target, *keys):
        expect(target).to_be_visible()
        for _ in range(30):
            if target.evaluate("e => e === document.activeElement"):
                break
            page.keyboard.press("Tab")
        expect(target).to_be_focused()
        for key in keys:
            page.keyboard.press(key)

    tab_to(button(page, "Try the sample"), "Enter")
    expect_thread(page, OPENER)
    expect(page.locator("#thread")).to_be_focused()
    tab_to(button(page, "Style: Witty"), "Enter", *"sw", "Tab", "ArrowRight", "ArrowLeft", "Enter")
    expect(button(page, "Style: Sweet")).to_be_focused()
    companion.may_finish.clear()
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("Hi\n")
    expect(page.locator(".streaming .text")).to_contain_text("Sweet reply 2")
    page.keyboard.press("Escape")
    expect(button(page, "Send")).to_be_visible()
    companion.may_finish.set()
    tab_to(page.get_by_role("application"), "ArrowRight", "ArrowRight", "ArrowUp", "Enter")
    tab_to(button(page, "There is a spoon."))
    assert companion.boxes == [(360, 180, 360, 180)]
    expect_frame(page, "#spotlight", companion.things["spoon"])


@pytest.mark.parametrize(
    ("abilities", "controls"),
    [
        (["replies", "stream"], "Try again|Compare styles|Say more|Style: none|Send"),
        (["narrate"], "Tell the story"),
        (["narrate", "question", "answers"], "Tell the story|Ask me|Send"),
    ],
)
def test_only_a_models_abilities_have_controls(visit, as_served, companion, abilities, controls):
    page = visit(as_served(types.SimpleNamespace(**{x: getattr(companion, x) for x in abilities})))
    button(page, "Try the sample").click()
    expect_thread(page, re.compile("Plain reply|There is a cup"))
    for shown, name in zip(
        page.locator("#talk button:visible").all(), controls.split("|"), strict=True
    ):
        expect(shown).to_have_accessible_name(name)
    for absent in ("#pointer", "#model", "#open-interests"):
        expect(page.locator(absent)).to_be_hidden()


def test_a_model_that_only_chats_leaves_questions_to_one_that_answers(visit, as_served, companion):
    chats = types.SimpleNamespace(replies=companion.replies, styles=companion.styles)
    page = begin(visit(*map(as_served, (chats, types.SimpleNamespace(answers=companion.answers)))))
    expect(button(page, "Answer from the photo")).to_be_hidden()
    say(page, "What is in the cup?")
    expect_thread(page, OPENER, "What is in the cup?", reply(2, "What is in the cup"))
    button(page, "Answer from the photo").click()
    expect_thread(page, OPENER, "What is in the cup?", "coffee")
    page.get_by_label("Model").select_option("brief answers")
    say(page, "What is it?")
    expect_thread(page, OPENER, "What is in the cup?", "coffee", "What is it?", "coffee")
    page.get_by_label("Model").select_option("fake")
    expect(button(page, "Style: Witty")).to_be_visible()


def test_a_users_own_chat_models(visit, loaded, retriever, generator, photo):
    retriever, generator = loaded(retriever), loaded(generator)
    page = show(visit(retriever, generator), photo)
    said = [Chatbot(retriever).reply(photo, "Witty").text]
    expect_thread(page, *said)
    button(page, "Style: Witty").click()
    page.get_by_label("Search styles").fill("like a pirate")
    expect(page.locator("#style-list button")).to_have_count(0)
    button(page, "Close").click()
    page.get_by_label("Model").select_option("generative")
    say(page, "Nice?")
    written = Chatbot(generator).reply(photo, "Witty", [*said, "Nice?"]).text
    expect_thread(page, *said, "Nice?", written)


def test_a_users_own_narrative_model(visit, loaded, narrative_model, photo):
    page, narrator = show(visit(loaded(narrative_model)), photo), Narrator(loaded(narrative_model))
    asked, said = narrator.question(photo), [narrator.narrate(photo).text]
    expect_thread(page, *said)
    say(page, asked.text)
    expect_thread(page, *(said := [*said, asked.text, narrator.ask(photo, asked.text).answer]))
    button(page, "Ask me").click()
    expect(button(page, asked.choices[0])).to_be_visible()
    say(page, asked.choices[0])
    led = narrator.narrate(photo, asked.text, asked.choices[0])
    expect_thread(page, *said, asked.text, asked.choices[0], led.text)
    expect_frame(page, "#focus", led.focus, open_photo(photo).width)


def test_a_plain_vlm_chats_and_describes_and_nothing_is_stored(
    visit, loaded, photo, tmp_path, monkeypatch
):
    vlm = loaded(smolvlm_tiny.folder())
    page = visit(vlm)
    list(Chatbot(vlm).stream(SAMPLE_PHOTO, "Witty"))  # First use caches the 8-bit weights.
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    talk = Conversation(photo, "Witty", model=vlm)
    said = ["".join(talk.stream()), "What is it?", "".join(talk.stream("What is it?"))]
    story = talk.narrate().text
    expect_thread(show(page, photo), said[0])
    say(page, "What is it?")
    expect_thread(page, *said)
    expect(button(page, "Answer from the photo")).to_be_hidden()  # It has done so.
    button(page, "Tell the story").click()
    expect_thread(page, *said, story)
    expect(page.locator("#caption")).to_be_empty()
    for absent in (".sentence", "#pointer", "#question", "#model"):
        expect(page.locator(absent)).to_be_hidden()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_beside_a_plain_vlm_a_narrative_model_tells_the_story(
    visit, loaded, narrative_model, photo
):
    vlm, narrative = loaded(smolvlm_tiny.folder()), loaded(narrative_model)
    opener = "".join(Chatbot(vlm).stream(photo, "Witty"))
    story = Narrator(narrative).narrate(photo)
    page = show(visit(vlm, narrative), photo)
    expect_thread(page, opener)
    button(page, "Tell the story").click()
    expect_thread(page, opener, story.text)
    page.locator(".sentence").last.focus()
    expect_frame(page, "#spotlight", story.sentences[-1].box, open_photo(photo).width)
    expect(button(page, "Ask me")).to_be_visible()
