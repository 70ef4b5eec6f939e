import json

import numpy as np
import pytest
from PIL import Image

from imagechat_jax import Chatbot, Conversation, Narrator, Profile, UserError, abilities
from imagechat_jax.conversation.answering import answer_in
from tests.conversation.fakes import ASKED, Companion, Loaded, Talker, Teller

PHOTO = np.random.RandomState(0).randint(256, size=(6, 8, 3), dtype=np.uint8)


@pytest.fixture
def model():
    return Companion()


@pytest.fixture
def talk(model):
    return Conversation(PHOTO, "Witty", model=Loaded(model))


def texts(talk):
    return [turn.text for turn in talk.history]


def test_the_model_gets_alternating_turns_that_end_with_the_persons(talk, model):
    opener = talk.say().text
    more = talk.say().text
    talk.narrate(), talk.question(), talk.answer("3")
    talk.style = "a tired  pirate"
    talk.say("Is it cold?")
    assert model.heard[0] == ((8, 6), "Witty", [])
    assert model.heard[-1][1:] == (
        "a tired pirate",
        [
            *(opener, "Go on.", more, "Tell me the story of this photo.", "A dog runs."),
            *("Ask me something about this photo.", ASKED.text, "the sea\nIs it cold?"),
        ],
    )
    kinds = ["reply", "reply", "story", "question", "message", "message", "reply"]
    assert [turn.kind for turn in talk.history] == kinds


def test_an_answer_joins_the_profile_and_leads_one_story(talk, model):
    talk.question(), talk.say("2"), talk.say("Is it high?"), talk.narrate(), talk.narrate()
    assert model.heard[0][2][-1] == "a red kite"
    topics = ("a red kite",)
    assert model.told == [("Witty", (ASKED.text, "a red kite"), topics), ("Witty", None, topics)]


def test_a_liking_said_in_talk_leads_the_story(talk, model):
    list(talk.stream("I love old cars")), talk.narrate()
    assert model.told == [("Witty", None, ("old cars",))]


def test_sad_news_is_no_answer_even_if_it_names_a_choice(talk):
    talk.question(), talk.say("The dog. Mine died last week.")
    assert not talk.profile


def test_going_on_does_not_repeat_the_opener(talk, model):
    model.replies = lambda *turn: ["What a dog."]
    assert [talk.say().text, talk.say().text] == ["What a dog.", "Sample 1."]


def test_only_the_next_message_answers_and_a_second_answer_replaces_the_first(talk):
    talk.question(), talk.say("Is that a dog?"), talk.say("the dog")
    assert not talk.profile
    talk.answer("1"), talk.answer("waves")
    assert talk.profile.topics == ("waves",)


@pytest.mark.parametrize(
    ("message", "answer"),
    [
        ("1", "the dog"),
        ("the second one", "a red kite"),
        ("Dogs!", "the dog"),
        ("Hmm, I think the sea, because it's calm. You?", "the sea"),
        ("I love that red kite", "a red kite"),
        ("probably the little boat on the left", "the little boat on the left"),
        ("7", ""),
        ("the dog?", "the dog"),
        ("any boats?", ""),
        ("what breed is the dog", ""),
        ("my dog died last week", ""),
        ("Grandma passed away", ""),
        ("I love old cars", ""),
        ("I don't know", ""),
        ("not the dog", ""),
        ("ok", ""),
        ("Good question", ""),
    ],
)
def test_what_counts_as_an_answer(message, answer):
    assert answer_in(message, ASKED.choices) == answer


def test_a_number_that_is_a_choice_is_no_place():
    assert answer_in("2", ("3", "1", "2")) == "2"


def test_another_photo_starts_the_models_history_afresh(talk, model):
    talk.question(), talk.say("the dog"), talk.question()
    talk.show(PHOTO[:3])
    talk.say("the sea"), talk.narrate()
    assert model.heard[-1] == ((8, 3), "Witty", ["the sea"])
    assert model.told == [("Witty", None, ("the dog",))]
    assert texts(talk)[:2] == [ASKED.text, "the dog"]


def test_a_stream_says_the_same_and_a_dropped_one_keeps_what_was_shown(talk, model):
    assert "".join(talk.stream("Hi")) == Conversation(PHOTO, model=Loaded(model)).say("Hi").text
    dropped = talk.stream("Go on")
    shown = next(dropped) + next(dropped)
    talk.say("Stop")
    assert list(dropped) == []
    assert texts(talk)[2:] == ["Go on", shown, "Stop", "Reply number 5 is here."]


