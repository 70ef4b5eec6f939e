"""One person's conversation about a photo: chat, questions, stories and what they teach."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

from PIL.Image import Image

from imagechat_jax.conversation import abilities, answering, interests, saved, transcript
from imagechat_jax.conversation.chatbot import Chatbot, Reply
from imagechat_jax.conversation.narrator import MAX_CHARACTERS, Narrator
from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.conversation.results import Box, Narrative, Question
from imagechat_jax.conversation.transcript import Turn
from imagechat_jax.core.manifest import DEFAULT_CHAT
from imagechat_jax.core.storage import PathLike
from imagechat_jax.data.dialogue_formats import MAX_TEXT_CHARACTERS
from imagechat_jax.data.photos import Photo, open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.text import safety
from imagechat_jax.training.model_folder import ModelFolder, load_model

_Talk = tuple[tuple[Turn, ...], Profile]

_PLACES = ("on the left", "on the right", "at the top", "at the bottom", "in the middle")


class Conversation:
    """Talks about a photo, asks about it, tells its story, and learns what interests a person.

    It uses whichever abilities the model has. A call that fails changes nothing. Threads may share
    a model, but not a conversation.

    Example:
      talk = Conversation("dog.jpg", style="Witty")
      print(talk.say().text)  # The model opens.
      print(talk.say("What breed is he?").text)
      print(talk.question().text)
      talk.say("The red ball")
      print(talk.narrate().text)  # Led by that answer.
      talk.save("talk.json")

    Args:
      photo: A path, a file's bytes, an open file, a PIL image or a NumPy array.
      style: One of `styles`, or any words if the model takes them.
      profile: What is known of the person so far.
      model: A model folder, hf:// name or loaded model. The default is the companion.
      chatbot: Replies in place of `model`, with its own ranker, decoding and filter.
      narrator: Asks and narrates in place of `model`.

    Attributes:
      profile: The person's interests. It grows with the talk, and may be replaced.
    """

    def __init__(
        self,
        photo: Photo | None,
        style: str | None = None,
        profile: Profile | None = None,
        model: PathLike | ModelFolder | None = None,
        *,
        chatbot: Chatbot | None = None,
        narrator: Narrator | None = None,
    ) -> None:
        self._photo = None if photo is None else open_photo(photo)
        self._packed_photo = ""  # Kept, since a talk may be saved after every turn.
        self._turns: tuple[Turn, ...] = ()
        self.style, self.profile = style or "", Profile() if profile is None else profile
        self._name = "This model"
        if model or not (chatbot or narrator):
            loaded = load_model(model or DEFAULT_CHAT)
            self._name, served = loaded.name, loaded.serve()
            if not chatbot and isinstance(served, abilities.Replies):
                chatbot = Chatbot(loaded)
            if not narrator and isinstance(served, abilities.Narrates | abilities.Answers):
                narrator = Narrator(loaded)
        self._chatbot, self._narrator = chatbot, narrator

    @property
    def style(self) -> str:
        """The style of what the model says next. Set it to change it, or to "" for none."""
        return self._style

    @style.setter
    def style(self, style: str | None) -> None:
        self._style = " ".join(_checked("style", style, MAX_CHARACTERS).split())

    @property
    def styles(self) -> tuple[str, ...]:
        """The styles that the model was trained in."""
        return self._chatbot.styles if self._chatbot else ()

    @property
    def photo(self) -> Image | None:
        """The current photo, upright. Boxes are in its pixels."""
        return self._photo

    @property
    def history(self) -> tuple[Turn, ...]:
        """The whole transcript, oldest first."""
        return self._turns

    def can(self, ability: type) -> bool:
        """Whether it has `abilities.Replies`, or one of the abilities that `Narrator` uses."""
        if ability is abilities.Replies:
            return self._chatbot is not None
        return self._narrator is not None and self._narrator.can(ability)

    def show(self, photo: Photo) -> None:
        """Turns to another photo. The model is not reminded of what was said about the last."""
        self._photo, self._packed_photo = open_photo(photo), ""
        self._turns += (Turn("photo"),)

    def extend(self, texts: Sequence[str]) -> None:
        """Adds turns that were said elsewhere. They alternate, and the last is the model's."""
        kinds = ("reply", "message")
        checked = (_checked("turn", text, MAX_TEXT_CHARACTERS) for text in reversed(texts))
        turns = [Turn(kinds[n % 2], text) for n, text in enumerate(checked) if text]
        self._turns += tuple(reversed(turns))

    def say(self, text: str | None = None) -> Reply:
        """Returns the reply to a message. Without one, the model opens or goes on.

        A model that cannot chat still answers a question briefly, and narrates after an answer.
        """
        return self._reply(*self._heard(text))

    def stream(self, text: str | None = None) -> Iterator[str]:
        """Yields `say`'s text in pieces. If it is stopped, the history keeps what was yielded."""
        before, style = (self._turns, self.profile), self.style
        turns, profile = self._heard(text)
        if not self._chatbot:
            yield self._reply(turns, profile).text
            return
        self._turns, self.profile = turns, profile
        said, current = "", turns
        try:
            for piece in self._chatbot.stream(self._photo, style, transcript.model_history(turns)):
                if (said := said + piece).strip():
                    self._turns = current = (*turns, Turn("reply", said, style))
                yield piece
                if self._turns is not current:  # The talk has gone on without this reply's end.
                    return
        except Exception:
            self._turns, self.profile = before
            raise

    def retry(self) -> Reply:
        """Replaces the last reply with one that differs from all those tried in its place."""
        if self._turns and self._turns[-1].kind == "message":  # Its reply was stopped at once.
            return self.say()
        if not (self._turns and self._turns[-1].kind == "reply"):
            raise UserError("The last turn is not a reply, so there is none to try again.")
        if not self._chatbot:
            raise self._cannot(abilities.Replies)
        *turns, last = self._turns
        history, tried = transcript.model_history(turns), (*last.rejected, last.text)[-100:]
        reply = self._chatbot.reply(self._photo, self.style, history, unlike=tried)
        self._turns = (*turns, Turn("reply", reply.text, self.style, rejected=tried))
        return reply

    def question(self) -> Question:
        """Returns a question with several fair answers. The next `say` may answer it."""
        narrator, photo = self._able(abilities.Asks)
        asked = narrator.question(photo)
        self._turns += (Turn("question", asked.text, choices=asked.choices),)
        return asked

    def answer(self, text: str) -> None:
        """Takes any words, or a choice's number, as the answer to the latest question.

        Unlike `say`, it gets no reply. A second answer to one question replaces the first.
        """
        asked, _ = transcript.latest_question(self._turns)
        if not asked:
            raise UserError("No question has been asked about this photo. Get one first.")
        text = " ".join(_checked("answer", text, MAX_CHARACTERS).split())
        answer = answering.offered(text, asked.choices) or text
        if not any(map(str.isalnum, answer)):
            raise UserError("The answer is empty. Write it in words.")
        self.profile = self._remembered(self.profile, asked.text, answer)
        self._turns += (Turn("message", answer, answer=answer),)

    def narrate(self) -> Narrative:
        """Tells the photo's story, led by an answer given since the last, or by the profile."""
        return self._narrate(self._turns, *transcript.untold_answer(self._turns))

    def name_region(self, box: Box) -> str:
        """Returns a few words for what is in a box, which may be a point, or "" for nothing."""
        narrator, photo = self._able(abilities.NamesRegions)
        return narrator.name_region(photo, box)

    def tell_about(self, box: Box) -> Narrative:
        """Tells of what is in a box. If nothing can be made out, there are no sentences."""
        if not (name := self.name_region(box)):
            return Narrative(())
        turns = (*self._turns, Turn("message", f"Tell me about this: {name}."))
        return self._narrate(turns, "What stands out in this photo?", self._singled_out(name, box))

    def state(self) -> dict[str, Any]:
        """Returns all but the photo and the model, as values that JSON can hold."""
        return saved.to_state(saved.Talk(self.style, self._turns, self.profile))

    @classmethod
    def from_state(
        cls,
        state: Any,
        photo: Photo | None,
        model: PathLike | ModelFolder | None = None,
        *,
        chatbot: Chatbot | None = None,
        narrator: Narrator | None = None,
    ) -> "Conversation":
        """Goes on from a `state`, which need not be trusted. With a loaded model it is quick."""
        style, turns, profile = saved.from_state(state, "The conversation")
        talk = cls(photo, style, profile, model, chatbot=chatbot, narrator=narrator)
        talk._turns = turns
        return talk

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes the state and the current photo. It replaces only a saved conversation."""
        self._packed_photo = self._packed_photo or saved.pack(self._photo)
        saved.write(path, self.state(), self._packed_photo, overwrite)

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: PathLike | ModelFolder | None = None,
        *,
        chatbot: Chatbot | None = None,
        narrator: Narrator | None = None,
    ) -> "Conversation":
        """Reopens what `save` wrote, with any model."""
        return cls.from_state(*saved.read(path), model, chatbot=chatbot, narrator=narrator)

    def _heard(self, text: str | None) -> _Talk:
        """Returns the turns and the profile as they will be once this message has its reply."""
        if not (text := _checked("message", text, MAX_TEXT_CHARACTERS)):
            return self._turns, self.profile
        profile, answer = interests.learn(self.profile, text), ""
        asked, since = transcript.latest_question(self._turns)
        if asked and not since and not interests.is_troubled(text):
            answer = answering.answer_in(text, asked.choices)
            if answer and safety.allows_answer(asked.text, answer):
                profile = self._remembered(profile, asked.text, answer)
                text = answering.offered(text, asked.choices) or text  # "2" would tell it nothing.
            else:
                answer = ""
        return (*self._turns, Turn("message", text, answer=answer)), profile

    def _reply(self, turns: tuple[Turn, ...], profile: Profile) -> Reply:
        message = turns[-1] if len(turns) > len(self._turns) else Turn("message")
        if self._chatbot:
            reply = self._chatbot.reply(self._photo, self.style, transcript.model_history(turns))
            self._turns = (*turns, Turn("reply", reply.text, self.style))
        elif message.answer:
            reply = Reply(self._narrate(turns, *transcript.untold_answer(turns)).text, ())
        elif answering.is_question(message.text) and self.can(abilities.Answers):
            narrator, photo = self._able(abilities.Answers)
            reply = Reply(narrator.ask(photo, message.text).answer or "I cannot tell.", ())
            self._turns = (*turns, Turn("reply", reply.text))
        else:
            raise self._cannot(abilities.Replies)
        self.profile = profile
        return reply

    def _narrate(
        self, turns: tuple[Turn, ...], question: str | None, answer: str | None
    ) -> Narrative:
        narrator, photo = self._able(abilities.Narrates)
        style = self.style if self.can(abilities.NarratesInStyle) else ""
        profile = self.profile if self.can(abilities.FollowsProfile) else None
        story = narrator.narrate(photo, question, answer, profile, style=style)
        self._turns = (*turns, Turn("story", story.text, style)) if story.text else turns
        return story

    def _singled_out(self, name: str, box: Box) -> str:
        """Adds the box's place to a name that alone would lead to another such thing."""
        if not self.can(abilities.Locates):
            return name
        narrator, photo = self._able(abilities.Locates)

        def distance(words: str) -> float:
            return math.dist(narrator.locate(photo, words), box)

        x0, y0, x1, y1 = narrator.locate(photo, name)
        if x0 <= (box[0] + box[2]) / 2 <= x1 and y0 <= (box[1] + box[3]) / 2 <= y1:
            return name
        return min((name, *(f"{name} {place}" for place in _PLACES)), key=distance)

    def _remembered(self, profile: Profile, question: str, answer: str) -> Profile:
        choices = profile.choices
        earlier = [t.answer for t in transcript.latest_question(self._turns)[1] if t.answer]
        if (
            earlier
            and choices
            and (choices[-1].question, choices[-1].answer) == (question, earlier[-1])
        ):
            choices = choices[:-1]
        if not self.can(abilities.FollowsProfile):
            return dataclasses.replace(profile, choices=(*choices, Choice(question, answer)))
        narrator, photo = self._able(abilities.FollowsProfile)
        kept = dataclasses.replace(profile, choices=choices)
        return narrator.remember(kept, photo, question, answer)

    def _able(self, ability: type) -> tuple[Narrator, Image]:
        if not (self._narrator and self._narrator.can(ability)):
            raise self._cannot(ability)
        if self._photo is None:
            raise UserError("There is no photo yet. Show one first.")
        return self._narrator, self._photo

    def _cannot(self, ability: type) -> UserError:
        return abilities.lacking(self._name, (ability,), self.can)


def _checked(name: str, text: str | None, limit: int) -> str:
    if text is not None and not isinstance(text, str):
        raise UserError(f"The {name} is of type {type(text).__name__}. Give it as text.")
    if len(text := text or "") > limit:
        raise UserError(f"The {name} has over {limit:,} characters. Shorten it.")
    return text.encode(errors="replace").decode().strip()  # Lone surrogates cannot be tokenized.
