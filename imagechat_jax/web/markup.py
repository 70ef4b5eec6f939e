"""The page's HTML. All text passes through `Markup.format`, which escapes it."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup
from PIL import Image

from imagechat_jax.conversation.results import Box, Narrative
from imagechat_jax.text.styles import short_name

_PREVIEW = (1024, 1024)
_NEAR = 0.06  # About the width of a number, as a share of the photo.


def paragraph(kind: str, text: str) -> str:
    return Markup('<p class="{}">{}</p>').format(kind, text)


def problem(text: str) -> str:
    return Markup('<p class="problem" role="alert">{}</p>').format(text)


def transcript(turns: Sequence[Sequence[str]], alternatives: Sequence[str] = ()) -> str:
    """Each turn is a role (`you` or `model`), a speaker's name and a text."""
    bubbles = _each('<div class="turn {}"><small>{}</small><p>{}</p></div>', turns)
    others = Markup('<div class="alternatives"><small>It might have said</small><ul>{}</ul></div>')
    runners_up = others.format(_each("<li>{}</li>", zip(alternatives))) if alternatives else ""
    return Markup('<div class="turns" role="log"><div>{}{}</div></div>').format(
        bubbles or paragraph("hint", "Say something about the photo, or let the model begin."),
        runners_up,
    )


def comparison(replies: Mapping[str, str]) -> str:
    cards = ((short_name(style), text) for style, text in replies.items())
    return Markup('<div class="cards">{}</div>').format(
        _each('<div class="card"><small>{}</small><p>{}</p></div>', cards)
    )


def story(heading: str, narrative: Narrative) -> str:
    items = ((n, s.question, s.answer, s.text) for n, s in enumerate(narrative.sentences, 1))
    key = paragraph("key", "The dashed frame is the region that the model attends to.")
    nothing = paragraph("hint", "The model recognises too little to tell of.")
    return Markup('<div class="story"><small>{}</small><ol>{}</ol>{}</div>').format(
        heading,
        _each('<li data-number="{}" title="{} {}">{}</li>', items),
        (key if narrative.focus else "") if narrative.sentences else nothing,
    )


def picture(image: Image.Image, narrative: Narrative | None = None) -> str:
    """Shows the photo as the models see it, which also suits formats that browsers lack."""
    boxes = _boxes(narrative, image.size) if narrative else ""
    small, jpeg = image.copy(), io.BytesIO()
    small.thumbnail(_PREVIEW)
    small.save(jpeg, "JPEG", quality=85)
    return Markup(
        '<div class="picture" style="--shape: {:.4f}">'
        '<img alt="Your photo" src="data:image/jpeg;base64,{}"><div>{}</div></div>'
    ).format(image.width / image.height, base64.b64encode(jpeg.getvalue()).decode(), boxes)


def _boxes(narrative: Narrative, size: tuple[int, int]) -> Markup:
    def inset(box: Box) -> str:
        left, top, right, bottom = (x / side for x, side in zip(box, size * 2, strict=True))
        return f"inset: {top:.2%} {1 - right:.2%} {1 - bottom:.2%} {left:.2%}"

    rows = [("attended", "", inset(narrative.focus))] if narrative.focus else []
    corners = [sentence.box[:2] for sentence in narrative.sentences]
    for n, sentence in enumerate(narrative.sentences):
        # A number moves along to clear those of earlier boxes with about the same corner.
        shift = sum(math.dist(corners[n], other) < _NEAR * max(size) for other in corners[:n])
        rows.append(("region", str(n + 1), f"{inset(sentence.box)}; --shift: {shift}"))
    return _each('<span class="{}" data-number="{}" style="{}"></span>', rows)


def _each(template: str, rows: Iterable[Sequence[object]]) -> Markup:
    return Markup().join(Markup(template).format(*row) for row in rows)
