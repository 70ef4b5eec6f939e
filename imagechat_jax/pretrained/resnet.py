"""ResNet and ResNeXt, in torchvision's layout, with the shape read off the weights."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import traverse_util

from imagechat_jax.errors import UserError
from imagechat_jax.nn.layers import MaskedBatchNorm
from imagechat_jax.pretrained import hub

_OTHER_LAYOUT = "its layout is not that of a plain ResNet, ResNeXt or SigLIP"
_UNUSED = re.compile(r"^(fc|classifier)\.|num_batches_tracked$")
_NORM_PLACES = {
    "weight": ("params", "scale"),
    "bias": ("params", "bias"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "var"),
}

Norm = Callable[[jax.Array], jax.Array]


@dataclasses.dataclass(frozen=True)
class Colours:
    """How pixels from 0 to 1 are normalised. The defaults are ImageNet's."""

    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


def _normalise(x: jax.Array, own: bool, counted: jax.Array | None) -> jax.Array:
    """Adds a `norm` to the module that calls it. All three kinds have the same parameters."""
    if own:
        return nn.InstanceNorm(epsilon=1e-5, use_fast_variance=False, name="norm")(x)
    if counted is None:
        return nn.BatchNorm(use_running_average=True, epsilon=1e-5, name="norm")(x)
    # Padding and missing photos stay out of the statistics, and at zero, so they stay finite.
    cells = jnp.repeat(counted, x.shape[1] * x.shape[2])
    y = MaskedBatchNorm(name="norm")(x.reshape(-1, x.shape[-1]), cells)
    return jnp.where(cells[:, None], y, 0).reshape(x.shape)


def max_pool(x: jax.Array) -> jax.Array:
    """3x3 windows at stride 2. On a CPU, `nn.max_pool` takes four times as long."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    shifted = (x[:, i : i + height : 2, j : j + width : 2] for i in range(3) for j in range(3))
    return functools.reduce(jnp.maximum, shifted)


class ConvNorm(nn.Module):
    """A convolution followed by batch normalisation."""

    channels: int
    size: int = 1
    stride: int = 1
    groups: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, norm: Norm) -> jax.Array:
        if self.size == 1:  # A plain matrix product is the faster kernel on a CPU.
            x = x[:, :: self.stride, :: self.stride]
            x = nn.Dense(self.channels, use_bias=False, name="conv")(x)
        else:
            x = nn.Conv(
                self.channels,
                (self.size, self.size),
                self.stride,
                padding=self.size // 2,
                feature_group_count=self.groups,
                use_bias=False,
                name="conv",
            )(x)
        return norm(x)


class Block(nn.Module):
    """A residual block: a bottleneck if `inner` is set, else two 3x3 convolutions."""

    channels: int
    inner: int | None
    stride: int
    groups: int

    @nn.compact
    def __call__(self, x: jax.Array, norm: Norm) -> jax.Array:
        if self.inner:
            y = nn.relu(ConvNorm(self.inner, name="1")(x, norm))
            y = nn.relu(ConvNorm(self.inner, 3, self.stride, self.groups, name="2")(y, norm))
            y = ConvNorm(self.channels, name="3")(y, norm)
        else:
            y = nn.relu(ConvNorm(self.channels, 3, self.stride, name="1")(x, norm))
            y = ConvNorm(self.channels, 3, name="2")(y, norm)
        if x.shape != y.shape:
            x = ConvNorm(self.channels, 1, self.stride, name="shortcut")(x, norm)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Maps uint8 pixels [B, height, width, 3] to named features.

    `pooled` is [B, channels]. `grid`, `fine` and `finest` are the maps
    [B, height, width, channels] of the last three stages, at strides 32, 16 and 8.
    """

    depths: tuple[int, ...]
    stem: int = 64
    inner: int | None = None  # Width of the first stage's bottlenecks, over all groups.
    groups: int = 1
    own_statistics: bool = False  # Normalise each photo by itself, as ParlAI does.
    colours: Colours = Colours()

    @nn.compact
    def __call__(self, pixels: jax.Array, counted: jax.Array | None = None) -> dict[str, jax.Array]:
        """In training, the photos marked in `counted` [B] make the batch statistics."""
        norm = functools.partial(_normalise, own=self.own_statistics, counted=counted)
        mean, std = np.array([self.colours.mean, self.colours.std], np.float32)
        x = (pixels / 255.0 - mean) / std
        x = nn.relu(ConvNorm(self.stem, 7, 2, name="stem")(x, norm))
        x = max_pool(x)
        maps = []
        for stage, depth in enumerate(self.depths):
            channels = self.stem * 2**stage * (4 if self.inner else 1)
            inner = self.inner and self.inner * 2**stage
            for index in range(depth):
                stride = 2 if stage and not index else 1
                name = f"layer{stage + 1}_{index}"
                x = Block(channels, inner, stride, self.groups, name=name)(x, norm)
            maps.append(x)
        return {"pooled": x.mean((1, 2)), "grid": x, "fine": maps[-2], "finest": maps[-3]}

    @nn.nowrap
    def variable_shapes(self) -> Any:
        return jax.eval_shape(self.init, jax.random.key(0), np.zeros((1, 64, 64, 3), np.uint8))


