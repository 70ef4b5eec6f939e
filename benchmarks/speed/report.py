"""The results as Markdown."""

import json
import os
import platform
import re
from pathlib import Path

import jax
import numpy as np

# Each row's work, unit and peer.
ROWS = {
    "retrieval": ("Retrieval training, batch 500", "examples", "ParlAI"),
    "generative": ("Generative training, batch 32", "examples", "ParlAI"),
    "beam": ("Beam 2 with trigram blocking, batch 32", "replies", "ParlAI"),
    "resnet": ("ResNet-50 features from JPEG files", "photos", "PyTorch"),
    "search": ("Top 10 of 356,000 replies", "queries", "FAISS"),
    "tile": ("SmolVLM: one tile from a JPEG file", "tiles", "transformers"),
    "decode": ("SmolVLM: decoding, float32", "tokens", "transformers"),
    "decode_int8": ("SmolVLM: decoding, 8-bit", "tokens", "llama.cpp"),
    "lora": ("SmolVLM: LoRA training", "tokens", "PEFT"),
}
BFLOAT16 = "_bfloat16"  # Ends the name of a row's second form, which has no peer.


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def machine():
    cpus = Path("/proc/cpuinfo")
    name = cpus.exists() and re.search(r"model name\s*: (.*)", cpus.read_text())
    parts = [f"{cores()} cores of {name[1] if name else platform.machine()}"]
    if jax.default_backend() != "cpu":
        parts.append(f"{jax.device_count()} x {jax.devices()[0].device_kind}")
    if preloaded := os.environ.get("LD_PRELOAD"):
        parts.append(f"{Path(preloaded).name} preloaded")
    return ", ".join([*parts, f"JAX {jax.__version__}"])


def table(rows):
    """Lays out dictionaries that have the same keys."""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def save(folder, name, results, tables):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps(results, indent=1) + "\n")
    (folder / f"{name}.md").write_text(tables + "\n")


def speed_table(results):
    rows = [_row(name, row) for name, row in results["rows"].items()]
    columns = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    filled = [{name: row.get(name, "") for name in columns} for row in rows]
    note = "Brackets hold the quartiles of a ratio over the turns."
    return f"{table(filled)}\n\n{results['machine']}. {note}"


def _speed(row, side):
    speed = row["items"] / row[side]["seconds"]
    return f"{speed:,.{1 if speed >= 10 else 2}f}"


def _ratio(row, side):
    """Above 1, ours is the faster."""
    low, middle, high = np.percentile(
        np.divide(row[side]["each"], row["ours"]["each"]), [25, 50, 75]
    )
    return f"**{middle:.2f}x** ({low:.2f} to {high:.2f})"


def _share(row):
    """Our rate of useful arithmetic, over that of the square product in the same turn."""
    ours, square = (np.array(row[side]["each"]) for side in ("ours", "matrix"))
    rates = row["matrix"]["flops"] / square
    shares = row["flops"][: len(ours)] / ours / rates
    return f"{np.median(shares):.0%} of {np.median(rates) / 1e9:,.0f} GFLOP/s"


def _row(name, row):
    work, unit, peer = ROWS[name.removesuffix(BFLOAT16)]
    cells = {
        "Work": work + (", bfloat16" if name.endswith(BFLOAT16) else ""),
        "Ours": f"{_speed(row, 'ours')} {unit}/s",
        "Turns": str(len(row["ours"]["each"])),
        "Compiling": f"{row['ours']['compile_seconds']:.1f} s",
    }
    if "before" in row:
        cells |= {"Before": _speed(row, "before"), "Ratio to before": _ratio(row, "before")}
    if "peer" in row:
        busy = (f"{row[side]['busy_cores']:.1f}" for side in ("ours", "peer"))
        cells |= {
            "Peer": f"{peer}: {_speed(row, 'peer')}",
            "Ratio": _ratio(row, "peer"),
            "Busy cores, ours and the peer's": " and ".join(busy),
            "Gap in outputs": f"{row['gap']:.1g}" if "gap" in row else "",
        }
    if "matrix" in row:
        cells["Share of the matrix-product rate"] = _share(row)
    return cells


def scale_table(results):
    rows = [
        {
            "Dialogues": f"{size['dialogues']:,}",
            "Turns": f"{size['turns']:,}",
            "JSON": f"{size['json_gigabytes']:.2f} GB",
            "Preparation": f"{size['preparation_seconds']:.1f} s",
            "Peak memory": f"{size['peak_gigabytes']:.2f} GB",
            "Loader": f"{size['examples_a_second']:,.0f} examples/s",
        }
        for size in results["sizes"]
    ]
    verdicts = (f"{aim}: {'met' if met else 'missed'}." for aim, met in results["targets"].items())
    return f"{table(rows)}\n\n{results['machine']}. {' '.join(verdicts)}"
