"""Joins the judges' labels to the keys, and prints the shares with 95% intervals.

    python benchmarks/companion/tally.py LABELS.jsonl --run=RUN --sheets=SHEETS
    python benchmarks/companion/tally.py LABELS.jsonl

The first writes LABELS.jsonl, which holds no text of Image-Chat's people. The second only reads it.
"""

import argparse
import collections
import json
import string
from pathlib import Path

from comparisons import COMPARISONS, PREFERENCES

from imagechat_jax.core import storage
from imagechat_jax.metrics import intervals


def labelled(name, key, path):
    """Yields a key's items, each with its `winner` or with `labels` by system."""
    allowed = {label.lower(): label for label in COMPARISONS[name].labels}
    given = collections.defaultdict(list)
    for place, *words in filter(None, map(str.split, path.read_text("utf-8-sig").splitlines())):
        given[place] += words

    def label(place):
        if (word := " ".join(given[place]).lower()) not in allowed:
            raise SystemExit(f"{path}: give {place} one label of {', '.join(allowed.values())}.")
        return allowed[word]

    for number, item in enumerate(key["items"], 1):
        systems = dict(zip(string.ascii_uppercase, item["order"], strict=False))
        if COMPARISONS[name].labels == PREFERENCES:
            verdict = {"winner": systems.get(label(str(number)), "tie")}
        else:
            verdict = {"labels": {s: label(f"{number}{x}") for x, s in systems.items()}}
        yield {"comparison": name, "seed": key["seed"], **item, **verdict}


def join(run, sheets):
    if not (keys := sorted(run.glob("keys/*.json"))):
        raise SystemExit(f"{run} holds no keys. Give the folder that sheets.py was given.")
    return [
        item
        for key in keys
        for item in labelled(key.stem, storage.read_json(key), sheets / key.stem / "labels.txt")
    ]


def share(values, items):
    """The turns about one photo are not independent, so they are grouped."""
    mean, (low, high) = intervals.mean_interval(values, [item["photo"] for item in items])
    return f"{mean:.0f}% [{low:.0f}, {high:.0f}]"


def table(items):
    """Yields a row for each pair of systems, and for each system that was labelled alone."""
    groups = collections.defaultdict(list)
    for item in items:
        for system in item.get("labels") or set(item["order"]) - {"companion"}:
            groups[COMPARISONS[item["comparison"]].set, system].append(item)
    for (name, system), own in sorted(groups.items()):
        if "winner" in own[0]:
            points = [{"companion": 100, "tie": 50, system: 0}[item["winner"]] for item in own]
            counts = f"{points.count(100)} won, {points.count(50)} tied, {points.count(0)} lost"
            yield f"| {name}: companion against {system} | {counts} | {share(points, own)} |"
        else:
            labels, given = COMPARISONS[name].labels, [item["labels"][system] for item in own]
            counts = ", ".join(f"{given.count(label)} {label}" for label in labels)
            best = share([100 * (label == labels[0]) for label in given], own)
            yield f"| {name}: {system} | {counts} | {best} {labels[0]} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels", type=Path)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--sheets", type=Path)
    arguments = parser.parse_args()
    if bool(arguments.run) != bool(arguments.sheets):
        parser.error("Give both --run and --sheets, or neither.")
    if arguments.run:
        lines = [f"{json.dumps(item)}\n" for item in join(arguments.run, arguments.sheets)]
        storage.write_bytes(arguments.labels, "".join(lines).encode())
    print("| What | Labels | Share, with a tie as half |\n|---|---|---|")
    print(*table(map(json.loads, arguments.labels.read_text().splitlines())), sep="\n")
