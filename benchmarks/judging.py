"""Has a labeller judge the retrieval and narrative starters blind, beside two other models.

    python benchmarks/judging.py write COCO OUT --seed=N --chat=MODEL --narrative=MODEL
    python benchmarks/judging.py score OUT

`write` draws test photos and a style for each, and puts them in OUT/sheet with `sheet.tsv`, in
which both systems' outputs are shuffled. The labeller, who must not see OUT/key.json, looks at each
photo and writes yes or no under `good`: whether a reply fits both its photo and its style, or
whether a sentence is true or plausible.
"""

import argparse
import csv
import json
import random
import shutil
from pathlib import Path

from scipy import stats

from imagechat_jax import Chatbot, Narrator
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.text.styles import STANDARD


def outputs(chat, narrative, photos, styles):
    bot, narrator = Chatbot(chat), Narrator(narrative)
    for photo, style in zip(photos, styles, strict=True):
        yield photo.name, "reply", style, bot.reply(photo, style).text
        yield from ((photo.name, "sentence", "", s.text) for s in narrator.narrate(photo).sentences)


def write(arguments):
    folder, generator = AnnotatedFolder(arguments.coco), random.Random(arguments.seed)
    names = sorted({record["photo"] for record in folder.read(["vqa", "boxes"], "test")})
    photos = folder.find_photos(generator.sample(names, arguments.photos))
    styles = [generator.choice(STANDARD) for _ in photos]
    (sheet := arguments.out / "sheet").mkdir(parents=True)
    systems = {
        "starter": ("starter:retrieval", "starter:narrative"),
        "baseline": (arguments.chat, arguments.narrative),
    }
    written = {name: list(outputs(*models, photos, styles)) for name, models in systems.items()}
    # What both systems wrote appears once, so that it cannot get two labels.
    rows = sorted({row for own in written.values() for row in own})
    generator.shuffle(rows)
    rows.sort(key=lambda row: row[:2])
    key = {name: [rows.index(row) for row in own] for name, own in written.items()}
    (arguments.out / "key.json").write_text(json.dumps(key))
    for photo in photos:
        shutil.copy(photo, sheet)
    with (sheet / "sheet.tsv").open("w", newline="") as file:
        header = "photo", "kind", "style", "text", "good"
        csv.writer(file, "excel-tab").writerows([header, *((*row, "") for row in rows)])


def score(arguments):
    with (arguments.out / "sheet/sheet.tsv").open(newline="") as file:
        rows = list(csv.DictReader(file, dialect="excel-tab"))
    if any(row["good"] not in ("yes", "no") for row in rows):
        raise SystemExit("Write yes or no under `good` in every row.")
    for name, places in json.loads((arguments.out / "key.json").read_text()).items():
        for kind in ("reply", "sentence"):
            marks = [rows[n]["good"] == "yes" for n in places if rows[n]["kind"] == kind]
            low, high = stats.binomtest(sum(marks), len(marks)).proportion_ci(method="wilson")
            share = f"{sum(marks) / len(marks):.1%}, {low:.0%} to {high:.0%}"
            print(f"{name}, {kind}: {sum(marks)} of {len(marks)} ({share})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    actions = parser.add_subparsers(required=True)
    writer, scorer = actions.add_parser("write"), actions.add_parser("score")
    writer.add_argument("coco")
    writer.add_argument("--seed", type=int, required=True)
    writer.add_argument("--photos", type=int, default=30)
    writer.add_argument("--chat", required=True, help="the baseline's chat model")
    writer.add_argument("--narrative", required=True, help="the baseline's narrative model")
    for action, function in ((writer, write), (scorer, score)):
        action.add_argument("out", type=Path)
        action.set_defaults(function=function)
    arguments = parser.parse_args()
    arguments.function(arguments)
