"""A whole task, with its own data, model, metric and way of chatting: naming a photo's colour.

imagechat train --config=examples/colour_task.py --workdir=runs/colours
imagechat evaluate --plugin=examples/colour_task.py --model=runs/colours
imagechat chat PHOTO --plugin=examples/colour_task.py --model=runs/colours

It trains on drawn swatches. For photos, give --config.data.source=DIR of SPLIT/COLOUR/*.jpg.
"""

from pathlib import Path

import numpy as np
from flax import linen as nn
from PIL import Image, ImageColor

import imagechat_jax
from imagechat_jax import Examples, LossOutput, UserError

COLOURS = ("red", "green", "blue", "yellow", "purple", "orange")
SWATCHES = {"train": 300, "valid": 60, "test": 90}
SIZE = 8


def pixels(photo):
    return np.asarray(photo.convert("RGB").resize((SIZE, SIZE)), np.float32) / 255


def draw_swatches(count):
    random = np.random.RandomState(count)
    labels = random.randint(len(COLOURS), size=count)
    means = np.array([ImageColor.getrgb(name) for name in COLOURS])[labels] / 255
    photos = random.normal(means[:, None, None], 0.3, (count, SIZE, SIZE, 3)).clip(0, 1)
    return Examples({"photo": photos.astype(np.float32), "label": labels})


def read_photos(folder):
    if not (paths := sorted(folder.glob("*/*.jpg"))):
        return None
    if unknown := {path.parent.name for path in paths} - set(COLOURS):
        raise UserError(f"{folder / min(unknown)} names no colour. Use {', '.join(COLOURS)}.")
    photos = np.stack([pixels(Image.open(path)) for path in paths])
    labels = np.array([COLOURS.index(path.parent.name) for path in paths])
    return Examples({"photo": photos, "label": labels})


class Classifier(nn.Module):
    width: int

    @nn.compact
    def __call__(self, batch):
        x = nn.relu(nn.Dense(self.width)(batch["photo"] - 0.5)).mean(axis=(1, 2))
        return nn.Dense(len(COLOURS))(x)


class ColourNamer:
    """It has `replies`, so `chat`, `Chatbot` and the page can use it."""

    def __init__(self, part):
        self.part = part

    def replies(self, photo, style, history):
        if photo is None:
            return ["Show me a photo."]
        examples = Examples({"photo": pixels(photo)[None]})
        (logits,) = imagechat_jax.predict(self.part.task.apply, self.part.variables, examples)
        return [f"It looks {COLOURS[n]} to me." for n in np.argsort(-logits)]


@imagechat_jax.register("task", "colours")
class Colours(imagechat_jax.Task):
    goal = "accuracy"

    def build_module(self):
        return Classifier(self.config.model.width)

    def examples(self, split, data):
        if data.source == "synthetic":
            return draw_swatches(SWATCHES[split]) if split in SWATCHES else None
        return read_photos(Path(data.source, split))

    def loss(self, variables, batch, key):
        logits, updated = self.apply_in_training(variables, key, batch)
        losses = imagechat_jax.nn.token_losses(logits, batch["label"])
        return LossOutput(imagechat_jax.nn.masked_mean(losses, batch["mask"]), {}, updated)

    def validate(self, variables, examples):
        guesses = imagechat_jax.predict(self.apply, variables, examples).argmax(axis=1)
        right = 100.0 * (guesses == examples.columns["label"])
        accuracy, interval = imagechat_jax.metrics.mean_interval(right, None)
        return {"accuracy": accuracy, "accuracy_interval": interval}

    @classmethod
    def serve(cls, model):
        return ColourNamer(model.only_part())


@imagechat_jax.register("preset", "colours")
def get_config():
    config = imagechat_jax.base_config("colours", batch_size=32, steps=60, learning_rate=0.05)
    config.data.source = "synthetic"
    config.model = {"width": 16}
    return config
