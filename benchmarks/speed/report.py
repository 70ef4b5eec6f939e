"""The results as Markdown."""

import json
import os
import platform
import re
from pathlib import Path

import jax
import numpy as np

# Each row's work, unit, peer, and the ratio aimed at.
ROWS = {
    "retrieval": ("Retrieval training, paper size, batch 500", "examples", "ParlAI", 4),
    "generative": ("Generative training, paper size, batch 32", "examples", "ParlAI", 2.5),
    "beam": ("Beam 2 with trigram blocking", "replies", "ParlAI", 1.8),
    "resnet": ("ResNet-50 features from JPEG files", "photos", "PyTorch", 1),
    "search": ("Top 10 of 356,000 replies", "queries", "FAISS", 1),
}


def machine():
    cpus = Path("/proc/cpuinfo")
    name = cpus.exists() and re.search(r"model name\s*: (.*)", cpus.read_text())
    cores = len(os.sched_getaffinity(0)) if cpus.exists() else os.cpu_count()
    parts = [f"{cores} cores of {name[1] if name else platform.machine()}"]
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
    rates, rows = results["matrix_rates"], results["rows"]
    best = max(rates["float32"], rates.get("float32_peer", 0))
    parts = [
        table([_float32_row(name, row, best) for name, row in rows.items()]),
        f"{results['machine']}. Shares are of a float32 product's {best / 1e9:,.0f} GFLOP/s.",
    ]
    if halved := {name: row for name, row in rows.items() if "bfloat16" in row}:
        parts += [
            table([_bfloat16_row(name, row, rates["bfloat16"]) for name, row in halved.items()]),
            f"Utilisation is of a bfloat16 product's {rates['bfloat16'] / 1e9:,.0f} GFLOP/s.",
        ]
    return "\n\n".join(parts)


def _speed(row, side):
    return f"{row['items'] / row[side]['seconds']:,.1f}"


def _share(row, side, rate):
    return f"{row['flops'] / row[side]['seconds'] / rate:.0%}"


def _float32_row(name, row, rate):
    work, unit, peer, target = ROWS[name]
    cells = {
        "Work": work,
        "Ours": f"{_speed(row, 'ours')} {unit}/s",
        "Our share": _share(row, "ours", rate),
        "Compiling": f"{row['ours']['compile_seconds']:.1f} s",
    }
    if "peer" not in row:
        return cells
    ratio = row["peer"]["seconds"] / row["ours"]["seconds"]
    low, high = np.percentile(np.divide(row["peer"]["each"], row["ours"]["each"]), [25, 75])
    return cells | {
        "Peer": f"{peer}: {_speed(row, 'peer')}",
        "Peer's share": _share(row, "peer", rate),
        "Ratio": f"**{ratio:.2f}x** ({low:.2f} to {high:.2f})",
        "Target": f"{target}x, {'met' if ratio >= target else 'missed'}",
    }


def _bfloat16_row(name, row, rate):
    work, unit, *_ = ROWS[name]
    return {
        "Work": work,
        "Ours in bfloat16": f"{_speed(row, 'bfloat16')} {unit}/s",
        "Utilisation": _share(row, "bfloat16", rate),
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
