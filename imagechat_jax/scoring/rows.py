"""The rows of the conversation table. Each turns one photo into records."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from imagechat_jax.conversation import abilities
from imagechat_jax.data.photos import open_photo
from imagechat_jax.metrics import facts, objects, vqa
from imagechat_jax.metrics.records import Record
from imagechat_jax.scoring.cases import Case, seeded
from imagechat_jax.scoring.subject import Output, Subject
from imagechat_jax.text import styles
from imagechat_jax.training.reply_scores import StyleJudge

# A row needs one of its abilities. Each is a method of `Rows`.
NEEDS: dict[str, tuple[type, ...]] = {
    "ask": (abilities.Answers,),
    "pope": (abilities.Answers,),
    "openers": (abilities.Replies,),
    "facts": (abilities.Replies,),
    "narratives": (abilities.Narrates,),
    "pointing": (abilities.Locates, abilities.Narrates),
    "phrases": (abilities.Locates, abilities.Narrates),
    "interests": (abilities.FollowsProfile,),
}

_LARGEST = 3


class Rows:
    """Scores one subject. `classes` are all that the data has boxes for."""

    def __init__(self, subject: Subject, judge: StyleJudge, classes: Collection[str]) -> None:
        self._subject, self._judge, self._classes = subject, judge, classes
        own = styles.Styles(subject.styles or styles.STANDARD)
        # By their standard names where it can, so that all models get the same style for a photo.
        self._styles = [name for name in styles.STANDARD if own.find(name) is not None] or own.names

    def ask(self, case: Case) -> Iterator[Record]:
        for question, answer in case.questions:
            output = self._subject.answer(case.photo, question)
            scores = _by_type("exact", bool(vqa.accuracy(output.value, [answer])), answer)
            yield _record("ask", case, output, scores, **_asked(question, answer))

    def pope(self, case: Case) -> Iterator[Record]:
        for question, label in case.pope:
            output = self._subject.answer(case.photo, question)
            said = facts.verdict(output.value)
            scores = {"accuracy": said == label, "says_yes": said == "yes"}
            yield _record("pope", case, output, scores, **_asked(question, label))

    def openers(self, case: Case) -> Iterator[Record]:
        if not (case.things or case.questions):
            return
        style, output = self._opener(case)
        scores: dict[str, Any] = {}
        if case.things:
            there = self._are_there(output.value, case)
            scores = {"names_absent": not all(there), "names_present": any(there)}
        if self._judge.knows(style):
            scores["style"] = 0.0 if output.refusal else self._judge.percentile(output.value, style)
        scores["words"] = len(output.value.split())
        yield _record("openers", case, output, scores, style=style, turn=1, **_seen(case))

    def facts(self, case: Case) -> Iterator[Record]:
        for question, answer in case.questions:
            style, opener = self._opener(case)
            output = self._subject.reply(case.photo, style, [opener.value, question])
            scores = _by_type("answered", facts.holds_answer(output.value, answer), answer)
            talk = {"style": style, "turn": 3, "opener": opener.value, **_asked(question, answer)}
            yield _record("facts", case, output, scores, **talk)

    def narratives(self, case: Case) -> Iterator[Record]:
        if not case.things:
            return
        output = self._subject.narrative(case.photo)
        named = objects.named(output.value, self._classes)
        largest = [name for name in case.things if name != objects.PERSON][:_LARGEST]
        scores = {
            "named_present": self._are_there(output.value, case),
            "largest_named": [name in named for name in largest],
            "words": len(output.value.split()),
        }
        yield _record("narratives", case, output, scores, **_seen(case))

    def pointing(self, case: Case) -> Iterator[Record]:
        if case.lesser:
            yield self._pointed("pointing", case, case.lesser, case.things[case.lesser])

    def phrases(self, case: Case) -> Iterator[Record]:
        for phrase, pixels in case.phrases:
            yield self._pointed("phrases", case, phrase, pixels / _sides(case))

    def interests(self, case: Case) -> Iterator[Record]:
        if not case.earlier:
            return
        output = self._subject.narrative_after(case.photo, case.earlier, case.lesser)
        texts = {"": output.value}
        if self._subject.can(abilities.Narrates):
            texts["_without_profile"] = self._subject.narrative(case.photo).value
        scores = {}
        for ending, text in texts.items():
            scores[f"named{ending}"] = case.lesser in objects.named(text, self._classes)
            scores[f"names_absent{ending}"] = not all(self._are_there(text, case))
        context = [f"An interest from the photo {case.earlier.name}: {case.lesser}"]
        yield _record("interests", case, output, scores, context=context, **_seen(case))

    def _opener(self, case: Case) -> tuple[str, Output]:
        style = seeded(self._styles, case.photo.name)[0]
        return style, self._subject.reply(case.photo, style, [])

    def _are_there(self, text: str, case: Case) -> list[bool]:
        return [name in case.things for name in objects.named(text, self._classes)]

    def _pointed(self, row: str, case: Case, words: str, boxes: np.ndarray) -> Record:
        output = self._subject.frame(case.photo, words)
        frame = np.reshape(output.value or (), (-1, 4)) / _sides(case)  # One row, or none.
        centre = (frame[:, None, :2] + frame[:, None, 2:]) / 2
        is_on = ((boxes[:, :2] <= centre) & (centre <= boxes[:, 2:])).all(axis=-1).any()
        shown = Output(str(output.value or ""), output.refusal)
        references = list(map(str, (boxes * _sides(case)).round().astype(int).tolist()))
        drawn = {"boxes": frame.round(4).tolist(), "true_boxes": boxes.round(4).tolist()}
        scores = {"centre_on_it": bool(is_on)}
        return _record(row, case, shown, scores, context=[words], references=references, **drawn)


def _sides(case: Case) -> np.ndarray:
    """Returns what turns a box in shares into one in pixels."""
    return np.tile(open_photo(str(case.photo.path)).size, 2)


def _record(row: str, case: Case, output: Output, scores: Mapping[str, Any], **more: Any) -> Record:
    def number(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(number, value))
        return 100.0 * value if isinstance(value, bool) else float(value)

    numbers = {name: number(value) for name, value in scores.items()}
    photo, said = case.photo, {"output": output.value, "refusal": output.refusal}
    return Record(row, photo.name, str(photo.path), scores=numbers, **said, **more)


def _by_type(measure: str, is_right: bool, answer: str) -> dict[str, bool]:
    """Yes or no is right half of the time by chance, so the rest are also scored apart."""
    names = [measure] if facts.is_yes_or_no(answer) else [measure, f"{measure}_without_yes_no"]
    return dict.fromkeys(names, is_right)


def _asked(question: str, answer: str) -> dict[str, Any]:
    kind = facts.question_type(answer)
    return {"context": [question], "references": [answer], "question_type": kind}


def _seen(case: Case) -> dict[str, Any]:
    return {"references": [", ".join(case.things)] if case.things else []}
