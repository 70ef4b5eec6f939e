"""Encoders from a plug-in, and the revision that a model records."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import linen as nn
from huggingface_hub import constants
from ml_collections import ConfigDict

from imagechat_jax import Chatbot, UserError, api, registry
from imagechat_jax.core import configs, sections
from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.pretrained import backbones, encoders, hub, sentences
from imagechat_jax.pretrained.extraction import extract
from imagechat_jax.pretrained.photo_encoders import Backbone


class MeanColour(nn.Module):
    scale: float = 255

    def __call__(self, pixels):
        return {"pooled": pixels.mean((1, 2)) / self.scale}


class Colours(Backbone):
    view = View("whole", 8)

    def build(self):
        return MeanColour(), {}


class LetterSum(nn.Module):
    @nn.compact
    def __call__(self, ids):
        return nn.Embed(256, 6)(ids).sum(1)


class Letters(sentences.SentenceEncoder):
    def tokens(self, texts):
        return np.array([list(text.encode()[:32].ljust(32, b"\0")) for text in texts], np.int32)

    def build(self):
        return LetterSum(), LetterSum().init(jax.random.key(0), self.blank_input())


@pytest.fixture(autouse=True)
def plug_ins(monkeypatch):
    registry.names("encoder")
    monkeypatch.setitem(registry._entries, "encoder", dict(registry._entries["encoder"]))
    registry.register("encoder", "colours")(Colours)
    registry.register("encoder", "letters")(Letters)


@pytest.mark.slow
def test_a_model_trains_on_plug_ins_and_names_the_one_that_is_missing(scenes, tmp_path):
    changes = {"backbone.name": "colours", "sentences.name": "letters", "sentences.tuning": "full"}
    changes |= {"photo_text.weight": 0.0, "train.steps": 2, "model.head_width": 8}
    api.train(sections.changed(configs.load("retrieval:best"), sections.SMOKE | changes), tmp_path)
    photo = np.asarray(open_photo(scenes / "images/test_000.png"))
    assert Chatbot(tmp_path).reply(photo, "Witty", ["Hello"]).text
    del registry._entries["encoder"]["colours"]
    with pytest.raises(UserError, match=r"'colours'.*plug-in"):
        Chatbot(tmp_path).reply(photo, "Witty")


def test_an_edited_plug_in_does_not_get_its_old_features(scenes, monkeypatch):
    paths, texts = [scenes / "images/test_000.png"], [f"Text {n}" for n in range(20)]
    seen = extract(backbones.load("colours"), paths).arrays["pooled"]
    said = sentences.open_encoder("letters").encode(texts)
    monkeypatch.setattr(Colours, "build", lambda self: (MeanColour(1), {}))
    monkeypatch.setattr(Letters, "tokens", lambda self, x, old=Letters.tokens: old(self, x) // 2)
    found = extract(backbones.load("colours"), paths).arrays["pooled"]
    np.testing.assert_allclose(found, seen * 255, rtol=1e-5)
    assert np.abs(sentences.open_encoder("letters").encode(texts) - said).max() > 0.01


def test_a_plug_in_with_other_weights_or_of_the_other_kind_is_refused(monkeypatch):
    record = sentences.open_encoder("letters").describe()
    assert sentences.reopen(record).width == 6
    monkeypatch.setattr(Letters, "build", lambda self: (LetterSum(), {"params": np.ones(1)}))
    with pytest.raises(UserError, match="other weights"):
        sentences.reopen(record)
    with pytest.raises(UserError, match="no subclass of Backbone"):
        backbones.load("letters")


def test_a_photo_is_encoded_once_by_all_who_open_its_backbone(monkeypatch):
    photo = open_photo(np.random.RandomState(5).rand(9, 9, 3))
    first, again = backbones.load("colours"), backbones.load("colours")
    expected = first([photo])["pooled"]
    assert again.cache_key == first.cache_key
    monkeypatch.delattr(encoders, "run")
    np.testing.assert_array_equal(again([photo.copy()])["pooled"], expected)


def test_a_model_reopens_its_revision_after_a_later_upload(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    cache, old, new = tmp_path / "models--own--net", "a" * 40, "b" * 40
    for commit, name in ((old, "resnet"), (new, "siglip")):
        recorded = Path(__file__).parents[1] / "oracles/recorded" / name
        shutil.copytree(recorded, cache / "snapshots" / commit)
    (cache / "refs").mkdir()

    def upload(commit):
        (cache / "refs/main").write_text(commit)
        hub._commit.cache_clear()

    upload(old)
    record = backbones.load("own/net").describe()
    upload(new)
    assert backbones.load("own/net").revision == new
    assert record[encoders.REVISION] == backbones.reopen(record).revision == old
    section = ConfigDict({"name": "own/net", "preprocessing": "published"})
    assert encoders.record_for(section, backbones.load, record) == record
    hub._commit.cache_clear()
