"""Reading how an encoder's publisher runs it, and refusing what cannot be reproduced here."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from PIL import Image

from imagechat_jax.core import storage
from imagechat_jax.data.photos import View
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import bert, hub, resnet, siglip

_PROCESSOR = "preprocessor_config.json"
_RESAMPLING = {kind.name.lower(): kind for kind in Image.Resampling}
_POOLING = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


@dataclasses.dataclass(frozen=True)
class TextSettings:
    """How a text becomes a vector. Models store only what differs from these defaults."""

    pad_id: int | None = None  # None is 0 for BERT and 1 for SigLIP.
    max_tokens: int = 64
    lower_case: bool = False
    strip_punctuation: bool = False
    pooling: Literal["mean", "cls"] = "mean"
    # sentence-transformers' Dense modules: each one's folder, activation and weights' digest.
    heads: tuple[tuple[str, str, str], ...] = ()


def departures(settings: Any) -> dict[str, Any]:
    """Returns a dataclass's fields that have no default or differ from it, as JSON holds them."""
    values = ((field, getattr(settings, field.name)) for field in dataclasses.fields(settings))
    return {field.name: _as(list, value) for field, value in values if value != field.default}


def restored(kind: type[hub.Sizes], stored: Mapping[str, Any]) -> hub.Sizes:
    """Undoes `departures`."""
    return hub.sizes(kind, {name: _as(tuple, value) for name, value in stored.items()})


def _as(kind: type, value: Any) -> Any:
    return kind(_as(kind, item) for item in value) if isinstance(value, list | tuple) else value


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns unsupported or malformed settings into a `UserError` that names the encoder."""
    try:
        yield
    except _UnsupportedError as error:
        raise UserError(f"Cannot reproduce {name}: {error}. Name another model.") from None
    except UserError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, ZeroDivisionError) as error:
        raise UserError(
            f"The settings of {name} lack the usual form ({type(error).__name__}: {error}). "
            "Mend its JSON files, or name another model."
        ) from None


class _UnsupportedError(Exception):
    pass


def _require(settings: Mapping[str, Any], **allowed: tuple[Any, ...]) -> None:
    """Refuses settings outside the allowed values. An absent one has its library's default."""
    for name, values in allowed.items():
        if (found := settings.get(name)) is not None and found not in values:
            expected = " or ".join(map(repr, values))
            raise _UnsupportedError(f"its {name} is {found!r}, not {expected}")


def resnet_inputs(source: str) -> tuple[View, resnet.Colours]:
    """Follows timm's or transformers' files. Bare weights get torchvision's recipe."""
    config = hub.read_json(source, hub.CONFIG, optional=True)
    if "architecture" in config:
        return _timm_inputs(config)
    _require(
        config,
        model_type=("resnet",),
        hidden_act=("relu",),
        downsample_in_first_stage=(False,),
        downsample_in_bottleneck=(False,),
    )
    if not (processor := _processor(source, "ConvNext")):
        return View("crop", 224), resnet.Colours()
    size = processor.get("size", 384)
    size = size if isinstance(size, int) else size["shortest_edge"]
    resample = Image.Resampling(processor.get("resample", 3))
    view = View("whole", size, resample)
    if size < 384:  # ConvNextImageProcessor squashes from this size on.
        view = View("crop", size, resample, int(size / (processor.get("crop_pct") or 0.875)), True)
    mean, std = (processor.get(name, [0.5] * 3) for name in ("image_mean", "image_std"))
    return view, _colours(mean, std)


def _timm_inputs(config: Mapping[str, Any]) -> tuple[View, resnet.Colours]:
    # Relatives such as resnetblur50 have the same weights, and other layers between them.
    if not re.fullmatch(r"(wide_)?resnet\d+(_2)?|resnext\d+_\d+x\d+d", config["architecture"]):
        raise _UnsupportedError(f"{config['architecture']} is no plain ResNet or ResNeXt")
    given = config.get("pretrained_cfg", config)
    _require(config, global_pool=("avg",), model_args=({},))
    _require(given, crop_mode=("center",), interpolation=tuple(_RESAMPLING))
    _, size, width = given.get("input_size", (3, 224, 224))
    _require({"input width": width}, **{"input width": (size,)})
    resample = _RESAMPLING[given.get("interpolation", "bicubic")]
    view = View("crop", size, resample, int(size / (given.get("crop_pct") or 0.875)))
    usual = resnet.Colours()
    return view, _colours(given.get("mean", usual.mean), given.get("std", usual.std))


def _colours(mean: Any, std: Any) -> resnet.Colours:
    (r, g, b), (x, y, z) = map(float, mean), map(float, std)
    return resnet.Colours((r, g, b), (x, y, z))


