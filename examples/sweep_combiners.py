"""The gated combiner against the two built-in ones.

imagechat sweep run --plugin=examples/gated_combiner.py \
    --config=examples/sweep_combiners.py:smoke --seeds=3 --workdir=runs/combiners
"""

import imagechat_jax


def get_config(variant="small"):
    return imagechat_jax.load_config(f"retrieval:{variant}")


def sweep(config):
    for combiner in ("sum", "attention", "gated"):
        yield imagechat_jax.SweepRow(combiner, {"model.combiner": combiner})
