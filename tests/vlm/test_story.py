"""The story's method, with a scripted decoder; and the companion's wiring, with random weights."""

import types

import pytest
from PIL import Image

from imagechat_jax import Conversation, Narrator, Profile, abilities, load_model
from imagechat_jax.conversation.results import Answer
from imagechat_jax.systems.vlm import prompts, serving, support
from imagechat_jax.systems.vlm.companion import Companion
from imagechat_jax.systems.vlm.prompts import Fact
from imagechat_jax.systems.vlm.regions import Thing
from imagechat_jax.systems.vlm.story import Story

DOG, KITE = Thing("dog", (0, 0, 50, 50), 0.99), Thing("kite", (60, 0, 90, 20), 0.5)
GHOST = Thing("cat", (5, 5, 9, 9), 0.5)
ANSWERS = {
    "Is there a kite in the photo?": Answer("yes", 0.9),
    "Is there a cat in the photo?": Answer("yes", 0.55),
    "What is the dog doing?": Answer("running", 0.8),
    "What color is the kite?": Answer("green", 0.1),
    "Where is the kite?": Answer("sky", 0.7),
    "What kind of place is this?": Answer("unknown", 0.9),
    "What is in the background?": Answer("trees", 0.7),
}
WRITTEN = {
    "Describe this photo in one short sentence.": "A dog on a beach.",
    "Ask a question about the dog.": "What is the dog doing?",
    "Ask a question about the kite.": "What color is the kite?",
    "a dog on a beach": "A dog has the beach to itself.",
    "running": "The dog is running, and a cat is after it.",
    "a kite": "It flies very high.",
    "a kite|The kite": " flies above it all.",
    "green": "The kite is bright green.",
    "sky": "A kite hangs in the sky.",
    "trees": "Three red trees stand behind.",
}


class Scripted:
    """Stands in for a speaker, its engine and its tokenizer. A token is a character."""

    text_ids, decode = staticmethod(list), staticmethod("".join)

    def __init__(self):
        self.engine = self.tokenizer = self

    def prompt(self, messages, start=""):
        content = messages[-1].content
        return (content if isinstance(content, str) else content[-1]).split("? ")[-1], start

    def reply(self, prompt, options, cache):
        text = WRITTEN["|".join(filter(None, prompt))]
        return types.SimpleNamespace(text=text, ids=tuple(text))

    def generate(self, prompts, options, cache):
        return [[self.reply(prompt, options, cache)] for prompt in prompts]

    def answers(self, photo, questions, cache):
        return [ANSWERS[question] for question in questions]


@pytest.fixture
def story(monkeypatch):
    monkeypatch.setattr(prompts, "guarding_endings", lambda tokenizer, prompt: prompt)
    return Story(Scripted(), object(), (100, 80), [DOG, GHOST, KITE])


def test_a_story_keeps_only_what_the_answers_support(story):
    told = story.tell("", None, None)
    assert [(s.text, s.question, s.answer, s.box) for s in told.sentences] == [
        (
            "A dog has the beach to itself.",
            "What does this photo show?",
            "a dog on a beach",
            (0, 0, 100, 80),
        ),
        ("The dog is running.", "What is the dog doing?", "running", DOG.box),
        ("A kite hangs in the sky.", "Where is the kite?", "sky", KITE.box),
    ]
    assert told.focus is None


def test_a_thing_with_no_sure_answer_is_only_named(story, monkeypatch):
    monkeypatch.setitem(ANSWERS, "Where is the kite?", Answer("unknown", 0.9))
    last = story.tell("", None, None).sentences[-1]
    assert (last.text, last.answer) == ("The kite flies above it all.", "a kite")


def test_a_lead_comes_straight_after_the_scene_and_gets_more_said_of_it(story, monkeypatch):
    monkeypatch.setitem(ANSWERS, "What color is the kite?", Answer("green", 0.9))
    told = story.tell("", KITE, None)
    assert [s.box for s in told.sentences[1:]] == [KITE.box, KITE.box, DOG.box]
    assert told.focus == KITE.box


@pytest.mark.parametrize(
    ("written", "put"),
    [
        ("What catches your eye here?", "What catches your eye here?"),
        ("Which do you like most, the dog or the horse?", "What interests you most in this photo?"),
        ("What do you think?", "What interests you most in this photo?"),
    ],
)
def test_the_choices_are_confirmed_things_and_each_answers_the_question(
    story, monkeypatch, written, put
):
    monkeypatch.setitem(WRITTEN, "Ask what interests me here: dog, kite.", written)
    asked = story.question(None)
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
