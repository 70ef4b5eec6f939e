"""The further abilities of a model that was tuned to tell stories, and names a detector."""

import contextlib
from collections.abc import Iterator
from typing import Any

from PIL.Image import Image

from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.conversation.results import Box, Narrative, Question
from imagechat_jax.systems.vlm import interests, memory, mentions, serving, story
from imagechat_jax.systems.vlm.kv_cache import KVCache
from imagechat_jax.systems.vlm.regions import Detector, Scan, Thing
from imagechat_jax.systems.vlm.story import Story

_TOPICS = 12  # Only a profile's newest are looked for.
_FAINT = 0.05  # Below this score, the detector has not found what a person named.
_HINTED = 0.2  # The least score of a thing of interest, which the model must then confirm.


class Companion(serving.Served):
    """Also has Asks, Locates, NamesRegions, NarratesInStyle and FollowsProfile."""

    def __init__(self, *served: Any, detector: str) -> None:
        super().__init__(*served)
        self._detector = Detector(detector)
        self._scans, self._stories = memory.ByPhoto[Scan](), memory.ByPhoto[Story]()

    def question(self, photo: Image) -> Question:
        with self._story(photo) as (told, cache):
            return told.question(cache)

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
        scan = self._scan(photo)
        if chosen:
            wanted = self._meant(scan, *chosen)
        else:
            wanted = interests.interesting(self._detector, scan, profile.topics[:_TOPICS], _HINTED)
        with self._story(photo) as (told, cache):
            # Neither an answer nor an interest may put a thing in the photo.
            there = told.confirmed(wanted[:2], cache)
            return told.tell(style, there[0] if there else None, cache)

    def forget_conversations(self) -> None:
        super().forget_conversations()
        self._stories = memory.ByPhoto[Story]()

    def _meant(self, scan: Scan, question: str, answer: str) -> list[Thing]:
        """An answer such as "red" points to the thing that its question names."""
        named = [] if mentions.named_in(answer) else sorted(mentions.named_in(question))
        found = [self._detector.locate(scan, words) for words in (answer, *named[:1])]
        return sorted((t for t in found if t.score >= _FAINT), key=lambda thing: -thing.score)

    def _scan(self, photo: Image) -> Scan:
        return self._scans.get(photo, lambda: self._detector.scan(photo))

    @contextlib.contextmanager
    def _story(self, photo: Image) -> Iterator[tuple[Story, KVCache]]:
        things = self._detector.things(self._scan(photo), story.CANDIDATE)
        with self.memory.recall(photo, ()) as (seen, cache):
            assert seen
            new = Story(self.memory.speaker, seen, photo.size, things)
            yield self._stories.get(photo, lambda: new), cache
