"""The further abilities of a model that was tuned to tell stories, and names a detector."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL.Image import Image

from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.conversation.results import Box, Narrative, Question
from imagechat_jax.systems.vlm import inquiry, interests, memory, mentions, pointing, serving, story
from imagechat_jax.systems.vlm.inquiry import Inquiry
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.regions import Detector, Scan, Thing

_TOPICS = 12  # Only a profile's newest are looked for.
_FAINT = 0.05  # Below this score, the detector has not found what a person named.
_HINTED = 0.2  # The least score of a thing of interest, which the model must then confirm.
_SORRY = 0.02  # Chosen on written conversations that the companion was not trained on.
_BLANK = 16  # A photo shows nothing if no channel's levels differ by more.
_REFUSED = re.compile(r"\b(not|anything but|except)\b.*?(,|;|\.|\bbut\b|$)", re.IGNORECASE)


class Companion(serving.Served):
    """Also has Asks, Locates, NamesRegions, NarratesInStyle, FollowsProfile and HearsSadNews."""

    def __init__(self, *served: Any, detector: str) -> None:
        super().__init__(*served)
        self._detector = Detector(detector)
        self._scans, self._inquiries = memory.ByPhoto[Scan](), memory.ByPhoto[Inquiry]()

    def is_sad_news(self, message: str) -> bool:
        """With no style to keep up, would the model think of saying that it is sorry?"""
        return self._speaker.chance_of_starting(message, ("I'm sorry", "I'm so sorry")) >= _SORRY

    def question(self, photo: Image) -> Question:
        with self._inquiry(photo) as (known, cache):
            return known.question(cache)

    def locate(self, photo: Image, words: str) -> Box:
        return self._detector.locate(self._scan(photo), words).box

    def name_region(self, photo: Image, box: Box) -> str:
        thing = self._detector.name_region(self._scan(photo), box)
        return thing.name if thing else ""

    def remember(self, photo: Image, question: str, answer: str) -> Choice:
        return Choice(question, answer)

    def narrate(self, photo: Image, chosen: tuple[str, str] | None) -> Narrative:
        return self.narrate_in_style(photo, "", chosen, Profile())

    def narrate_for(self, photo: Image, profile: Profile) -> Narrative:
        return self.narrate_in_style(photo, "", None, profile)

    def narrate_in_style(
        self, photo: Image, style: str, chosen: tuple[str, str] | None, profile: Profile
    ) -> Narrative:
        if np.ptp(photo.getextrema(), axis=1).max() <= _BLANK:  # The model would invent a scene.
            return Narrative(())
        scan = self._scan(photo)
        if chosen:
            wanted = self._meant(scan, *chosen)
        else:
            wanted = interests.interesting(self._detector, scan, profile.topics[:_TOPICS], _HINTED)
        with self._inquiry(photo) as (known, cache):
            # Neither an answer nor an interest may put a thing in the photo.
            there = known.confirmed(wanted[:2], cache)
            return story.tell(known, style, there[0] if there else None, cache)

    def forget_conversations(self) -> None:
        super().forget_conversations()
        self._inquiries = memory.ByPhoto[Inquiry]()

    def _meant(self, scan: Scan, question: str, answer: str) -> list[Thing]:
        """An answer such as "red" or "yes" points to the thing that its question names.

        "Not the cup, the spoon" points to the spoon alone.
        """
        answer = _REFUSED.sub("", answer)
        named = [] if mentions.named_in(answer) else sorted(mentions.named_in(question))
        pointer = pointing.parse(answer)
        own = [answer] if pointer.subject or pointer.cues else []
        found = [self._detector.locate(scan, words) for words in (*own, *named[:1])]
        return sorted((t for t in found if t.score >= _FAINT), key=lambda thing: -thing.score)

    def _scan(self, photo: Image) -> Scan:
        return self._scans.get(photo, lambda: self._detector.scan(photo))

    @contextlib.contextmanager
    def _inquiry(self, photo: Image) -> Iterator[tuple[Inquiry, KVCache]]:
        scan = self._scan(photo)
        things = self._detector.things(scan, inquiry.CANDIDATE)
        unseen = self._detector.unseen(scan, inquiry.UNSEEN)
        with self.memory.recall(photo, ()) as (seen, cache):
            assert seen
            new = Inquiry(self.memory.speaker, seen, photo.size, things, unseen)
            yield self._inquiries.get(photo, lambda: new), cache
