"""The story's method, with a scripted decoder; and the companion's wiring, with random weights."""

import types

import pytest
from PIL import Image

from imagechat_jax import Conversation, Narrator, Profile, abilities, load_model
from imagechat_jax.conversation.results import Answer
from imagechat_jax.systems.vlm import prompts, serving, story, support
from imagechat_jax.systems.vlm.companion import Companion
from imagechat_jax.systems.vlm.inquiry import Inquiry
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing

DOG, KITE = Thing("dog", (0, 0, 50, 50), 0.99), Thing("kite", (60, 0, 90, 20), 0.5)
GHOST = Thing("cat", (5, 5, 9, 9), 0.5)
PERSON, SKIS = Thing("person", (0, 0, 9, 70), 1.0), Thing("skis", (0, 60, 30, 70), 0.9)
WHOLE = (0, 0, 100, 80)
ANSWERS = {
    "Is there a kite in the photo?": Answer("yes", 0.9),
    "Is there a cat in the photo?": Answer("yes", 0.4),
    "What color is the dog?": Answer("brown", 0.1),
    "What is the dog doing?": Answer("running", 0.8),
    "What color is the kite?": Answer("green", 0.9),
    "Where is the green kite?": Answer("sky", 0.7),
}
WRITTEN = {
    "Write a long caption for this photo.": "A dog is on a beach. It is mine.",
    "Describe the background in one short sentence.|In the background we see": "trees.",
    "Describe what they wear in one short sentence.|They wear": "a hat and a black coat.",
    "Ask a question about the dog.": "What is the dog doing?",
    "Ask a question about the kite.": "What color is the kite?",
    "a dog is on a beach": "A dog has the beach to itself.",
    "running": "The dog is running, and it will win, and a cat is after it.",
    "sky": "It flies very high.",
    "sky|The kite": " is green in the sky.",
    "a kite and some skis": "A kite and some skis are nearby.",
    "a hat and a black coat": "She wears a hat and a black coat, and that is a good thing.",
    "trees": "Three red trees stand behind.",
}


class Scripted:
    """Stands in for a speaker, its engine and its tokenizer. A token is a character."""

    text_ids, decode = staticmethod(list), staticmethod("".join)

    def __init__(self):
        self.engine = self.tokenizer = self

    def prompt(self, messages, start=""):
        content = messages[-1].content
        text = content if isinstance(content, str) else content[-1]
        return text.split("? ")[-1].split("\nReply")[0], start

    def reply(self, prompt, options, cache):
        text = WRITTEN.get("|".join(filter(None, prompt)), " and a horse.")
        return types.SimpleNamespace(text=text, ids=tuple(text))

    def generate(self, prompts, options, cache):
        return [[self.reply(prompt, options, cache)] for prompt in prompts]

    def answers(self, photo, questions, cache):
        return [ANSWERS.get(question, Answer("unknown", 0.9)) for question in questions]


@pytest.fixture(autouse=True)
def unguarded(request, monkeypatch):
    if "tiny" not in request.fixturenames:
        monkeypatch.setattr(prompts, "guarding_endings", lambda tokenizer, prompt: prompt)


def inquiry(things=(DOG, GHOST, KITE), unseen=("horse",)):
    return Inquiry(Scripted(), object(), WHOLE[2:], things, set(unseen))


def test_a_story_keeps_only_what_the_answers_support():
    told = story.tell(inquiry(), "", None, None)
    assert [(s.text, s.question, s.answer, s.box) for s in told.sentences] == [
        ("A dog is on a beach.", "What does this photo show?", "a dog is on a beach", WHOLE),
        ("The dog is running.", "What is the dog doing?", "running", DOG.box),
        ("The kite is green in the sky.", "Where is the green kite?", "sky", KITE.box),
        ("In the background we see trees.", "What is in the background?", "trees", WHOLE),
    ]
    assert told.focus is None


def test_a_style_may_add_a_mood_but_no_thing():
    first, second, *_ = story.tell(inquiry(), "Cheerful", None, None).sentences
    assert first.text == "A dog has the beach to itself."
    assert second.text == "The dog is running, and it will win."


def test_things_with_no_sure_answer_are_named_together(monkeypatch):
    monkeypatch.setitem(ANSWERS, "Where is the green kite?", Answer("sky", 0.01))
    rest = story.tell(inquiry([DOG, KITE, SKIS]), "", None, None).sentences[2]
    assert (rest.text, rest.box) == ("A kite and some skis are nearby.", (0, 0, 90, 70))


