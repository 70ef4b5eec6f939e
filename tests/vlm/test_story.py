"""The story's method, with a scripted decoder; and the companion's wiring, with random weights."""

import re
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
from imagechat_jax.systems.vlm.search import Reply

DOG, KITE = Thing("dog", (0, 0, 50, 50), 0.99), Thing("kite", (60, 0, 90, 20), 0.5)
GHOST = Thing("cat", (5, 5, 9, 9), 0.5)
SKIS = Thing("skis", (0, 60, 30, 70), 0.9)
WHOLE = (0, 0, 100, 80)
ANSWERS = {
    "Is there a kite in the photo?": Answer("yes", 0.9),
    "Is there a cat in the photo?": Answer("no", 0.8),
    "Is it sunny?": Answer("no", 0.6),
}
SCENE, RUNNING = "A dog is on a beach.", "The dog is running across wet sand."
FLYING, TREES = "The kite is green and flies high.", "There are tall trees behind."
WRITTEN = {
    "What does this photo show?": f"{SCENE} It is mine.",
    "Write a caption for this photo.": "A dog stands alone.",
    "What is in the background?": TREES,
    "What is the light like?": "Sunlight pours down.",
    "Ask a question about the dog.": "What is the dog doing?",
    "Ask a question about the kite.": "Is the kite held by a horse?",
    "What is the dog doing?": RUNNING,
    "What is the kite like?": FLYING,
    SCENE: "A dog has the beach to itself.",
    RUNNING: "The dog runs across wet sand, and it will win, and a cat is after it.",
    FLYING: "High above flies a green kite.",
    TREES: "Three red trees stand tall behind.",
}


class Scripted:
    """Stands in for a speaker, its engine and its tokenizer."""

    def __init__(self):
        self.engine = self.tokenizer = self

    def prompt(self, messages):
        content = messages[-1].content
        text = content if isinstance(content, str) else content[-1]
        return re.sub(r"\n(Reply|Answer).*", "", text.split("? ")[-1])

    def generate(self, prompts, options, cache):
        texts = [WRITTEN.get(prompt, "A horse.") for prompt in prompts]
        return [[Reply(text, (), -1 if "alone" in text else -0.5, False)] for text in texts]

    def answers(self, photo, questions, cache):
        return [ANSWERS[question] for question in questions]


@pytest.fixture(autouse=True)
def unguarded(request, monkeypatch):
    if "tiny" not in request.fixturenames:
        monkeypatch.setattr(prompts, "guarding_endings", lambda tokenizer, prompt: prompt)


def inquiry(things=(DOG, GHOST, KITE), unseen=("horse",)):
    return Inquiry(Scripted(), object(), WHOLE[2:], things, set(unseen))


def test_a_story_keeps_only_what_the_answers_support():
    told = story.tell(inquiry(), "", None, None)
    assert [(s.text, s.question, s.answer, s.box) for s in told.sentences] == [
        (SCENE, "What does this photo show?", SCENE, WHOLE),
        ("The dog runs across wet sand.", "What is the dog doing?", RUNNING, DOG.box),
        ("High above flies a green kite.", "What is the kite like?", FLYING, KITE.box),
        (TREES, "What is in the background?", TREES, WHOLE),
    ]
    assert told.focus is None


def test_a_style_may_add_a_mood_but_no_thing():
    first, second, *_ = story.tell(inquiry(), "Cheerful", None, None).sentences
    assert first.text == "A dog has the beach to itself."
    assert second.text == "The dog runs across wet sand, and it will win."


def test_every_second_sentence_works_in_an_aside(monkeypatch):
    for fact, aside in ((SCENE, "Oh."), (RUNNING, "Ah."), (FLYING, "Ah.")):
        monkeypatch.setitem(WRITTEN, f"{fact}\nDraft: {aside}", f"{fact} {aside}")
    told = story.tell(inquiry(), "Cheerful", None, None, ["Oh.", "Ah."]).sentences
    assert [sentence.text[-3:] for sentence in told[:3]] == ["Oh.", "in.", "Ah."]


def test_a_short_story_tells_of_the_sun_only_if_the_model_confirms_it(monkeypatch):
    assert "Sunlight" not in story.tell(inquiry(), "", None, None).text
    monkeypatch.setitem(ANSWERS, "Is it sunny?", Answer("yes", 0.6))
    assert story.tell(inquiry(), "", None, None).text.endswith("Sunlight pours down.")


def test_things_with_no_answer_of_their_own_are_named_together(monkeypatch):
    monkeypatch.setitem(WRITTEN, "What is the kite like?", "It is green and flies high.")
    rest = story.tell(inquiry([DOG, KITE, SKIS]), "", None, None).sentences[2]
    assert (rest.text, rest.box) == ("There is also a kite and some skis.", (0, 0, 90, 70))


@pytest.mark.parametrize(
    ("written", "scene"),
    [("A dog runs with a red and blue ball.", "A dog runs."), ("A ball.", "A dog stands alone.")],
)
def test_the_detector_overrules_a_thing_in_an_answer(monkeypatch, written, scene):
    monkeypatch.setitem(WRITTEN, "What does this photo show?", written)
    assert next(inquiry().facts([], None, None))[0].answer == written
    assert next(inquiry(unseen=["ball", "horse"]).facts([], None, None))[0].answer == scene


def test_a_lead_comes_straight_after_the_scene():
    told = story.tell(inquiry(), "", KITE, None)
    assert [s.box for s in told.sentences[1:3]] == [KITE.box, DOG.box]
    assert told.focus == KITE.box


def test_a_lead_outside_the_vocabulary_is_told_once_even_with_no_answer():
    leash = Thing("leash", (1, 2, 3, 4), 0.2)
    facts = inquiry().facts([leash, DOG], leash, None)
    assert [fact.answer for fact, box in facts if box == leash.box] == ["There is also a leash."]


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
    fact = Fact("dog", "How many are there?", "2 dogs.")
    assert support.supported(sentence, [fact], ["kite"]) == kept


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