def _place(key: str) -> tuple[tuple[str, ...], bool] | None:
    """Returns the ConvNorm that a torchvision or transformers key fills, and if as kernel."""
    if found := re.fullmatch(r"(?:layer(\d)\.(\d+)\.)?(conv|bn|downsample\.)(\d)\.\w+", key):
        stage, index, kind, number = found.groups()
        if stage is None:
            return ("stem",), kind == "conv"
        if kind == "downsample.":
            return (f"layer{stage}_{index}", "shortcut"), number == "0"
        return (f"layer{stage}_{index}", number), kind == "conv"
    if found := re.search(r"stages\.(\d)\.layers\.(\d+)\.(?:layer\.(\d)|shortcut)\.", key):
        stage, index, number = found.groups()
        unit = str(int(number) + 1) if number else "shortcut"
        return (f"layer{int(stage) + 1}_{index}", unit), ".convolution." in key
    if "embedder.embedder." in key:
        return ("stem",), ".convolution." in key
    return None


def from_torch(weights: Mapping[str, np.ndarray]) -> tuple[ResNet, dict[str, Any]]:
    """Returns the module and its variables for torchvision, timm or transformers weights.

    It refuses a relative, such as an SE-ResNet, whose further layers would be lost in silence.
    """
    try:
        module, variables = _converted(weights)
    except (KeyError, einops.EinopsError):
        raise UserError(_OTHER_LAYOUT) from None
    needed = [name for name in weights if not _UNUSED.search(name)]
    is_complete = len(needed) == len(jax.tree.leaves(variables))
    if not (is_complete and hub.same_shapes(module.variable_shapes(), variables)):
        raise UserError(_OTHER_LAYOUT)
    return module, variables


def _converted(weights: Mapping[str, np.ndarray]) -> tuple[ResNet, dict[str, Any]]:
    flat: dict[tuple[str, ...], np.ndarray] = {}
    for key, value in weights.items():
        place, leaf = _place(key), key.rpartition(".")[2]
        if place is None or leaf not in _NORM_PLACES:
            continue  # The classifier, or a count of batches.
        path, is_kernel = place
        if is_kernel:
            kernel = einops.rearrange(value, "out c h w -> h w c out")
            flat["params", *path, "conv", "kernel"] = kernel[0, 0] if len(kernel) == 1 else kernel
        else:
            collection, name = _NORM_PLACES[leaf]
            flat[collection, *path, "norm", name] = value
    variables = traverse_util.unflatten_dict(flat)
    params = variables.get("params", {})
    if "stem" not in params or "layer4_0" not in params:
        raise UserError("its weights are not those of a ResNet, a ResNeXt or SigLIP")
    first = params["layer1_0"]
    *_, group_width, inner = first["2"]["conv"]["kernel"].shape
    module = ResNet(
        depths=tuple(sum(name.startswith(f"layer{n}_") for name in params) for n in range(1, 5)),
        stem=params["stem"]["conv"]["kernel"].shape[-1],
        inner=inner if "3" in first else None,
        groups=inner // group_width,
    )
    return module, variables
