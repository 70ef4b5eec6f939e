"""Prints how much of each slice config's batches is real tokens, on 16 virtual devices.

    python benchmarks/speed/fill.py [--data DIR] [--vlm_data DIR --vlm_images DIR] [--vlm_base NAME]

By default the dialogues are made up and the base is the tiny one. No model runs. The status is 1
if a share of tokens is not over 80%. See docs/scaling.md.
"""

import argparse
import dataclasses
import sys
import tempfile
from pathlib import Path

import jax
import made_up
import numpy as np
import report

from imagechat_jax import registry
from imagechat_jax.core import configs, sharding
from imagechat_jax.core.sections import changed
from imagechat_jax.data.examples import BatchSchedule, host_step

DEVICES, STEPS, MIN_SHARE = 16, 40, 0.8
SLICE = Path(__file__).parents[2] / "configs/tpu_slice.py"


def slice_configs(data, vlm_data="", vlm_images="", vlm_base="tiny"):
    dialogues = {"data.source": data, "inputs.photo": False}  # Photos move no token.
    chats = {"data.source": vlm_data or data, "data.images": vlm_images, "model.base": vlm_base}
    found = {
        f"{SLICE.name}:{name}": changed(configs.load(f"{SLICE}:{name}"), dialogues)
        for name in ("retrieval", "generative")
    }
    return {**found, "vlm:full": changed(configs.load("vlm:full"), chats)}


def shares(config, mesh):
    """Returns the share of places that hold a token: in all, and on the emptiest device.

    An epoch's last batch is left out if it is short, since its size depends on the data's.
    """
    task = registry.lookup("task", config.task).prepare(config, None)
    examples = task.examples("train", config.data)
    plan = BatchSchedule.of(config, len(examples), examples.mixture)
    columns, found = dict(examples.columns), {}
    tiles = columns.pop("tiles", None)  # They are counted, and need no decoding.
    if tiles and (is_shown := tiles.index >= 0).any():
        found["tiles"] = is_shown.mean()
    examples = dataclasses.replace(examples, columns=columns)
    whole = (step for step in range(STEPS) if len(plan.rows(step)) == plan.batch_size)
    by_device = [
        is_real.reshape(mesh.size, -1)
        for step in whole
        for is_real in _tokens(host_step(examples, plan, step, mesh))
    ]
    each = np.concatenate(by_device, axis=1).mean(axis=1)
    return {**found, "batch": plan.batch_size, "tokens": each.mean(), "emptiest": each.min()}


def _tokens(batch):
    """Yields which places hold a token, for each packed array. A photo's places count."""
    if "ends" in batch:
        yield (batch["ends"] > 0) & batch["mask"][:, None]
    yield from (indices >= 0 for name, indices in batch.items() if name.endswith("_indices"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder of dialogues")
    parser.add_argument("--vlm_data", default="", help="other data for vlm:full")
    parser.add_argument("--vlm_images", default="", help="the folder of its photos")
    parser.add_argument("--vlm_base", default="tiny", help="whose tokenizer vlm:full takes")
    arguments = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.data:
            made_up.write_dialogues(Path(folder), 2000, ["train"])
            arguments.data = folder
        chosen = slice_configs(**vars(arguments))
        results = {name: shares(config, sharding.make_mesh()) for name, config in chosen.items()}
    rows = [
        {
            "Config": name,
            "Batch": str(found["batch"]),
            "Real tokens": f"{found['tokens']:.1%}",
            "On the emptiest device": f"{found['emptiest']:.1%}",
            "Real tiles": f"{found['tiles']:.1%}" if "tiles" in found else "",
        }
        for name, found in results.items()
    ]
    print(report.table(rows))
    return int(any(found["tokens"] <= MIN_SHARE for found in results.values()))


if __name__ == "__main__":
    sys.exit(main())
