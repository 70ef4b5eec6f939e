"""The expected numbers come from ParlAI 1.7.2's agents, given these same files."""

import json
import sys

import numpy as np
import pytest

from imagechat_jax.errors import UserError
from imagechat_jax.parlai import torch_files
from imagechat_jax.parlai.torch_files import load as real_load
from imagechat_jax.training.dialogue_task import Photos
from imagechat_jax.training.model_folder import ModelFolder

SPECIALS = ["__null__", "__start__", "__end__", "__unk__"]
WORDS = ["dog", "a", "Witty", "Shy", "cute", "!", "is", "so"]
GENERATOR_WORDS = [*SPECIALS, *WORDS, "\\n", "__image__", "__no_image__"]
PHOTO = np.linspace(0, 1, 16, dtype=np.float32)
HISTORY = ["a Dog!", "so cute, Witty"]
REPLIES = ["a cute dog", "Witty zebra!"]

SCORES = [7.122775, 4.909793]
SHIFTED_SCORES = [2.075538, 2.000066]
PERPLEXITY = {"with": 29.073893, "without": 26.162331}


@pytest.fixture
def convert(imagechat, tmp_path):
    def run(source, *flags, status=0):
        return imagechat("convert", source, tmp_path / "model", *flags, status=status)

    return run


def scores(result):
    task, variables, *_ = ModelFolder(result["output"]).only_part()
    turns = task.one_turn(Photos(PHOTO[None], np.array([True])), "Shy", HISTORY)
    return task.reply_vectors(variables, REPLIES) @ task.context_vectors(variables, turns)[0]


def test_a_retriever_gives_parlais_scores(checkpoint, convert):
    result = convert(checkpoint())
    assert (result["kind"], result["backbone"]) == ("retrieval", "parlai:resnet18")
    np.testing.assert_allclose(scores(result), SCORES, rtol=1e-4)


def test_the_released_layout_has_shifted_ids_and_perhaps_its_own_positions(checkpoint, convert):
    def edit(weights):
        weights["context_encoder.position_embeddings.weight"] *= 0.5

    words = [*map(str.upper, SPECIALS), "so", "<PAD>", "<UNK>", "dog", "Dog", "Witty", "a", "!"]
    options = {f"dict_{word[2:-2]}token": word.upper() for word in SPECIALS}
    source = checkpoint(
        words=words, rows=8, edit=edit, dict_lower=True, image_mode="none", **options
    )
    result = convert(source, "--image_mode=resnet18")
    np.testing.assert_allclose(scores(result), SHIFTED_SCORES, rtol=1e-4)


def test_a_generator_gives_parlais_perplexity_with_its_image_token(
    checkpoint, convert, imagechat, save, tmp_path
):
    features = save({"seen": PHOTO}, tmp_path / "resnet18_test_features_dict")
    imagechat("convert", features, tmp_path / "features")
    source = checkpoint("generative", GENERATOR_WORDS, label_truncate=6)
    task, variables, *_ = ModelFolder(
        convert(source, f"--backbone={tmp_path}/features")["output"]
    ).only_part()
    dialog = [["Witty", "a dog!"], ["Shy", "so cute zebra"]]
    for name, photo in {"with": "seen", "without": "lost"}.items():
        (tmp_path / "test.json").write_text(json.dumps([{"image_hash": photo, "dialog": dialog}]))
        task.config.data.source = str(tmp_path)
        found = task.validate(variables, task.examples("test", task.config.data))
        assert found["ppl"] == pytest.approx(PERPLEXITY[name], rel=1e-4)
    assert task.vocabulary.decode([5, *task.vocabulary.photo_marks]) == "Dog"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"method": "greedy", "min_length": 0, "block_ngram": 0, "max_length": 256}),
        ({"beam_size": 3, "truncate": 20}, {"method": "beam", "width": 3, "max_length": 20}),
        ({"inference": "nucleus", "topp": 0.5}, {"method": "sample", "top_p": 0.5, "top_k": 0}),
    ],
)
def test_a_generator_keeps_its_way_of_decoding(checkpoint, convert, options, expected):
    result = convert(checkpoint("generative", GENERATOR_WORDS, image_mode="none", **options))
    assert result["backbone"] is None
    assert expected.items() <= ModelFolder(result["output"]).config.decoding.to_dict().items()


