"""A paper-size model for a TPU slice: `retrieval` or `generative`. It is no sweep.

imagechat train --config=configs/tpu_slice.py:retrieval --config.data.source=DIR --workdir=DIR
"""

from imagechat_jax import load_config


def get_config(model="retrieval"):
    config = load_config(f"{model}:paper")
    config.train.dtype = "bfloat16"
    if model == "retrieval":
        config.train.batch_size = 512  # The paper's 500 would be padded to fill the devices.
    return config
