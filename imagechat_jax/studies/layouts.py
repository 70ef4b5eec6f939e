"""How an item becomes the next screen, in a fresh random order for each rater."""

import collections
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from imagechat_jax.studies.screens import Card, Field, Screen, Value

# The data's own reply. It is a human one only if people wrote the data.
REFERENCE = "reference"

Item = Mapping[str, Any]
# The screens of this item that came before, each with the value of its first field.
Earlier = Sequence[tuple[Screen, Value]]
Layout = Callable[[Item, Earlier], Screen]

_T = TypeVar("_T")
_RANDOM = random.SystemRandom()


def scale(measure: str, prompt: str, top: int, hint: str) -> Field:
    points = range(1, top + 1)
    return Field(measure, prompt, tuple(map(str, points)), tuple(points), hint)


def yes_or_no(measure: str, prompt: str) -> Field:
    return Field(measure, prompt, ("Yes", "No"), (1, 0))


def pair(item: Item, earlier: Earlier) -> Screen:
    """Two replies to pick between. The value is 1 if the system's beats the reference."""
    ((system, text),) = item["texts"].items()
    options, values = zip(*_shuffled([(text, 1), (item["reference"], 0)]), strict=True)
    field = Field("engagingness", "Which reply is more engaging?", options, values)
    return _in_context(item, [Card("", [field], [system])])


def rating(*fields: Field) -> Layout:
    """The same fields under each text. A turn without a style is not asked about one."""

    def layout(item: Item, earlier: Earlier) -> Screen:
        asked = [field for field in fields if field.measure != "style" or item["style"]]
        return _in_context(item, _cards(item["texts"], asked))

    return layout


def choice_then_rating(field: Field) -> Layout:
    def layout(item: Item, earlier: Earlier) -> Screen:
        if not earlier:
            return _offer(item, lines=0)
        ((_, choice),) = earlier
        new_photo = item.get("new_photo")
        return Screen(
            new_photo or item["photo"],
            _cards(item["narratives"][choice], [field]),
            history=[("Question", item["question"]), ("Your answer", str(choice))],
            earlier_photo=item["photo"] if new_photo else "",
        )

    return layout


def next_choice(item: Item, earlier: Earlier) -> Screen:
    seen = {screen.photo for screen, _ in earlier}
    return _offer(_RANDOM.choice([x for x in item["parts"] if x["photo"] not in seen]), lines=1)


def next_turn(item: Item, earlier: Earlier) -> Screen:
    said = [str(text) for _, text in earlier]
    field = Field("reply", "Your reply" if said else "Your opening comment", lines=3)
    turn = {"history": said, "style": item["styles"][len(said) % 2], "turn": len(said) + 1}
    return _in_context({**item, **turn}, [Card("", [field])])


def questions(item: Item, earlier: Earlier) -> Screen:
    field = Field("answer", "Your answer", lines=1)
    return Screen(item["photo"], [Card(text, [field]) for text in _shuffled(item["questions"])])


def story(item: Item, earlier: Earlier) -> Screen:
    # The paper's shortest narrative has ten words.
    field = Field("narrative", "Your story", hint="About five sentences.", lines=7, min_words=10)
    return Screen(item["photo"], [Card("", [field])])


def _offer(item: Item, lines: int) -> Screen:
    options = _shuffled(item["choices"])
    field = Field("choice", "Your answer", options, options, lines=lines)
    return Screen(item["photo"], [Card(item["question"], [field])])


def _cards(texts: Mapping[str, str], fields: Sequence[Field]) -> list[Card]:
    """Returns a card for each distinct text. A text shown twice would look machine-made."""
    systems = collections.defaultdict(list)
    for system, text in texts.items():
        systems[text].append(system)
    return _shuffled([Card(text, fields, names) for text, names in systems.items()])


def _in_context(item: Item, cards: Sequence[Card]) -> Screen:
    history = [("AB"[n % 2], text) for n, text in enumerate(item.get("history", ()))]
    return Screen(item["photo"], cards, history, item.get("style", ""), item.get("turn", 0))


def _shuffled(things: Sequence[_T]) -> list[_T]:
    return _RANDOM.sample(things, len(things))
