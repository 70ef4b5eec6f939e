"""The shortest sweep: any dialogue preset at three learning rates.

imagechat sweep run --config=configs/learning_rate.py:retrieval:smoke --workdir=runs/rates
"""

from imagechat_jax import load_config


def get_config(preset="retrieval:small"):
    return load_config(preset)


def sweep(config):
    for factor in (0.25, 1, 4):
        yield {"train.learning_rate": factor * config.train.learning_rate}
