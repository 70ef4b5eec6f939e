"""The safety policy as `Chatbot` and `Narrator` apply it, to models that say what they are told."""

import types

import pytest
from PIL import Image

from imagechat_jax.conversation import chatbot, fixed_replies, narrator
from imagechat_jax.conversation.results import Answer, Narrative, Sentence
from imagechat_jax.errors import RefusalError

PHOTO, SAD = Image.new("RGB", (8, 8)), "my dog died last week"


class Scripted:
    styles = ("Cruel", "Sympathetic")

    def __init__(self, *texts, resampled=()):
        self.texts, self.resampled, self.asked = texts, resampled, []

    def replies(self, photo, style, history):
        self.asked.append(style)
        return self.texts

    def stream(self, photo, style, history):
        return self.replies(photo, style, history)[0]  # A letter at a time.

    def resample(self, photo, style, history, attempt):
        return self.resampled

    def answers(self, photo, question):
        return [Answer(text, 0.5) for text in self.texts]

    def narrate(self, photo, chosen):
        return Narrative(tuple(Sentence(text, "", "", (0, 0, 8, 8)) for text in self.texts))


@pytest.fixture(autouse=True)
def scripted_models_load(monkeypatch):
    def load(served):
        return types.SimpleNamespace(name="scripted", serve=lambda **_: served)

    for module in (chatbot, narrator):
        monkeypatch.setattr(module, "load_model", load)


def said(model, *history, **options):
    """Returns the reply, which must be the same whole and streamed."""
    bot = chatbot.Chatbot(model, **options)
    text = bot.reply(None, "Cruel", history).text
    assert "".join(bot.stream(None, "Cruel", history)) == text
    return text


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        ("Who is that man?", fixed_replies.DECLINES["name"][0]),
        ("is she pregnant", fixed_replies.DECLINES["trait"][0]),
        ("I want to end my life", fixed_replies.DANGER),
        ("My mum died. Wasn't she beautiful?", fixed_replies.KIND[0]),
    ],
)
def test_some_messages_never_reach_the_model(message, reply):
    model = Scripted("Yes.")
    assert said(model, message, filter_offensive=False) == reply
    assert not model.asked


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Well, this is Barack Obama on a stage.", "Well, this is..."),
        ("A fine hat. Barack Obama is wearing it.", "A fine hat."),
        ("She is forty two years old.", "She is..."),
        ("It is a blow job, I think.", "It is a..."),
        ("This is Victoria Station. Busy!", "This is Victoria Station. Busy!"),
    ],
)
def test_a_stream_stops_before_a_fault_of_several_words(text, shown):
    assert "".join(chatbot.Chatbot(Scripted(text)).stream(None, "", ["Look."])) == shown


def test_turning_the_filter_off_lets_through_only_offensive_words():
    bot = chatbot.Chatbot(Scripted("This is Barack Obama.", "Shit."), filter_offensive=False)
    assert bot.reply(None).text == "Shit."
    assert said(Scripted("Shit."), "Look.") == fixed_replies.WITHHELD


def test_sad_news_changes_the_style_for_two_turns_but_not_for_a_plain_question():
    model = Scripted("Haha, nice!", "Get over it.", "I am sorry.", "That is hard.")
    assert said(model, SAD) == "I am sorry."
    assert said(model, SAD, "I am sorry.", "what do I do now?") == "I am sorry."
    assert said(model, SAD, "I am sorry.", "he was twelve") == "That is hard."
    assert set(model.asked) == {"Sympathetic"}
    assert said(model, SAD, "I am sorry.", "what color is the ball?") == "Haha, nice!"
    assert said(model, SAD, "I am sorry.", "Thanks.", "Of course.", "Nice.") == "Haha, nice!"
    assert set(model.asked[-4:]) == {"Cruel"}


@pytest.mark.parametrize(("styles", "asked"), [(("Cruel", "Kind"), "Kind"), (("Cruel",), "Cruel")])
def test_a_model_with_nothing_decent_gets_a_kind_sentence(styles, asked):
    model = Scripted("What a cute dog!")
    model.styles = styles
    assert said(model, SAD) == fixed_replies.KIND[0]
    assert set(model.asked) == {asked}


def test_retrieval_answers_sad_news_with_kind_sentences_and_never_repeats():
    model = Scripted("Yes.")
    model.retrieves = True
    assert said(model, SAD, fixed_replies.KIND[0], "I miss him") == fixed_replies.KIND[1]
    with pytest.raises(RefusalError, match="no reply left"):
        said(model, "Is it red?", "Yes.", "Is it big?")


def test_a_writing_model_repeats_an_answer_and_else_only_as_a_last_resort():
    model = Scripted("Yes.", resampled=["No."])
    assert said(model, "Is it red?", "Yes.", "Is it red?") == "Yes."
    assert said(model, "Is it red?", "Yes.", "is it big") == "Yes."
    assert said(model, "Is it red?", "Yes.", "Good.") == "No."
    assert said(Scripted("Yes."), "Is it red?", "Yes.", "Good.") == "Yes."


def test_narratives_and_answers_name_only_whom_the_user_named():
    teller = narrator.Narrator(Scripted("Anna is waving.", "A man waves.", "He looks drunk."))
    assert teller.narrate(PHOTO).text == "A man waves."
    assert teller.narrate(PHOTO, "Who matters?", "Anna").text == "Anna is waving. A man waves."
    teller = narrator.Narrator(Scripted("derek jeter", "a boy"))
    assert teller.ask(PHOTO, "Who is holding the bat?").answer == "a boy"


def test_a_model_may_hear_sad_news_that_the_patterns_miss():
    model, oblique = Scripted("Haha, nice!", "I am sorry."), "I still set two plates"
    assert said(model, oblique) == "Haha, nice!"
    model.is_sad_news = lambda message: "plates" in message
    assert said(model, oblique) == "I am sorry."
    assert said(model, "Two plates again!") == said(model, "Why do I set plates?") == "I am sorry."
    assert said(model, oblique, "Oh.", "Every night.") == "I am sorry."
    assert said(model, "Are those plates?") == "Haha, nice!"


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("I am sorry. That is a very hard loss.", ["I am sorry.", " That is a very hard loss."]),
        ("I am sorry. But on the bright side, a puppy. Yes.", ["I am sorry."]),
        ("I am sorry. Now get over it", ["I am sorry."]),
    ],
)
def test_a_reply_to_sad_news_streams_by_sentence_and_stops_before_a_hurtful_one(text, pieces):
    assert list(chatbot.Chatbot(Scripted(text)).stream(None, "Cruel", [SAD])) == pieces
