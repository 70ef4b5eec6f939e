"""Served models that record what they are asked, and need no weights."""

from imagechat_jax.conversation.profile import Choice
from imagechat_jax.conversation.results import Answer, Narrative, Question, Sentence
from imagechat_jax.training.model_folder import ModelFolder

ASKED = Question("What catches your eye?", ("the dog", "a red kite", "the sea"))


class Loaded(ModelFolder):
    def __init__(self, served):
        self.name, self.served = "fake", served

    def serve(self, **options):
        return self.served


class Talker:
    styles = ("Witty", "Sweet")

    def __init__(self):
        self.heard, self.told, self.failure = [], [], None

    def replies(self, photo, style, history):
        self.heard.append((photo and photo.size, style, list(history)))
        return [f"Reply number {len(history)} is here."]

    def stream(self, photo, style, history):
        for n, letter in enumerate(self.replies(photo, style, history)[0]):
            if self.failure and n == 14:
                raise self.failure
            yield letter

    def resample(self, photo, style, history, attempt):
        return [f"Sample {attempt}."]


class Teller:
    def __init__(self):
        self.told = []

    def answers(self, photo, question):
        return [Answer("brown", 0.9)]

    def question(self, photo):
        return ASKED

    def narrate(self, photo, chosen):
        return self._story("", chosen, ())

    def _story(self, style, chosen, topics):
        self.told.append((style, chosen, topics))
        return Narrative((Sentence("A dog runs.", "What runs?", "a dog", (0, 0, 4, 4)),))


class Companion(Talker, Teller):
    def name_region(self, photo, box):
        return "a gull" if box[0] else ""

    def remember(self, photo, question, answer):
        return Choice(question, answer)

    def narrate_for(self, photo, profile):
        return self._story("", None, profile.topics)

    def narrate_in_style(self, photo, style, chosen, profile):
        return self._story(style, chosen, profile.topics)