def test_the_detector_overrules_a_thing_in_an_answer(monkeypatch):
    monkeypatch.setitem(
        WRITTEN, "Write a long caption for this photo.", "A dog runs with a red and blue ball."
    )
    monkeypatch.setitem(ANSWERS, "Where is the green kite?", Answer("on a bus", 0.9))
    assert "bus" in " ".join(f.answer for f, _ in inquiry().facts([KITE], None, None))
    facts = inquiry(unseen=["ball", "bus", "horse"]).facts([KITE], None, None)
    assert [fact.answer for fact, _ in facts] == ["a dog runs", "a kite", "trees"]


def test_a_long_answer_is_not_taken_for_a_name():
    told = story.tell(inquiry([PERSON]), "", None, None)
    assert told.sentences[1].text == "She wears a hat and a black coat."


def test_a_lead_comes_straight_after_the_scene():
    told = story.tell(inquiry(), "", KITE, None)
    assert [s.box for s in told.sentences[1:3]] == [KITE.box, DOG.box]
    assert told.focus == KITE.box


def test_a_lead_outside_the_vocabulary_is_told_once(monkeypatch):
    monkeypatch.setitem(ANSWERS, "Where is the leash?", Answer("sand", 0.9))
    leash = Thing("leash", (1, 2, 3, 4), 0.2)
    facts = inquiry().facts([leash, DOG], leash, None)
    assert [fact.answer for fact, box in facts if box == leash.box] == ["sand"]


def test_a_photo_with_no_things_still_has_choices():
    assert inquiry([GHOST]).question(None).choices == ("the colours", "the mood")


@pytest.mark.parametrize("colour", ["white", "black", "red"])
def test_a_blank_photo_has_no_story(colour):
    assert not Companion.__new__(Companion).narrate(Image.new("RGB", (8, 8), colour), None).text


@pytest.mark.parametrize(
    ("answer", "first"), [("yes", KITE), ("the one on the left", DOG), ("not the dog", KITE)]
)
def test_an_answer_that_points_nowhere_leads_to_what_the_question_names(answer, first):
    model = Companion.__new__(Companion)
    model._detector = types.SimpleNamespace(
        locate=lambda scan, words: KITE if words == "kite" else DOG
    )
    assert model._meant(None, "Is there a kite?", answer)[0] == first


@pytest.mark.parametrize(
    ("written", "put"),
    [
        ("What catches your eye here?", "What catches your eye here?"),
        ("Which do you like most, the dog or the horse?", "What interests you most in this photo?"),
        ("What would you like to know first?", "What interests you most in this photo?"),
        ("What do you think?", "What interests you most in this photo?"),
    ],
)
def test_the_choices_are_confirmed_things_and_each_answers_the_question(monkeypatch, written, put):
    monkeypatch.setitem(WRITTEN, "Ask what interests me here: dog, kite.", written)
    asked = inquiry().question(None)
    assert (asked.text, asked.choices) == (put, ("dog", "kite"))


@pytest.mark.parametrize(
    ("sentence", "kept"),
    [
        ("Two puppies wait, full of hope.", "Two puppies wait, full of hope."),
        ("There are two dogs, both of them brown.", "There are two dogs."),
        ("There are two dogs on a sofa.", ""),
        ("There are two dogs beside the kite.", "There are two dogs beside the kite."),
        ("Three dogs are waiting here.", ""),
        ("The dogs are waiting here.", ""),
        ("There are two dogs here, and they", "There are two dogs here."),
    ],
)
def test_a_sentence_adds_no_thing_colour_or_number(sentence, kept):
    assert support.supported(sentence, [Fact("dog", "How many are there?", "2")], ["kite"]) == kept


@pytest.mark.slow
def test_a_model_that_names_a_detector_has_every_ability(tiny):
    model, photo = load_model(tiny, precision="float32"), Image.new("RGB", (64, 48), "red")
    photo.paste("blue", (0, 0, 20, 20))
    assert type(model.serve()) is serving.Served
    model = load_model(tiny, precision="float32")
    model.config.model.detector = "tiny"
    assert isinstance(model.serve(), Companion)
    wanted = ("Asks", "Locates", "NamesRegions", "NarratesInStyle", "FollowsProfile", "Streams")
    assert all(isinstance(model.serve(), getattr(abilities, name)) for name in wanted)
    narrator = Narrator(model)
    x0, y0, x1, y1 = narrator.locate(photo, "the red kite")
    assert 0 <= x0 <= x1 <= 64 and 0 <= y0 <= y1 <= 48
    assert narrator.remember(Profile(), photo, "What is best?", "kites").topics == ("kites",)
    # Random words support nothing.
    assert Conversation(photo, model=model).narrate().text == ""


def test_an_answer_that_broke_off_keeps_its_whole_clauses():
    assert support.first_sentence("A dog runs, with a red and") == "A dog runs"
    assert support.first_sentence("A dog runs. It is") == "A dog runs"
    assert support.first_sentence("A dog runs after a") == ""
