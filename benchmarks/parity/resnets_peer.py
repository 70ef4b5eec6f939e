"""Pooled features from timm's and transformers' ResNets. timm uses torchvision's key names."""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file


def preprocess(photo):
    """The ImageNet recipe, with torchvision's rounding of the size and of the crop."""
    image = Image.open(photo).convert("RGB")
    size = [int(256 * side / min(image.size)) for side in image.size]
    left, top = (round((side - 224) / 2) for side in size)
    image = image.resize(size, Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]


def import_timm():
    """Its ResNets need no torchvision, whose build has to match torch's exactly."""
    for name in ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets"):
        sys.modules[f"torchvision{name}"] = mock.MagicMock()
    import timm

    return timm


def with_random_statistics(model):
    """A new batch norm is the identity or zero, which would hide a mix-up."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.uniform_(0.3, 0.9)
            layer.running_var.uniform_(0.5, 1.5)
            layer.bias.normal_(0, 0.1)
            layer.running_mean.normal_(0, 0.1)
    return model


@torch.no_grad()
def main(folder, photo):
    torch.manual_seed(0)
    pixels, pooled = preprocess(photo), {}
    name = "microsoft/resnet-50"
    pooled[name] = transformers.ResNetModel.from_pretrained(name).eval()(pixels).pooler_output

    timm = import_timm()
    name = "timm/resnet50.a1_in1k"
    pooled[name] = timm.create_model(f"hf-hub:{name}", True, num_classes=0).eval()(pixels)
    for name in ("resnet18", "resnet152", "resnext50_32x4d"):
        model = with_random_statistics(timm.create_model(name, num_classes=0).eval())
        (folder / name).mkdir()
        save_file(model.state_dict(), folder / name / "model.safetensors")
        pooled[name] = model(pixels)

    shapes = {}
    layouts = {"resnet101": {}, "resnext101_32x48d": {"cardinality": 32, "base_width": 48}}
    for name, options in layouts.items():
        with torch.device("meta"):
            model = timm.models.ResNet(timm.models.resnet.Bottleneck, (3, 4, 23, 3), **options)
        shapes[name] = {key: value.shape for key, value in model.state_dict().items()}
    pooled = {name: features.flatten().tolist() for name, features in pooled.items()}
    (folder / "outputs.json").write_text(json.dumps({"pooled": pooled, "shapes": shapes}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
