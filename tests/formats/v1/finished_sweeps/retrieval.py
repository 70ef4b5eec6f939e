from imagechat_jax import load_config


def get_config():
    return load_config("retrieval:smoke")


def sweep(config):
    yield {"train.steps": 2, "model.encoder.layers": 0, "index_replies": 0}
