import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

from imagechat_jax.core import storage
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, owlvit_files, owlvit_tiny
from imagechat_jax.pretrained.owlvit_runner import OwlVit


@pytest.fixture(scope="module")
def model(cache):
    return OwlVit(owlvit_tiny.folder())


def test_it_matches_transformers(model):
    theirs = np.load(Path(__file__).with_name("owlvit.npz"))
    found = model.detect(Image.fromarray(theirs["pixels"]))
    vectors = model.encode(theirs["texts"].tolist())
    np.testing.assert_allclose(vectors, theirs["vectors"], atol=1e-5)
    np.testing.assert_allclose(found.boxes, theirs["boxes"], atol=1e-5)
    np.testing.assert_allclose(found.logits(vectors), theirs["logits"], atol=1e-4)


def test_a_text_has_one_vector_whatever_is_packed_beside_it(model):
    texts = ["", "\udcff <|endoftext|>", *(f"a photo of {n} x{n}" for n in range(120)), ""]
    together = model.encode(texts)
    for n in (0, 1, 2, 77, 121, 122):
        np.testing.assert_allclose(together[n], model.encode([texts[n]])[0], atol=1e-5)
    assert len(np.unique(together, axis=0)) == 122


def test_weights_that_do_not_fit_the_config_are_refused(model, tmp_path):
    shutil.copytree(model.source, tmp_path, dirs_exist_ok=True)
    config = storage.read_json(tmp_path / hub.CONFIG)
    config["text_config"]["intermediate_size"] += 1
    storage.write_json(tmp_path / hub.CONFIG, config)
    with pytest.raises(UserError, match=r"mlp\.fc1.* does not match config"):
        OwlVit(str(tmp_path)).encode(["a dog"])


def test_offline_it_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    unread = OwlVit(owlvit_files.BASE)
    with pytest.raises(UserError, match=r"Could not reach.*google/owlvit-base-patch32"):
        unread.detect(Image.new("RGB", (8, 8)))
