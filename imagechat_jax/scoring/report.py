"""One HTML file that shows a result. It runs no script and loads nothing."""

import base64
import contextlib
import html
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any

import numpy as np

from imagechat_jax.core import storage
from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import PhotoError
from imagechat_jax.metrics import records
from imagechat_jax.metrics.records import Record

_WORST, _OTHERS, _THUMBNAIL = 10, 100, 240
_SLICES = {"turn": "turn", "question_type": "question type", "style": "style"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class _Html(str):
    """Markup. Any other text is escaped when it goes into a tag."""


def _tag(name: str, *content: object, **attributes: object) -> _Html:
    given = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    inner = "".join(c if isinstance(c, _Html) else html.escape(str(c)) for c in content)
    return _Html(f"<{name}{given}>{inner}</{name}>")


def page(system: str, scores: Mapping[str, Any], found: Sequence[Record]) -> str:
    parts, photos = records.by_part(found), _Photos()
    sections = [_section(n, name, own, photos) for n, (name, own) in enumerate(parts.items())]
    links = (_tag("a", name, href=f"#part{n}") for n, name in enumerate(parts))
    about = (
        f"The {scores['split']} split. Scores are percentages, with 95% intervals, but for "
        f"{', '.join(records.UNBOUNDED)}. Every example is in records.jsonl."
    )
    everything = _tag("pre", json.dumps(scores, indent=1))
    body = _tag(
        "main",
        *(_tag("h1", system), _tag("p", about), _tag("nav", *links), *sections),
        _tag("details", _tag("summary", "All figures, with baselines"), everything),
        _tag("svg", _tag("defs", *photos.definitions), width=0, height=0, aria_hidden="true"),
    )
    style = resources.files(__package__).joinpath("report.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{_tag('title', system)}<style>{style}</style></head><body>{body}</body></html>\n"
    )


def _section(number: int, part: str, found: Sequence[Record], photos: "_Photos") -> _Html:
    measures = records.measures(found)
    content = [_tag("h2", part), _figures("", {"all": found}, measures)]
    for field, label in _SLICES.items():
        slices: dict[Any, list[Record]] = {}
        for record in found:
            slices.setdefault(getattr(record, field), []).append(record)
        if len(slices) > 1:
            table = _figures(label, {k or "none": slices[k] for k in sorted(slices)}, measures)
            shown = {"open": ""} if len(slices) <= 5 else {}
            content.append(_tag("details", _tag("summary", f"By {label}"), table, **shown))
    # In a seeded order, so that ties and the sample favour no part of the data.
    mixed = sorted(found, key=lambda r: storage.digest(r.photo, r.context, r.references))
    worst = sorted(mixed, key=lambda record: _merit(record, measures))[:_WORST]
    content.append(_tag("h3", "Worst cases"))
    if any(record.true_boxes for record in found):
        content.append(_tag("p", "The system's boxes are solid, and the true ones dashed."))
    content += [_card(record, photos) for record in worst]
    if len(found) > _WORST:
        title = f"A sample of {_OTHERS}" if len(found) > _OTHERS else "All examples"
        cards = (_card(record, photos) for record in mixed[:_OTHERS])
        content.append(_tag("details", _tag("summary", title), *cards))
    return _tag("section", *content, id=f"part{number}")


def _merit(record: Record, measures: Sequence[str]) -> list[float]:
    """Orders records by their first measure, then their second. A refusal comes before all."""
    merits = [float(not record.refusal)]
    for name in measures:
        sign = -1 if name in records.LOWER_IS_BETTER else 1
        merits.append(sign * float(np.mean(values)) if (values := record.values(name)) else np.inf)
    return merits


def _figures(label: str, slices: Mapping[Any, Sequence[Record]], measures: Sequence[str]) -> _Html:
    def cell(summary: Mapping[str, Any], name: str) -> _Html:
        if name not in summary:
            return _tag("td")
        interval = " to ".join(f"{end:.1f}" for end in summary[f"{name}_interval"])
        return _tag("td", f"{summary[name]:.1f} ", _tag("small", interval))

    names = (label or "slice", "examples", *measures)
    rows = [_tag("tr", *(_tag("th", name.replace("_", " "), scope="col") for name in names))]
    for name, own in slices.items():
        summary, heading = records.summary(own), _tag("th", name, scope="row")
        cells = (cell(summary, measure) for measure in measures)
        rows.append(_tag("tr", heading, _tag("td", f"{len(own):,}"), *cells))
    return _tag("div", _tag("table", *rows), class_="wide", tabindex=0)


def _card(record: Record, photos: "_Photos") -> _Html:
    scores = (f"{n} {np.mean(record.values(n)):.1f}" for n in records.measures([record]))
    lines: dict[str, Iterable[str]] = {
        "Style": [record.style],
        "Its opener": [record.opener],
        "Context": record.context,
        "Output": [] if record.refusal else [record.output or "(nothing)"],
        "Refused": [record.refusal],
        "Reference": dict.fromkeys(record.references),
        "Scores": [", ".join(scores).replace("_", " ")],
    }
    items = []
    for label, texts in lines.items():
        if shown := [_tag("dd", text, dir="auto") for text in texts if text]:
            items.append(_tag("div", _tag("dt", label), *shown, class_=label.split()[-1].lower()))
    figure = _tag("figure", photos.show(record), _tag("figcaption", record.photo))
    return _tag("article", figure, _tag("dl", *items))


class _Photos:
    """Holds each thumbnail once, however many cards show it."""

    def __init__(self) -> None:
        self.definitions: list[_Html] = []
        self._known: dict[str, tuple[str, int, int] | None] = {"": None}

    def show(self, record: Record) -> _Html:
        if record.path not in self._known:
            self._known[record.path] = None
            with contextlib.suppress(PhotoError):
                self._known[record.path] = self._add(record.path)
        if not (known := self._known[record.path]):
            return _tag("span", "No photo")
        name, width, height = known
        drawn = [_tag("use", href=f"#{name}")]
        for kind, boxes in {"true": record.true_boxes, "given": record.boxes}.items():
            for x0, y0, x1, y1 in (np.reshape(boxes, (-1, 4)) * ([width, height] * 2)).round():
                drawn.append(_tag("rect", x=x0, y=y0, width=x1 - x0, height=y1 - y0, class_=kind))
        label = f"Photo {record.photo}"
        return _tag("svg", *drawn, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)

    def _add(self, path: str) -> tuple[str, int, int]:
        image, name = open_photo(path), f"photo{len(self.definitions)}"
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        image.save(file := io.BytesIO(), "JPEG", quality=70, comment="")
        url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        width, height = image.size
        self.definitions.append(_tag("image", id=name, href=url, width=width, height=height))
        return name, width, height
