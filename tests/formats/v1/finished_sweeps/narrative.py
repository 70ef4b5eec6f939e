from imagechat_jax import load_config


def get_config():
    return load_config("narrative:smoke")


def sweep(config):
    yield {"parts": ("mentions",), "mentions.train.steps": 2}
