"""Pooled features from timm's and transformers' ResNets. timm uses torchvision's key names."""

import json
import sys
from pathlib import Path

import torch
import transformers
import vision
from PIL import Image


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
    pixels, pooled = vision.preprocess(photo), {}
    name = "microsoft/resnet-50"
    processor = transformers.ConvNextImageProcessorPil.from_pretrained(name)
    given = processor(Image.open(photo), return_tensors="pt")
    pooled[name] = transformers.ResNetModel.from_pretrained(name).eval()(**given).pooler_output

    timm, _ = vision.install()
    name = "timm/resnet50.a1_in1k"
    model = timm.create_model(f"hf-hub:{name}", True, num_classes=0).eval()
    settings = timm.data.resolve_model_data_config(model)
    resample = Image.Resampling[settings["interpolation"].upper()]
    pooled[name] = model(vision.preprocess(photo, int(224 / settings["crop_pct"]), resample))
    for name in ("resnet18", "resnet152", "resnext50_32x4d"):
        model = with_random_statistics(timm.create_model(name, num_classes=0).eval())
        torch.save(model.state_dict(), folder / f"{name}.pth")
        pooled[name] = model(pixels)

    shapes = {}
    for name in json.loads((folder / "hub_names.json").read_text()):
        with torch.device("meta"):
            if "32x48d" in name:  # timm lacks this width.
                model = timm.create_model("resnext101_32x32d", base_width=48)
            else:
                model = timm.create_model(name.removeprefix("timm/"))
        shapes[name] = {key: value.shape for key, value in model.state_dict().items()}
    pooled = {name: features.flatten().tolist() for name, features in pooled.items()}
    (folder / "outputs.json").write_text(json.dumps({"pooled": pooled, "shapes": shapes}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
