"""Our networks against what transformers and ParlAI gave, from the same files. See record.py."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import traverse_util
from ml_collections import ConfigDict

from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.nn import transformer
from imagechat_jax.parlai import weights as parlai
from imagechat_jax.pretrained import backbones, encoders, hub, sentences
from imagechat_jax.systems.generative.model import Generator
from imagechat_jax.systems.retrieval.model import TextEncoder
from imagechat_jax.text.vocabulary import START

RECORDED = Path(__file__).parent / "recorded"
THEIRS = json.loads((RECORDED / "outputs.json").read_text())
TEXTS, PHOTO = THEIRS["texts"], open_photo(RECORDED / "photo.png")
PROCESSOR = "preprocessor_config.json"


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def modules(*kinds):
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
    return [{"type": f"sentence_transformers.models.{k}", "path": paths.get(k, k)} for k in kinds]


def pooled_by(**settings):
    return {"modules.json": modules("Transformer", "Pooling"), "1_Pooling/config.json": settings}


@pytest.fixture
def edited(tmp_path):
    """Returns a copy of a recorded model, with changes to its JSON files."""

    def edit(name, changes):
        folder = shutil.copytree(RECORDED / name, tmp_path / name)
        for file, new in changes.items():
            path = folder / file
            path.parent.mkdir(exist_ok=True)
            is_merged = path.exists() and isinstance(new, dict)
            path.write_text(json.dumps(json.loads(path.read_text()) | new if is_merged else new))
        return str(folder)

    return edit


def stored(encoder):
    return json.loads(json.dumps(encoder.describe()))


@pytest.mark.parametrize("name", ["siglip", "resnet"])
def test_a_backbone_sees_a_photo_as_transformers_does(name):
    ours = backbones.reopen(stored(backbones.load(str(RECORDED / name))))([PHOTO])
    for output in THEIRS[name].keys() - {"text"}:
        assert_close(ours[output], THEIRS[name][output])


def test_siglips_text_tower():
    tower = backbones.reopen(stored(backbones.load(str(RECORDED / "siglip")))).text_tower
    assert_close(tower.encode(TEXTS), unit(THEIRS["siglip"]["text"]))


@pytest.mark.parametrize(
    "output, changes",
    [
        ("mean", {}),
        ("gelu_mean", {"config.json": {"hidden_act": "gelu"}, **pooled_by(pooling_mode="mean")}),
        (
            "cls_dense",
            pooled_by(pooling_mode_cls_token=True, pooling_mode_mean_tokens=False)
            | {"modules.json": modules("Transformer", "Pooling", "Dense", "Normalize")},
        ),
    ],
)
def test_bert_alone_in_batches_and_from_the_cache(edited, output, changes):
    encoder = sentences.reopen(stored(sentences.open_encoder(edited("bert", changes))))
    theirs = unit(THEIRS["bert"][output])
    assert_close(encoder.encode(TEXTS), theirs)
    assert_close(encoder.encode(TEXTS * 4), np.tile(theirs, (4, 1)))


@pytest.mark.parametrize("variant", ["aiayn", "prelayernorm"])
def test_the_transformer_is_parlais(variant):
    theirs = {name: np.array(values) for name, values in THEIRS[variant].items()}
    sizes = transformer.Sizes(12, 2, 3, 20, pre_norm=variant == "prelayernorm")
    config = ConfigDict({"inputs": {"photo": False}, "model": {"encoder": vars(sizes)}})
    weights = parlai.Weights(hub.read_weights(str(RECORDED / variant)))
    params = parlai.generator(weights, config, np.arange(13))["params"]
    batch = {name: theirs[name].astype(int) for name in ("source", "target")}
    with jax.default_matmul_precision("highest"):
        logits, _ = jax.jit(Generator(13, sizes, sizes, None).apply)({"params": params}, batch)
        encoder = {"params": {"words": params["words"], "stack": params["encoder"]}}
        mean = jax.jit(TextEncoder(13, sizes).apply)(encoder, batch["source"], None)
    assert_close(np.delete(logits, START, -1), np.delete(theirs["logits"], START, -1))
    assert_close(mean, theirs["mean"])


@pytest.mark.parametrize("name", ["bert", "siglip"])
def test_lora_starts_as_the_base_and_equals_a_merged_kernel(name):
    encoder = sentences.open_encoder(str(RECORDED / name))
    (base, variables), ids = encoder.network, encoder.tokens(TEXTS)
    tuned, given = base.clone(lora_rank=2), traverse_util.flatten_dict(variables)
    start = traverse_util.flatten_dict(jax.jit(tuned.init)(jax.random.key(0), ids)) | given

    def run(module, flat):
        return encoders.run(module, traverse_util.unflatten_dict(flat), ids)["pooled"]

    assert_close(run(tuned, start), run(base, given))
    moved, merged, random = dict(start), dict(given), np.random.RandomState(0)
    for *layer, _ in (path for path in start if path[-1] == "lora_up"):
        moved[*layer, "lora_up"] = up = random.randn(2, 12).astype(np.float32)
        merged[*layer, "kernel"] += np.asarray(start[*layer, "lora_down"]) @ up
    assert_close(run(tuned, moved), run(base, merged))
    assert np.abs(run(tuned, moved) - run(base, given)).max() > 0.05


def test_timms_settings_are_followed(edited):
    given = {"input_size": [3, 64, 64], "interpolation": "bicubic", "crop_pct": 0.95}
    config = {"architecture": "resnet18", "pretrained_cfg": given | {"mean": [0.5, 0.5, 0.5]}}
    name = edited("resnet", {"config.json": config})
    assert backbones.load(name).identity == {
        "weights": hub.weights_digest(name),
        **{"framing": "crop", "size": 64, "resample": 3, "short_side": 67, "mean": [0.5] * 3},
    }
    assert backbones.load(name, "whole", 96).view.resample == 3


def test_siglips_tokenizers_clean_the_text_first(edited):
    options = {"tokenizer_class": "SiglipTokenizer", "do_lower_case": True}
    encoder = sentences.open_encoder(edited("siglip", {"tokenizer_config.json": options}))
    assert encoder.tokens(["A / DOG"]).tolist() == [[4, 5, 1, 3, 3, 3, 3, 3, 3]]


@pytest.mark.parametrize(
    "name, changes, told",
    [
        ("bert", pooled_by(pooling_mode_max_tokens=True), "pooling is .*max"),
        ("bert", pooled_by(pooling_mode_cls_token=True, pooling_mode_mean_tokens=True), "cls and"),
        ("bert", {"modules.json": modules("Transformer", "Pooling", "LayerNorm")}, "LayerNorm"),
        ("bert", {"modules.json": [{}]}, "lack the usual form"),
        ("bert", {"config.json": {"position_embedding_type": "relative_key"}}, "relative_key"),
        ("bert", {"config.json": {"hidden_act": "silu"}}, "silu"),
        ("bert", {"config.json": {"intermediate_size": 21}}, "do not fit"),
        ("siglip", {"config.json": {"vision_config": {"hidden_act": "relu"}}}, "relu"),
        ("siglip", {PROCESSOR: {"image_mean": [0.4, 0.5, 0.5]}}, "image_mean"),
        ("resnet", {PROCESSOR: {"do_normalize": False}}, "do_normalize"),
        ("resnet", {PROCESSOR: {"image_processor_type": "BitImageProcessor"}}, "BitImage"),
        ("resnet", {"config.json": {"downsample_in_bottleneck": True}}, "downsample"),
        ("resnet", {"config.json": {"architecture": "resnetblur50"}}, "resnetblur50"),
        ("resnet", {"config.json": {"architecture": "resnet18", "crop_mode": "border"}}, "border"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(edited, name, changes, told):
    with pytest.raises(UserError, match=told):
        (sentences.open_encoder if name == "bert" else backbones.load)(
            edited(name, changes)
        ).build()


def test_a_version_1_record_keeps_the_fixed_recipe():
    def record(name, **identity):
        weights = hub.weights_digest(str(RECORDED / name))
        return {"name": str(RECORDED / name), "identity": {"weights": weights, **identity}}

    old = record("resnet", framing="crop", size=224, resample=2)
    resnet = backbones.reopen(old)
    assert resnet.identity == old["identity"] and resnet.network[0].colours.mean[0] == 0.485
    siglip = backbones.reopen(record("siglip", framing="whole", size=18, resample=3))
    assert siglip.view.resample == 3
    assert siglip.text_tower.tokens(["dog"]).tolist() == [[5, *[1] * 8]]
    assert sentences.reopen(record("bert")).tokens(["dog"]).tolist() == [[0, 5, 1, *[0] * 6]]

    # So does a run that goes on from that model, or that was begun with it.
    for preprocessing, inherited in (("published", old), ("fixed", None)):
        section = ConfigDict({"name": old["name"], "preprocessing": preprocessing})
        made = encoders.record_for(section, backbones.load, inherited)
        assert made.keys() <= {"name", "identity", "shapes"} and made["identity"] == old["identity"]
