"""Makes blind, shuffled sheets of the outputs in RUN, one folder for each judge.

    python benchmarks/companion/sheets.py DATA RUN SHEETS --seed=N [--only NAME...]

RUN has the folders companion, old and base. Each holds what talk.py wrote, and in folders of any
name what `evaluate --parts=conversation --output` wrote. The keys go to RUN/keys, which no judge
may see. A comparison that has a key is not made again.
"""

import argparse
import random
import string
from pathlib import Path

from comparisons import COMPARISONS, PREFERENCES
from PIL import Image, ImageDraw, ImageFont, ImageOps

from imagechat_jax.core import storage
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.photos import open_photo
from imagechat_jax.scoring import results

COLUMNS, ROWS, SIDE, CAPTION = 3, 2, 420, 30
OPENING = """Each sheet is a picture of numbered photos, and a text file of their items.
Look at an item's photo before you label it. Some photos are shrunk or squashed."""
CLOSING = "Write each label after its name in labels.txt. Open nothing outside this folder."


def outputs(data, run, system, name):
    """Returns a system's talks of one set, by id. An opener or narrative is a talk of one turn."""
    if system == "people":
        talks = outputs(data, run, "companion", name)
        return {key: talk | {"replies": [talk["people"]]} for key, talk in talks.items()}
    if name not in ("openers", "narratives"):
        path = run / system / f"{name}.json"
        return {talk["id"]: talk for talk in storage.read_json(path)} if path.exists() else {}
    folders = sorted(path.parent for path in (run / system).rglob(results.SCORES))
    records = [r for folder in folders for r in results.read(folder).records if r.part == name]
    paths = AnnotatedFolder(str(data / "coco")).find_photos([r.photo for r in records])
    talks = {
        f"{name}/{r.photo}": {"photo": r.photo, "path": path, "style": r.style}
        | {"history": [], "messages": [], "replies": [r.output]}
        for r, path in zip(records, paths, strict=True)
    }
    if len(talks) < len(records):
        raise SystemExit(f"{run / system} holds two evaluations with {name}. Keep one.")
    return talks


def items(data, run, comparison, generator):
    """Returns shuffled pairs of an id and its talks by system, or none if outputs are lacking."""
    found = {system: outputs(data, run, system, comparison.set) for system in comparison.systems}
    if not found["companion"] or (comparison.labels == PREFERENCES and not all(found.values())):
        return []
    systems = [system for system in found if found[system]]
    turns = {key: len(talk["history"]) + 1 for key, talk in found["companion"].items()}
    keys = [key for key in turns if comparison.turn in (None, turns[key])][: comparison.limit]
    for key in keys:
        asked = [found[system].get(key, {}) for system in systems]
        if any(t.get(f) != asked[0][f] for t in asked for f in ("style", "history", "messages")):
            raise SystemExit(
                f"{', '.join(systems)} were not all asked {key} alike. Run them again."
            )
    # Each system comes first equally often, so that a judge's leaning to a side favours none.
    generator.shuffle(keys)
    shifts = [n % len(systems) for n in range(len(keys))]
    generator.shuffle(shifts)
    orders = [systems[shift:] + systems[:shift] for shift in shifts]
    return [(key, {s: found[s][key] for s in own}) for key, own in zip(keys, orders, strict=True)]


def item_text(number, talks):
    def line(label, text):
        return f"{label} {' '.join(text.split()) or '(nothing)'}"

    first, lines = talks[0], [f"=== {number} ==="]
    lines += [line("Style asked for:", first["style"])] if first["style"] else []
    for back, text in zip(range(len(first["history"]), 0, -1), first["history"], strict=True):
        lines.append(line("Earlier, their partner:" if back % 2 else "Earlier, the speaker:", text))
    for letter, talk in zip(string.ascii_uppercase, talks, strict=False):
        lines += ["", line(f"{letter}:", talk["replies"][0])]
        for message, reply in zip(talk["messages"], talk["replies"][1:], strict=True):
            lines += [line("  Person:", message), line(f"{letter}:", reply)]
    return "\n".join(lines) + "\n\n"


def montage(photos):
    """Lays out photos, given by their numbers."""
    sheet = Image.new("RGB", (COLUMNS * SIDE, ROWS * (SIDE + CAPTION)), "white")
    for place, (number, path) in enumerate(photos.items()):
        x, y = place % COLUMNS * SIDE, place // COLUMNS * (SIDE + CAPTION)
        ImageDraw.Draw(sheet).text((x + 4, y + 2), str(number), "black", ImageFont.load_default(24))
        sheet.paste(ImageOps.contain(open_photo(path), (SIDE - 8, SIDE - 8)), (x + 4, y + CAPTION))
    return sheet


def write_folder(folder, comparison, found):
    folder.mkdir(parents=True)
    (folder / "instructions.txt").write_text(
        f"{OPENING}\n\n{comparison.instructions}\n\n{CLOSING}\n"
    )
    numbered = [(n, list(talks.values())) for n, (_, talks) in enumerate(found, 1)]
    for sheet, start in enumerate(range(0, len(numbered), COLUMNS * ROWS), 1):
        own = numbered[start : start + COLUMNS * ROWS]
        montage({n: talks[0]["path"] for n, talks in own}).save(folder / f"{sheet:02}.png")
        (folder / f"{sheet:02}.txt").write_text("".join(item_text(*item) for item in own), "utf-8")
    is_pair = comparison.labels == PREFERENCES
    letters = [""] if is_pair else string.ascii_uppercase[: len(numbered[0][1])]
    (folder / "labels.txt").write_text("".join(f"{n}{x} \n" for n, _ in numbered for x in letters))


def key_entry(key, talks):
    """What may be published of an item: none of it is the text of Image-Chat's people."""
    first = next(iter(talks.values()))
    said = {system: talk["replies"] for system, talk in talks.items() if system != "people"}
    shown = {"id": key, "photo": first["photo"], "style": first["style"], "order": list(talks)}
    return shown | {"outputs": said}


def make(data, run, sheets, seed, only=COMPARISONS):
    if (run / "keys").resolve().is_relative_to(sheets.resolve()):
        raise SystemExit("The keys would lie among the sheets. Name another folder as SHEETS.")
    (run / "keys").mkdir(exist_ok=True)
    for name in only:
        key, comparison = run / f"keys/{name}.json", COMPARISONS[name]
        if key.exists():
            print(f"{name}: made before")
        elif found := items(data, run, comparison, random.Random(f"{seed} {name}")):
            write_folder(sheets / name, comparison, found)
            storage.write_json(key, {"seed": seed, "items": [key_entry(*item) for item in found]})
            print(f"{name}: {len(found)} items")
        else:
            print(f"{name}: left out, for lack of outputs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for folder in ("data", "run", "sheets"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=COMPARISONS)
    make(**vars(parser.parse_args()))
