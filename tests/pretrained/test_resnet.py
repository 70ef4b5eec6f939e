"""A tiny ResNeXt under torchvision's key names, against plain NumPy."""

import jax
import numpy as np
from flax import linen as nn
from numpy.lib.stride_tricks import sliding_window_view

from imagechat_jax.pretrained import resnet


def windows(x, size, stride):
    padded = np.pad(x, ((0, 0), *[(size // 2, size // 2)] * 2))
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def reference(pixels, random):
    """Draws each weight as it is needed. Returns the pooled features and the weights."""
    weights = {}

    def unit(x, conv, norm, channels, size=1, stride=1, groups=1):
        shape = (channels, len(x) // groups, size, size)
        kernel = weights[f"{conv}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        pairs = zip(np.split(kernel, groups), np.split(x, groups), strict=True)
        y = [np.einsum("ocij,chwij->ohw", k, windows(part, size, stride)) for k, part in pairs]
        names = ("weight", "running_var", "bias", "running_mean")
        drawn = [*random.uniform(0.5, 1.5, (2, channels)), *random.normal(0, 0.2, (2, channels))]
        weights.update({f"{norm}.{name}": value for name, value in zip(names, drawn, strict=True)})
        scale, var, bias, mean = np.array(drawn)[..., None, None]
        return (np.concatenate(y) - mean) / np.sqrt(var + 1e-5) * scale + bias

    x = ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    x = windows(unit(x, "conv1", "bn1", 4, 7, 2).clip(0), 3, 2).max((3, 4))
    for stage in range(4):
        at, width, stride = f"layer{stage + 1}.0.", 8 * 2**stage, 2 if stage else 1
        y = unit(x, f"{at}conv1", f"{at}bn1", width).clip(0)
        y = unit(y, f"{at}conv2", f"{at}bn2", width, 3, stride, groups=2).clip(0)
        y = unit(y, f"{at}conv3", f"{at}bn3", 2 * width)
        x = (y + unit(x, f"{at}downsample.0", f"{at}downsample.1", 2 * width, 1, stride)).clip(0)
    return x.mean((1, 2)), weights


def test_pooled_features_match():
    random = np.random.RandomState(0)
    pixels = random.randint(256, size=(50, 64, 3)).astype(np.uint8)
    expected, weights = reference(pixels, random)
    module, variables = resnet.from_torch(weights)
    pooled = jax.jit(module.apply)(variables, pixels[None])["pooled"][0]
    np.testing.assert_allclose(pooled, expected, atol=1e-4 * expected.max())


def test_max_pool_is_flaxs_for_odd_and_even_sides():
    x = np.random.RandomState(0).randn(2, 7, 6, 3).astype(np.float32)
    expected = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
    np.testing.assert_array_equal(jax.jit(resnet.max_pool)(x), expected)
