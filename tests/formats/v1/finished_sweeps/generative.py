from imagechat_jax import load_config


def get_config():
    return load_config("generative:smoke")


def sweep(config):
    tiny = {"train.steps": 2, "model.encoder.width": 8, "model.encoder.feed_forward": 8}
    yield tiny
    yield tiny | {"decoding.width": 1}
