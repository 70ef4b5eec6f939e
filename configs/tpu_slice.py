"""A paper-size model for a TPU slice of 16 devices: `retrieval` or `generative`. It is no sweep.

imagechat train --config=configs/tpu_slice.py:retrieval --config.data.source=DIR --workdir=DIR

For a larger slice, set `train.batch_size` to 32 examples a device.
"""

from imagechat_jax import UserError, load_config


def get_config(model="retrieval"):
    if model not in ("retrieval", "generative"):
        raise UserError(f"tpu_slice.py has retrieval and generative, and no {model!r}.")
    config = load_config(f"{model}:paper")
    config.train.dtype = "bfloat16"
    # Retrieval's 500 would be padded, and the generator's 32 pack into fewer rows than devices.
    config.train.batch_size = 512
    if model == "generative":
        config.train.learning_rate *= 4  # The square root of the batch's growth. It is untuned.
    return config
