"""What is in a photo, where any words point, and what a region holds, by OWL-ViT.

The thresholds were chosen on COCO's validation photos.
"""

import dataclasses
import functools
import threading
from collections.abc import Container

import numpy as np
from PIL import Image
from scipy.special import expit

from imagechat_jax.conversation.results import Box
from imagechat_jax.core import caches, storage
from imagechat_jax.metrics import boxes as geometry
from imagechat_jax.pretrained import hub, owlvit, owlvit_files, owlvit_tiny
from imagechat_jax.pretrained.owlvit_runner import OwlVit
from imagechat_jax.systems.vlm import pointing
from imagechat_jax.systems.vlm.mentions import named_in, with_kinds
from imagechat_jax.systems.vlm.thing_names import COMMON, GROUP_OF, KIND_OF, MINOR_GROUPS, NAMES

__all__ = ["Detector", "Scan", "Thing", "named_in", "with_kinds"]

TINY = "tiny"
LIKELY = 0.6  # The least score of a thing that counts as there.

_PROMPT = "a photo of a {}"
_SAME_OBJECT = 0.6  # The IoU from which two boxes hold one object.
_PERSON_BONUS = 3.0  # The model was seldom taught people, and gives them low logits.
_RARE_PENALTY = 0.3  # In logits, for a name that is not `COMMON`.
_PEER_MARGIN = 3.0  # In logits below the best: how doubtful "the one on the left" may be.
_CUE_WEIGHT = 2.0  # In logits for each unit of `Pointer.fit`.

_KINDS = np.array([KIND_OF.get(name, name) for name in NAMES])
_WEIGHT = np.array([MINOR_GROUPS.get(GROUP_OF[name], 1) for name in NAMES])
_IS_RARE = np.array([name not in COMMON for name in NAMES])
_IS_OBJECT = np.array([GROUP_OF[name] != "landscape" for name in NAMES])
_PERSON = NAMES.index("person")


@dataclasses.dataclass(frozen=True)
class Thing:
    """A name, a box in the photo's pixels, and roughly the probability that it is there."""

    name: str
    box: Box
    score: float


@dataclasses.dataclass(frozen=True, eq=False)
class Scan:
    """A photo's width and height, and the detector's outputs for it: 0.6 MB."""

    size: tuple[int, int]
    found: owlvit.Detections

    def thing(self, name: str, patch: int, odds: float) -> Thing:
        box = geometry.to_pixels(self.found.boxes[patch], self.size)
        return Thing(name, box, float(expit(odds)))


