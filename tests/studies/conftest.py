"""Small studies made from prediction files. Their raters are scripts, whatever they declare."""

import json

import pytest
from PIL import Image

from imagechat_jax.studies.assignment import Assignments
from imagechat_jax.studies.store import Study

PHOTOS = [f"holiday_{n}" for n in range(10)]
SYSTEMS = {
    "zebedee": "Strong",
    "quibble": "Weak",
}  # Each name, and the word that its texts open with.
STYLES = ("Witty", "Sweet", "Witty")
CHOICES = ("dog", "cat", "boat")


def _write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture(scope="session")
def material(tmp_path_factory):
    """Photos, their dialogues, and what two systems say about them."""
    folder = tmp_path_factory.mktemp("material")
    (folder / "images").mkdir()
    tags = Image.Exif()
    tags[315] = "A. Photographer"
    for n, name in enumerate(PHOTOS):
        image = Image.new("RGB", (48, 32), (25 * n, 90, 250 - 25 * n))
        image.save(folder / "images" / f"{name}.jpg", exif=tags)
    said = {name: [f"True {n} {turn}." for turn in range(3)] for n, name in enumerate(PHOTOS)}
    dialogues = [{"image_hash": x, "dialog": [*zip(STYLES, said[x], strict=True)]} for x in PHOTOS]
    _write_lines(folder / "test.jsonl", dialogues)
    for system, word in SYSTEMS.items():
        replies = [
            {
                "image": name,
                "style": style,
                "history": said[name][:turn],
                "reply": f"{word} {style}.",
            }
            for name in PHOTOS
            for turn in range(3)
            for style in STYLES[:2]
        ]
        _write_lines(folder / f"{system}_replies.jsonl", replies)
        told = [{"photo": name, "narrative": [f"{word} story.", "The end."]} for name in PHOTOS]
        told += [
            {"photo": name, "question": f"{word} question?", "answer": choice}
            | {"new_photo": new, "narrative": f"{word} {choice}{' again' * bool(new)}."}
            for n, name in enumerate(PHOTOS)
            for choice in CHOICES
            for new in (None, PHOTOS[n - 1])
        ]
        # Every system narrates for the first one's question.
        told += [record | {"question": "Strong question?"} for record in told[len(PHOTOS) :]]
        _write_lines(folder / f"{system}_told.jsonl", told)
    return folder


@pytest.fixture
def create(imagechat, material, tmp_path):
    """Creates a study of the two systems, and returns its file."""

    def make(kind, *flags, photos=4):
        is_chat = kind in ("engagingness", "fit", "igc")
        systems = {"dialogues": 0, "narratives": 0, "choices": 1}.get(kind, 2)
        files = [
            f"--predictions={name}={material}/{name}_{'replies' if is_chat else 'told'}.jsonl"
            for name in list(SYSTEMS)[:systems]
        ]
        path, source = tmp_path / f"{kind}.study", material if is_chat else material / "images"
        settings = f"--kind={kind}", f"--source={source}", f"--photos={photos}"
        make.result = imagechat("study", "create", path, *settings, *files, *flags)
        return path

    return make


def _any_answer(card, field):
    return 0 if field["options"] else "These are ten words that a script wrote about it."


@pytest.fixture
def take_part():
    """Answers screens as one new rater, by `decide(card, field)`. Returns those screens."""

    def run(path, decide=_any_answer, person=True, most=1000):
        desk, seen = Assignments(Study(path)), []
        code = desk.join(person)
        state = desk.current(code)
        while (screen := state["screen"]) and len(seen) < most:
            answer = [decide(card, field) for card in screen["cards"] for field in card["fields"]]
            state = desk.answer(code, screen["id"], answer)
            seen.append(screen)
        return seen

    return run


@pytest.fixture
def finish(take_part):
    """Brings in raters until one finds nothing to do. Returns each one's screens."""
    return lambda path, *how, **options: list(iter(lambda: take_part(path, *how, **options), []))
