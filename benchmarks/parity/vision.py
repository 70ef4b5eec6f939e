"""Stands in for torchvision, whose build must match PyTorch's and has no small CPU one on PyPI.

timm's ResNets have its layers and key names. The transforms follow its rounding.
"""

import functools
import sys
from unittest import mock

import numpy as np
import torch
from PIL import Image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def resize(image, short, resample=Image.Resampling.BILINEAR):
    size = [int(short * side / min(image.size)) for side in image.size]
    return image.resize(size, resample)


def center_crop(image, size):
    left, top = (round((side - size) / 2) for side in image.size)
    return image.crop((left, top, left + size, top + size))


def to_tensor(image):
    return torch.tensor(np.asarray(image)).permute(2, 0, 1) / 255


def normalize(pixels, mean, std):
    return (pixels - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]


def preprocess(photo, short=256, resample=Image.Resampling.BILINEAR):
    image = center_crop(resize(Image.open(photo).convert("RGB"), short, resample), 224)
    return normalize(to_tensor(image), MEAN, STD)[None]


def install():
    """Returns timm, and a module `torchvision` that has as much as ParlAI's ImageLoader uses."""
    for name in ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets"):
        sys.modules[f"torchvision{name}"] = mock.MagicMock()
    import timm

    torchvision = sys.modules["torchvision"]
    transforms = torchvision.transforms = sys.modules["torchvision.transforms"]
    transforms.Resize = lambda short: functools.partial(resize, short=short)
    transforms.CenterCrop = lambda size: functools.partial(center_crop, size=size)
    transforms.ToTensor = lambda: to_tensor
    transforms.Normalize = lambda **moments: functools.partial(normalize, **moments)
    transforms.Compose = lambda steps: lambda x: functools.reduce(lambda x, f: f(x), steps, x)
    return timm, torchvision
