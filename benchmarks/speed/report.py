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


def speed_tables(results):
    rows = results["rows"]
    parts = [table([_row(name, row) for name, row in rows.items()]), f"{results['machine']}."]
    if any(row.keys() & {"peer", "before"} for row in rows.values()):
        parts[-1] += " Brackets hold the quartiles of a ratio over pairs of calls."
    if halved := {name: row for name, row in rows.items() if "bfloat16" in row}:
        rate = results["bfloat16_rate"]
        parts += [
            table([_bfloat16_row(name, row, rate) for name, row in halved.items()]),
            f"Utilisation is of a bfloat16 product's {rate / 1e9:,.0f} GFLOP/s.",
        ]
    return "\n\n".join(parts)


def _speed(row, side):
    speed = row["items"] / row[side]["seconds"]
    return f"{speed:,.{1 if speed >= 10 else 2}f}"


def _ratio(row, side):
    """Above 1, ours is the faster."""
    low, middle, high = np.percentile(
        np.divide(row[side]["each"], row["ours"]["each"]), [25, 50, 75]
    )
    return f"**{middle:.2f}x** ({low:.2f} to {high:.2f})"


def _row(name, row):
    work, unit, peer = ROWS[name]
    cells = {
        "Work": work,
        "Ours": f"{_speed(row, 'ours')} {unit}/s",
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
        }
    return cells


def _bfloat16_row(name, row, rate):
    work, unit, *_ = ROWS[name]
    return {
        "Work": work,
        "Ours in bfloat16": f"{_speed(row, 'bfloat16')} {unit}/s",
        "Utilisation": f"{row['flops'] / row['bfloat16']['seconds'] / rate:.0%}",
        "Compiling": f"{row['bfloat16']['compile_seconds']:.1f} s",
    }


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
