"""Compares `to_statement` with the rules of Table 21 alone.

    python benchmarks/statements.py PAIRS.tsv
    python benchmarks/statements.py PAIRS.tsv --sample=200 --seed=1 --out=DIR
    python benchmarks/statements.py --labels=DIR/sheet.tsv

PAIRS.tsv has the columns `question` and `answer`. The first command prints the share that each
system converts. The second writes `sheet.tsv`, with both systems' sentences shuffled and unnamed,
and `key.json`, which the labeller must not see. The labeller writes yes or no under `grammatical`
and `faithful`. The third scores that sheet. A pair that a system refuses counts as wrong for it.
"""

import argparse
import csv
import json
import pathlib
import random
import sys

import table21

from imagechat_jax.errors import StatementError, UserError
from imagechat_jax.systems.narrative.statements import to_statement

SYSTEMS = {"imagechat_jax": to_statement, "table21": table21.to_statement}
LABELS = ("grammatical", "faithful")
Pair = tuple[str, str]


def read_rows(path: pathlib.Path, columns: tuple[str, ...]) -> list[list[str]]:
    """These columns of a file in which tabs part the fields and quotes mean nothing."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        rows = []
        for row in reader:
            if missing := [column for column in columns if row.get(column) is None]:
                raise UserError(f"{path}, line {reader.line_num}: add the column {missing[0]}.")
            rows.append([row[column] for column in columns])
    if not rows:
        raise UserError(f"{path} has no rows.")
    return rows


def attempt(system: str, pair: Pair) -> str | None:
    try:
        return SYSTEMS[system](*pair)
    except StatementError:
        return None


def print_coverage(pairs: list[Pair]) -> None:
    for system in SYSTEMS:
        converted = sum(attempt(system, pair) is not None for pair in pairs)
        print(f"{system}: converts {converted} of {len(pairs)} ({converted / len(pairs):.1%})")


def write_sheet(pairs: list[Pair], size: int, seed: int, folder: pathlib.Path) -> None:
    """A sentence that both systems wrote appears once, so that it cannot get two labels."""
    if not 0 < size <= len(pairs):
        raise UserError(f"--sample must be between 1 and {len(pairs)}.")
    if (folder / "sheet.tsv").exists():
        raise UserError(f"{folder} already holds a sheet. Choose another --out.")
    generator = random.Random(seed)
    sample = generator.sample(pairs, size)
    written = {system: [(*pair, attempt(system, pair)) for pair in sample] for system in SYSTEMS}
    rows = sorted({row for rows in written.values() for row in rows if row[2] is not None})
    generator.shuffle(rows)
    ids = {row: str(number) for number, row in enumerate(rows, 1)}
    lines = [("id", "question", "answer", "sentence", *LABELS)]
    lines += [(ids[row], *row, "", "") for row in rows]
    key = {system: [ids.get(row) for row in rows] for system, rows in written.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "key.json").write_text(json.dumps({"format": 1, "seed": seed, "systems": key}))
    text = "".join("\t".join(line) + "\n" for line in lines)
    (folder / "sheet.tsv").write_text(text, encoding="utf-8")
    print(f"Wrote {len(rows)} sentences for {size} pairs to {folder / 'sheet.tsv'}.")


def print_scores(sheet: pathlib.Path, key_path: pathlib.Path) -> None:
    key = json.loads(key_path.read_text())
    labels = {}
    for row_id, *marks in read_rows(sheet, ("id", *LABELS)):
        marks = [mark.strip().lower() for mark in marks]
        if not set(marks) <= {"yes", "no"}:
            raise UserError(f"{sheet}, id {row_id}: write yes or no in both label columns.")
        labels[row_id] = [mark == "yes" for mark in marks]
    for system, ids in key["systems"].items():
        if missing := [row_id for row_id in ids if row_id and row_id not in labels]:
            raise UserError(f"{sheet} lacks the row with id {missing[0]}. Restore it.")
        found = [labels[row_id] for row_id in ids if row_id]
        good = sum(all(marks) for marks in found)
        grammatical, faithful = (sum(marks[column] for marks in found) for column in (0, 1))
        print(
            f"{system}: {good} of {len(ids)} ({good / len(ids):.1%}) grammatical and faithful; "
            f"converted {len(found)}, grammatical {grammatical}, faithful {faithful}; "
            f"seed {key['seed']}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pairs", nargs="?", type=pathlib.Path)
    parser.add_argument("--sample", type=int, help="how many pairs to draw for labelling")
    parser.add_argument("--seed", type=int, help="the seed of the draw")
    parser.add_argument("--out", type=pathlib.Path, help="the folder for the sheet and its key")
    parser.add_argument("--labels", type=pathlib.Path, help="a labelled sheet to score")
    parser.add_argument("--key", type=pathlib.Path, help="by default, key.json beside the sheet")
    args = parser.parse_args()
    if args.labels:
        print_scores(args.labels, args.key or args.labels.with_name("key.json"))
        return
    if not args.pairs:
        parser.error("give a file of pairs, or --labels")
    pairs = [(q, a) for q, a in read_rows(args.pairs, ("question", "answer"))]
    if args.sample is None:
        print_coverage(pairs)
    elif args.seed is None or not args.out:
        parser.error("--sample needs --seed and --out")
    else:
        write_sheet(pairs, args.sample, args.seed, args.out)


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