def test_image_tokens_and_padding_that_parlai_adds_on_loading_are_expected(checkpoint, convert):
    source = checkpoint("generative", [*SPECIALS, *WORDS, "\\n"], rows=16, fp16=True)
    task, variables, *_ = ModelFolder(convert(source)["output"]).only_part()
    theirs = torch_files.load(source)["model"]["embeddings.weight"]
    np.testing.assert_array_equal(
        variables["params"]["words"][task.vocabulary.photo_marks], theirs[[14, 13]]
    )


def test_styles_take_the_rows_that_parlai_gave_them(checkpoint, convert, tmp_path):
    (tmp_path / "styles.txt").write_bytes(b"\xef\xbb\xbfCalm\r\nTraits\r\nCut short")
    result = convert(checkpoint(), f"--styles={tmp_path}/styles.txt")
    metadata = ModelFolder(result["output"]).only_part().task.metadata
    assert (metadata["styles"], metadata["trained_styles"]) == (["Calm", ""], [0])


def drop(name):
    return lambda weights: weights.pop(name)


def put(name, value):
    return lambda weights: weights.update({name: np.asarray(value, np.float32)})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rows": 11}, "has 12 words, but the checkpoint has vectors for 11"),
        ({"rows": 8}, "has 12 words"),
        ({"image_mode": "raw"}, "Give --image_mode"),
        ({"image_mode": "resnet152"}, "takes 16 features of a photo, and resnet152 gives 2048"),
        ({"image_mode": "resnet18_spatial"}, 'image_mode is "resnet18_spatial"'),
        ({"n_heads": 3}, "divide the width"),
        ({"n_heads": "two"}, "n_heads is 'two'"),
        ({"variant": "xlm", "dict_tokenizer": "bpe"}, 'not "aiayn" or "prelayernorm"; dict_tok'),
        ({"edit": drop("text_encoder.layers.0.norm2.bias")}, "lacks text_encoder.layers.0.norm2"),
        ({"edit": put("text_encoder.gate.weight", [1])}, "such as its text_encoder.gate.weight"),
        ({"edit": put("image_encoder.5.bias", [1])}, "do not fit"),
        ({"edit": put("image_encoder.5.bias", [np.nan] * 12)}, "not finite"),
        ({"kind": "generative", "image_fusion_type": "early"}, "image_fusion_type"),
    ],
)
def test_what_would_give_other_results_is_refused(checkpoint, convert, tmp_path, arguments, cause):
    assert cause in convert(checkpoint(**arguments), status=2)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("models/mine/model.opt", None, "model.opt is missing"),
        ("models/mine/model.opt", b"\x80\x03}q\x00.", "is a pickle"),
        ("models/mine/model.opt", b"[]", "not the options"),
        ("models/mine/model.dict", None, "model.dict is missing"),
        ("models/mine/model.dict", b"a\t1\nb\tc\n", "model.dict, line 2"),
        ("personality_captions/personalities.txt", None, "the standard list has 215"),
    ],
)
def test_a_faulty_side_file_is_named(checkpoint, convert, tmp_path, name, content, cause):
    source, path = checkpoint(), tmp_path / "parlai" / name
    path.write_bytes(content) if content else path.unlink()
    assert cause in convert(source, status=2)


def test_mistaken_paths_and_flags(checkpoint, convert, save, tmp_path):
    source = checkpoint()
    assert f"Give the checkpoint, {source}" in convert(source.parent, status=2)
    assert "There is no" in convert(tmp_path / "absent", status=2)
    assert "no TransResNet" in convert(save([1], tmp_path / "list"), status=2)
    assert "not resnet34" in convert(source, "--image_mode=resnet34", status=2)
    assert "none of ParlAI's features" in convert(source, f"--backbone={tmp_path}", status=2)
    convert(source)
    assert "already holds model.json" in convert(source, status=2)
    assert convert(source, "--overwrite")["kind"] == "retrieval"


def test_without_pytorch_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match=r"imagechat_jax\[convert\]"):
        real_load(tmp_path / "model")
