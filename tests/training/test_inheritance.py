"""Runs that start from another model's weights."""

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from imagechat_jax import api, registry
from imagechat_jax.errors import UserError
from imagechat_jax.training.model_folder import ModelFolder


@pytest.fixture(scope="module")
def pretrained(smoke, tmp_path_factory):
    """A model pre-trained on text alone, with another vocabulary than the synthetic one."""
    folder = tmp_path_factory.mktemp("pretrained")
    line = '{"dialog": [[null, "a zebra in room %d"], [null, "my red kitchen %d"]]}\n'
    (folder / "train.jsonl").write_text("".join(line % (n, n) for n in range(8)))
    config = smoke("pretrain", {"data.source": str(folder), "train.steps": 2})
    assert api.train(config, folder / "model")["step"] == 2
    return ModelFolder(folder / "model").only_part()


@pytest.mark.parametrize("name", ["retrieval", "generative"])
def test_pretraining_gives_either_model_its_layers_and_shared_words(pretrained, untrained, name):
    task, variables = untrained(name, {"init.weights": "reply_encoder"})

    def encoder(params):
        if "reply_encoder" in params:
            return params["reply_encoder"]["words"], params["reply_encoder"]["stack"]
        return params["words"], params["encoder"]

    fresh, _ = encoder(variables["params"])
    words, layers = encoder(task.inherit(variables, pretrained)["params"])
    their_words, their_layers = encoder(pretrained.variables["params"])
    np.testing.assert_equal(layers, their_layers)
    ids, their_ids = task.vocabulary.ids, pretrained.task.vocabulary.ids
    (shared,), (new,) = task.vocabulary.tokenizer("kitchen"), task.vocabulary.tokenizer("uncle")
    assert ids[shared] != their_ids[shared]
    np.testing.assert_array_equal(words[ids[shared]], their_words[their_ids[shared]])
    np.testing.assert_array_equal(words[ids[new]], fresh[ids[new]])


def test_other_sizes_are_refused(pretrained, untrained):
    changes = {"init.weights": "reply_encoder", "model.encoder.feed_forward": 24}
    task, variables = untrained("generative", changes)
    with pytest.raises(UserError, match="same sizes"):
        task.inherit(variables, pretrained)


def test_fine_tuning_adds_styles_and_words_and_keeps_the_rest(
    retriever, own_data, imagechat, tmp_path
):
    records = [{"image_hash": f"test_00{n}", "dialog": [["Pirate", f"Ahoy {n}"]]} for n in range(4)]
    imagechat(
        "train",
        f"--config=finetune:{retriever}",
        f"--config.data.source={own_data(train=records)}",
        "--config.train.steps=2",
        "--config.train.learning_rate=1e-4",
        "--config.index_replies=0",
        f"--workdir={tmp_path / 'tuned'}",
    )
    old, new = (ModelFolder(folder).only_part() for folder in (retriever, tmp_path / "tuned"))
    assert new.task.styles.names == (*old.task.styles.names, "Pirate")
    assert old.task.vocabulary.ids.items() < new.task.vocabulary.ids.items()
    assert "ahoy" in new.task.vocabulary.ids
    assert len(new.photo_digests) == len(old.photo_digests) + 4 * 2  # Contents and names.
    moved = jax.tree.map(
        lambda a, b: np.abs(b[: len(a)] - a).max(), old.variables["params"], new.variables["params"]
    )
    assert 0 < max(jax.tree.leaves(moved)) < 1e-3


def test_a_parent_with_another_backbone_is_refused(retriever, smoke, tmp_path):
    parent = ModelFolder(retriever).only_part()
    parent.task.metadata["backbone"]["identity"]["weights"] = "0" * 64
    with pytest.raises(UserError, match=r"config\.backbone\.name"):
        registry.lookup("task", "retrieval").prepare(smoke("retrieval"), parent)


def test_weights_of_another_kind_of_network_are_refused(smoke, tmp_path):
    save_file({"head.weight": np.zeros(3, np.float32)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="not those of a ResNet"):
        api.train(smoke("retrieval", {"backbone.name": str(tmp_path)}), tmp_path / "run")