def test_a_failed_stream_changes_nothing(talk, model):
    talk.question()
    before, model.failure = talk.state(), RuntimeError()
    with pytest.raises(RuntimeError):
        list(talk.stream("the dog"))
    assert talk.state() == before


def test_each_retry_differs_even_across_states(talk, model):
    with pytest.raises(UserError, match="none to try again"):
        talk.retry()
    talk.say("Hi"), talk.retry()
    talk = Conversation.from_state(json.loads(json.dumps(talk.state())), PHOTO, Loaded(model))
    assert talk.retry().text == "Sample 2."
    assert texts(talk) == ["Hi", "Sample 2."]


def test_a_region_is_named_and_told_of(talk, model):
    assert talk.tell_about((0, 0, 1, 1)).text == "" and not talk.history
    assert talk.tell_about((2, 2, 2, 2)).text == "A dog runs."
    assert model.told[0][1][1] == "a gull"
    assert texts(talk) == ["Tell me about this: a gull.", "A dog runs."]


@pytest.mark.parametrize(
    ("box", "meant"), [((1, 1, 1, 1), "a gull"), ((3, 1, 4, 2), "a gull on the right")]
)
def test_of_two_like_things_the_one_in_the_box_is_told_of(talk, model, box, meant):
    model.locate = lambda photo, words: (3, 0, 4, 2) if "right" in words else (0, 0, 2, 2)
    talk.tell_about(box)
    assert model.told[0][1][1] == meant


def test_a_model_does_what_it_can_and_says_what_it_cannot():
    with pytest.raises(UserError, match=r"fake cannot narrate\. It can chat\."):
        Conversation(PHOTO, model=Loaded(Talker())).narrate()
    talk = Conversation(PHOTO, "Witty", Profile().add("gulls"), Loaded(teller := Teller()))
    with pytest.raises(UserError, match=r"cannot chat\. It can answer questions, ask"):
        talk.say("Nice dog.")
    assert "".join(talk.stream("what colour is it")) == "brown"
    assert talk.question() and talk.say("1").text == "A dog runs."
    assert teller.told == [("", (ASKED.text, "the dog"), ())]
    assert talk.profile.topics == ("gulls", "the dog")


def test_one_model_may_chat_while_another_narrates():
    both = {"chatbot": Chatbot(Loaded(Talker())), "narrator": Narrator(Loaded(Teller()))}
    talk = Conversation(PHOTO, **both)
    assert talk.narrate().text == "A dog runs." and talk.say("Oh").text == "Reply number 3 is here."
    assert not talk.can(abilities.NamesRegions)


def test_a_saved_talk_reopens_without_its_photos_file(model, tmp_path):
    Image.fromarray(PHOTO).save(photo := tmp_path / "a.png")
    talk = Conversation(photo, "Sweet", Profile().add("gulls"), Loaded(model))
    talk.say("Héllo\nthere"), talk.save(path := tmp_path / "talk.json")
    talk.question(), talk.save(path)
    with pytest.raises(UserError, match="--overwrite"):
        talk.save(photo)
    photo.unlink()
    again = Conversation.load(path, Loaded(model))
    assert again.history == talk.history and again.style == "Sweet"
    np.testing.assert_array_equal(again.photo, PHOTO)
    again.say("1")
    assert again.profile.topics == ("gulls", "the dog")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"style": 3}, "style"),
        ({"turns": ["Hi"]}, "turn 1"),
        ({"turns": [{"kind": "system", "text": "Hi"}]}, "turn 1"),
        ({"turns": [{"kind": "reply", "text": " "}]}, "turn 1"),
        ({"turns": [{"kind": "reply", "text": "a" * 10_001}]}, "turn 1"),
        ({"turns": [{"kind": "question", "text": "Eh?", "choices": "ab"}]}, "turn 1"),
        ({"profile": None}, "profile"),
        ({"photo": "AAAA"}, "photo"),
    ],
)
def test_a_damaged_talk_is_named(talk, model, tmp_path, change, named):
    (path := tmp_path / "talk.json").write_text(json.dumps(talk.state() | {"photo": ""} | change))
    with pytest.raises(UserError, match=f"talk.json.*{named}"):
        Conversation.load(path, Loaded(model))


def test_an_endless_talk_gives_the_model_its_latest_turns(talk, model):
    pair = [{"kind": "message", "text": "Hi"}, {"kind": "reply", "text": "Hello"}]
    talk = Conversation.from_state(talk.state() | {"turns": pair * 900}, PHOTO, Loaded(model))
    talk.say("Bye")
    assert model.heard[0][2] == ["Hi", "Hello"] * 400 + ["Bye"]
