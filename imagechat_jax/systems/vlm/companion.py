"""The further abilities of a model that was tuned to tell stories, and names a detector."""

import contextlib
import functools
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL.Image import Image

from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.conversation.results import Box, Narrative, Question
from imagechat_jax.systems.vlm import (
    drafts,
    inquiry,
    interests,
    memory,
    mentions,
    pointing,
    prompts,
    serving,
    story,
)
from imagechat_jax.systems.vlm.inquiry import Inquiry
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.regions import Detector, Scan, Thing
from imagechat_jax.systems.vlm.speaker import Turn
from imagechat_jax.text import distress

_TOPICS = 12  # Only a profile's newest are looked for.
_KIND = "Sympathetic"  # The style that a chat takes up after sad news.
_MESSAGES = 64  # Each is asked about again at the next turn.
_FAINT = 0.05  # Below this score, the detector has not found what a person named.
_HINTED = 0.05  # The least score of a thing of interest, which the model must then confirm.
_SAD = 0.33  # Chosen on written messages that the companion was not trained on.
_BLANK = 16  # A photo shows nothing if no channel's levels differ by more.
_REFUSED = re.compile(r"\b(not|anything but|except)\b.*?(,|;|\.|\bbut\b|$)", re.IGNORECASE)


class Companion(serving.Served):
    """Also has Asks, Locates, NamesRegions, NarratesInStyle, FollowsProfile and HearsSadNews."""

    def __init__(self, *served: Any, detector: str) -> None:
        super().__init__(*served)
        self._detector = Detector(detector)
        self._scans, self._inquiries = memory.ByPhoto[Scan](), memory.ByPhoto[Inquiry]()
        self._sadness = functools.lru_cache(_MESSAGES)(self._chance_of_sad_news)

    def is_sad_news(self, message: str) -> bool:
        return not distress.is_light(message) and self._sadness(message) >= _SAD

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
        seed = zlib.crc32(photo.tobytes()) + self._decoding.seed
        asides = drafts.for_a_story(style, seed) if self._decoding.drafts else []
        with self._inquiry(photo) as (known, cache):
            # Neither an answer nor an interest may put a thing in the photo.
            there = known.confirmed(wanted[:2], cache)
            return story.tell(known, style, there[0] if there else None, cache, asides)

    def forget_conversations(self) -> None:
        super().forget_conversations()
        self._inquiries = memory.ByPhoto[Inquiry]()
        self._sadness.cache_clear()

    @contextlib.contextmanager
    def _recall(
        self, photo: Image | None, style: str, history: Sequence[str]
    ) -> Iterator[tuple[Turn, KVCache]]:
        """Sad news is answered by itself, or the reply strays to the photo and the banter."""
        if (
            style == _KIND
            and history
            and (distress.is_distress(history[-1]) or self.is_sad_news(history[-1]))
        ):
            photo, history = None, history[-1:]
        with super()._recall(photo, style, history) as recalled:
            yield recalled

    def _chance_of_sad_news(self, message: str) -> float:
        return float(self._speaker.choose(prompts.sad_news(message), ("Yes", "No"), KVCache())[0])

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
        def new() -> Inquiry:
            scan = self._scan(photo)
            things = self._detector.things(scan, inquiry.CANDIDATE)
            unseen = self._detector.unseen(scan, inquiry.UNSEEN)
            return Inquiry(self._speaker, self.memory.see(photo), photo.size, things, unseen)

        with self.memory.recall(photo, ()) as (_, cache):
            yield self._inquiries.get(photo, new), cache