def _processor(source: str, family: str) -> dict[str, Any]:
    processor = hub.read_json(source, _PROCESSOR, optional=True)
    kind = processor.get("image_processor_type") or processor.get("feature_extractor_type", family)
    if not kind.startswith(family):
        raise _UnsupportedError(f"its photos go through a {kind}")
    _require(processor, do_resize=(True,), do_rescale=(True,), do_normalize=(True,))
    _require(processor, rescale_factor=(1 / 255,))
    return dict(processor)


def siglip_view(source: str, sizes: siglip.Sizes) -> View:
    _require_siglip(hub.read_json(source, hub.CONFIG).get("vision_config", {}))
    processor, side = _processor(source, "Siglip"), sizes.image_size
    _require(processor, image_mean=([0.5] * 3,), image_std=([0.5] * 3,))
    _require(processor, size=({"height": side, "width": side},))
    return View("whole", side, Image.Resampling(processor.get("resample", 3)))


def _require_siglip(tower: Mapping[str, Any]) -> None:
    _require(tower, hidden_act=("gelu_pytorch_tanh",), layer_norm_eps=(1e-6,))


def siglip_text(source: str) -> TextSettings:
    _require_siglip(hub.read_json(source, hub.CONFIG).get("text_config", {}))
    options = hub.read_json(source, "tokenizer_config.json", optional=True)
    _require(options, padding_side=("right",))
    pad_id = _pad_id(hub.read_json(source, "tokenizer.json"), options)
    return TextSettings(
        None if pad_id == 1 else pad_id,
        lower_case=options.get("do_lower_case", False),
        # Its tokenizer.json keeps "/", "<" and ">", unlike the tokenizer that it was trained with.
        strip_punctuation=options.get("tokenizer_class") == "SiglipTokenizer",
    )


def bert_text(source: str) -> TextSettings:
    config = hub.read_json(source, hub.CONFIG)
    _require(config, position_embedding_type=("absolute",), is_decoder=(False,))
    _require(config, hidden_act=tuple(bert.ACTIVATIONS))
    options = hub.read_json(source, "tokenizer_config.json", optional=True)
    tokenizer = hub.read_json(source, "tokenizer.json")
    normalizer = tokenizer.get("normalizer") or {}
    if normalizer.get("type") == "BertNormalizer":  # transformers would overrule tokenizer.json.
        _require(options, do_lower_case=(normalizer["lowercase"],))
    settings = TextSettings(_pad_id(tokenizer, options) or None)
    modules = hub.read_json(source, "modules.json", optional=True)
    return _with_modules(settings, source, modules) if modules else settings


def _pad_id(tokenizer: Mapping[str, Any], options: Mapping[str, Any]) -> int | None:
    """Returns the tokenizer's pad id. That of config.json is often another tokenizer's."""
    token = options.get("pad_token")
    token = token["content"] if isinstance(token, dict) else token
    added = {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    return added.get(token, (tokenizer.get("padding") or {}).get("pad_id"))


def _with_modules(settings: TextSettings, source: str, modules: Any) -> TextSettings:
    """Follows sentence-transformers. Every vector is normalised, so that module changes nothing."""
    kinds = " ".join(module["type"].rpartition(".")[2] for module in modules)
    if not re.fullmatch("Transformer Pooling( Dense)*( Normalize)?", kinds) or modules[0]["path"]:
        raise _UnsupportedError(f"its modules are {kinds}, from {modules[0]['path'] or 'its root'}")
    pooling = hub.read_json(source, f"{modules[1]['path']}/{hub.CONFIG}")
    modes = [_POOLING.get(k, k) for k, on in pooling.items() if "pooling_mode_" in k and on]
    mode: Any = pooling.get("pooling_mode") or " and ".join(modes)
    _require({"pooling": mode}, pooling=("mean", "cls"))
    prompts = hub.read_json(source, "config_sentence_transformers.json", optional=True)
    if prompts.get("prompts", {}).get(prompts.get("default_prompt_name")):
        raise _UnsupportedError("it puts a prompt before every text")
    heads = []
    for folder in (module["path"] for module in modules if module["type"].endswith("Dense")):
        activation = hub.read_json(source, f"{folder}/{hub.CONFIG}")["activation_function"]
        activation = activation.rpartition(".")[2]
        _require({"activation": activation}, activation=tuple(bert.HEAD_ACTIVATIONS))
        weights = hub.locate(source, f"{folder}/{hub.WEIGHTS}")
        heads.append((folder, activation, storage.file_digest(weights)))
    options = hub.read_json(source, "sentence_bert_config.json", optional=True)
    return dataclasses.replace(
        settings,
        max_tokens=min(options.get("max_seq_length") or 64, settings.max_tokens),
        lower_case=options.get("do_lower_case", False),
        pooling=mode,
        heads=tuple(heads),
    )
