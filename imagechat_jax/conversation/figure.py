"""A photo with its narrative's regions and sentences."""

import textwrap
from importlib import resources

from PIL import Image, ImageDraw, ImageFont, ImageOps

from imagechat_jax.conversation.results import Box, Narrative
from imagechat_jax.data.photos import Photo, open_photo

_SIDE, _MARGIN, _LINE, _BADGE = 640, 16, 26, 24
_LINE_CHARACTERS = 52
_FONT = "mpl-data/fonts/ttf/DejaVuSans.ttf"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def draw(photo: Photo, narrative: Narrative) -> Image.Image:
    """Returns the photo above its numbered sentences. What lies outside the focus is dimmed."""
    image = open_photo(photo)
    scale = _SIDE / max(image.size)
    shown = image.resize([max(round(side * scale), 1) for side in image.size])
    if narrative.focus:
        focus = _scaled(narrative.focus, scale)
        clear, shown = shown.crop(focus), shown.point(lambda level: level // 2)
        shown.paste(clear, focus[:2])
    paragraphs = [textwrap.wrap(s.text, _LINE_CHARACTERS) for s in narrative.sentences]
    below = _MARGIN + sum(_LINE * len(lines) + 4 for lines in paragraphs)
    border = _MARGIN, _MARGIN, _MARGIN + _SIDE - shown.width, _MARGIN + below
    figure = ImageOps.expand(shown, border, "white")
    pen, top = ImageDraw.Draw(figure), shown.height + 2 * _MARGIN
    # Pillow's own font has no accented letters.
    font = ImageFont.truetype(str(resources.files("matplotlib") / _FONT), 18)

    boxes = list(dict.fromkeys(sentence.box for sentence in narrative.sentences))
    colours = {box: _COLOURS[n % len(_COLOURS)] for n, box in enumerate(boxes)}
    for box, colour in colours.items():
        pen.rectangle([_MARGIN + edge for edge in _scaled(box, scale)], outline=colour, width=3)
    taken: list[tuple[int, int]] = []
    rows = zip(narrative.sentences, paragraphs, strict=True)
    for number, (sentence, lines) in enumerate(rows, 1):
        x, y = (_MARGIN + edge for edge in _scaled(sentence.box, scale)[:2])
        while any(abs(x - left) < _BADGE and abs(y - up) < _BADGE for left, up in taken):
            x += _BADGE
        taken.append((x, y))
        for left, up in ((x, y), (_MARGIN, top)):
            pen.rectangle((left, up, left + _BADGE - 1, up + _BADGE - 1), colours[sentence.box])
            pen.text((left + _BADGE / 2, up + _BADGE / 2), str(number), "white", font, "mm")
        for line in lines:
            pen.text((2 * _MARGIN + _BADGE, top + _BADGE / 2), line, "black", font, "lm")
            top += _LINE
        top += 4
    return figure


def _scaled(box: Box, scale: float) -> Box:
    x0, y0, x1, y1 = (round(edge * scale) for edge in box)
    return x0, y0, x1, y1