class Detector:
    """Finds things by name. Weights are read on first use, and threads may share it.

    `source` is an OWL-ViT's folder or hub name, or "tiny" for one with random weights.

    Example:
      detector = Detector()
      scan = detector.scan(photo)
      detector.things(scan)[0]                  # Thing("dog", (40, 12, 310, 220), 0.98)
      detector.locate(scan, "the kite on the left").box
    """

    def __init__(self, source: str = owlvit_files.BASE) -> None:
        self._model = OwlVit(owlvit_tiny.folder() if source == TINY else source)
        self._lock = threading.Lock()

    def scan(self, image: Image.Image) -> Scan:
        """The one pass over an RGB photo."""
        found = self._model.detect(image)
        small = {"boxes": found.boxes.clip(0, 1), "vectors": found.vectors.astype(np.float16)}
        return Scan(image.size, dataclasses.replace(found, **small))

    def things(
        self, scan: Scan, least: float = LIKELY, among: Container[str] = GROUP_OF
    ) -> list[Thing]:
        """Returns the things that score `least` or more, one a name, most prominent first.

        Of rival names for one object, only the likeliest of those `among` is given.
        """
        boxes, odds = scan.found.boxes, _odds(scan.found.logits(self.vocabulary), scan.found.boxes)
        sizes, best = geometry.area(boxes) ** 0.25, odds.max(axis=0)
        kept: dict[int, int] = {}
        likely = np.argsort(-best)[: np.sum(expit(best) >= least)]
        for name in (name for name in likely if NAMES[name] in among):
            # The most prominent of the likely ones stands for the name.
            scores = expit(odds[:, name])
            patch = int(np.argmax((scores >= min(LIKELY, scores.max())) * scores * sizes))
            rivals = [kept[other] for other in kept if _WEIGHT[other] >= _WEIGHT[name]]
            if not np.any(geometry.iou(boxes[rivals], boxes[patch]) > _SAME_OBJECT):
                kept[name] = patch
        order = sorted(kept, key=lambda n: -expit(best[n]) * _WEIGHT[n] * sizes[kept[n]])
        return [scan.thing(NAMES[name], kept[name], best[name]) for name in order]

    def unseen(self, scan: Scan, most: float) -> set[str]:
        """Returns the `COMMON` names that score under `most`, as do all their sorts."""
        best = _odds(scan.found.logits(self.vocabulary), scan.found.boxes).max(axis=0)
        return COMMON - with_kinds(NAMES[n] for n in np.flatnonzero(expit(best) >= most))

    def locate(self, scan: Scan, words: str) -> Thing:
        """Returns the best region for a phrase. A score under 0.05 says that it may not be there.

        The name is the vocabulary's if the words hold one, and else their subject.
        """
        pointer, boxes = pointing.parse(words), scan.found.boxes
        if not pointer.subject:
            return self._by_place(scan, pointer)
        known = scan.found.logits(self.vocabulary)
        own = scan.found.logits(self.encode([pointer.subject]))[:, 0]
        if pointer.name:
            name = NAMES.index(pointer.name)
            fit, odds = (own + known[:, name]) / 2, _odds(known, boxes)[:, name]
        else:
            fit, odds = own, _calibrated(own, np.maximum(own, known.max(axis=1)))
        fit = fit - 0.6 * np.maximum(known.max(axis=1) - fit, 0)  # It is rather something else.
        peers = _distinct(boxes, fit)
        placing = np.zeros(len(peers))
        if pointer.cues:
            placing = pointer.fit(boxes[peers])
        elif pointer.landmark:
            landmark = boxes[known[:, NAMES.index(pointer.landmark)].argmax()]
            placing = -np.linalg.norm(_centres(boxes[peers]) - _centres(landmark), axis=1)
        patch = peers[np.argmax(fit[peers] + _CUE_WEIGHT * placing)]
        return scan.thing(pointer.name or pointer.subject, patch, odds[patch])

    def name_region(self, scan: Scan, box: Box) -> Thing | None:
        """Returns what a dragged box frames or, failing that, what lies under its centre."""
        boxes, odds = scan.found.boxes, _odds(scan.found.logits(self.vocabulary), scan.found.boxes)
        corners = np.sort(np.reshape(box, (2, 2)), axis=0) / scan.size
        names, best = odds.argmax(axis=1), odds.max(axis=1)
        scores, centre = expit(best), corners.mean(axis=0)
        overlap = geometry.iou(boxes, corners.ravel())
        is_under = np.all((boxes[:, :2] <= centre) & (centre <= boxes[:, 2:]), axis=1)
        framed = (overlap > 0.4) * (scores > 0.15) * overlap**2 * scores
        under = (
            is_under
            * (scores > 0.3)
            * scores
            * _WEIGHT[names]
            / (geometry.area(boxes) + 1e-6) ** 0.25
        )
        for fit in (framed, under):
            if fit[patch := int(fit.argmax())] > 0:
                return scan.thing(NAMES[names[patch]], patch, best[patch])
        return None

    def encode(self, phrases: list[str], prompt: str = _PROMPT) -> np.ndarray:
        """Returns the phrases' unit vectors [N, D]."""
        return self._model.encode([prompt.format(phrase) for phrase in phrases])

    @property
    def vocabulary(self) -> np.ndarray:
        """The vectors of `NAMES`."""
        with self._lock:
            return self._vocabulary

    @functools.cached_property
    def _vocabulary(self) -> np.ndarray:
        source = self._model.source
        key = storage.digest(hub.revision(source) or hub.weights_digest(source), _PROMPT, NAMES)
        return caches.array("thing_names", key, lambda: self.encode(list(NAMES)))

    def _by_place(self, scan: Scan, pointer: pointing.Pointer) -> Thing:
        """For words such as "the one on the left". The last resort is the whole photo."""
        things = self.things(scan) or [Thing("photo", (0, 0, *scan.size), 0.0)]
        boxes = np.array([thing.box for thing in things[:5]]) / np.tile(scan.size, 2)
        return things[pointer.fit(boxes).argmax() if pointer.cues else 0]


def _odds(logits: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Turns logits [P, names] into log-odds. A name's rival is the box's best of another kind."""
    logits = logits - _RARE_PENALTY * _IS_RARE
    first = logits.argmax(axis=1)
    is_kin = _KINDS[first][:, None] == _KINDS
    second = np.where(is_kin, -np.inf, logits).max(axis=1, keepdims=True)
    rivals = np.where(is_kin, second, logits.max(axis=1, keepdims=True))
    # Several patches may give one box, each with its own name. The most certain has its say too.
    is_twin = geometry.iou(boxes[:, None], boxes) > 0.8
    np.fill_diagonal(is_twin, True)
    twins = np.where(is_twin, logits.max(axis=1), -np.inf).argmax(axis=1)
    odds = _calibrated(logits, np.maximum(rivals, rivals[twins]))
    odds[:, _PERSON] += _PERSON_BONUS
    # A box around the whole photo names the scene: any room is a "house".
    return odds - 2.5 * np.outer(geometry.area(boxes) > 0.85, _IS_OBJECT)


def _calibrated(logits: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """A logistic regression's fit, rounded: the lead over a rival counts as much as the logit."""
    return 1 + logits + (logits - rivals)


def _distinct(boxes: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Returns a patch for each object that fits about as well as the best, best first."""
    close = np.flatnonzero(fit > fit.max() - _PEER_MARGIN)
    kept = close[geometry.suppress(boxes[close], fit[close], overlap=0.5, count=20)]
    # A box that holds a better one, or lies in it, is a group or a part.
    areas, shared = geometry.area(boxes[kept]), geometry.shared_area(boxes[kept, None], boxes[kept])
    is_nested = shared > 0.8 * np.minimum(areas[:, None], areas)
    return kept[~np.tril(is_nested, -1).any(axis=1)]


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2
