import json
import shutil

import pytest

from imagechat_jax.errors import UserError
from imagechat_jax.training.model_folder import ModelFolder


@pytest.fixture
def copy(retriever, tmp_path):
    return shutil.copytree(retriever, tmp_path / "model")


def test_a_newer_format_is_refused(copy):
    manifest = json.loads((copy / "model.json").read_text())
    manifest["format_version"] += 1
    (copy / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="Upgrade imagechat_jax"):
        ModelFolder(copy)


def test_a_flipped_bit_in_the_weights_is_refused(copy):
    content = bytearray((copy / "retrieval.safetensors").read_bytes())
    content[-1] ^= 1
    (copy / "retrieval.safetensors").write_bytes(content)
    with pytest.raises(UserError, match="missing or damaged"):
        ModelFolder(copy).only_part()


def test_an_edited_manifest_is_refused_until_its_checksum_goes(copy):
    path = copy / "model.json"
    path.write_text(path.read_text().replace('"Witty"', '"Ditty"'))
    with pytest.raises(UserError, match="has changed"):
        ModelFolder(copy)
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "checksum"})
    )
    assert "Ditty" in ModelFolder(copy).only_part().task.styles.names


@pytest.mark.parametrize(
    "name, message",
    [("model.json", "is a file"), ("absent", "does not exist"), ("checkpoints", "no finished")],
)
def test_a_path_that_is_no_model_is_named_for_what_it_is(retriever, name, message):
    with pytest.raises(UserError, match=message):
        ModelFolder(retriever / name)


def test_replies_in_unknown_styles_are_counted(copy, own_data, imagechat, caplog):
    turns = [["Pirate", "Ahoy"], ["witty", "Ha"], ["Pirate", "Arr"]]
    replies = own_data(train=[{"dialog": turns}])
    assert imagechat("index", f"--model={copy}", f"--replies={replies}")["replies"] == 3
    assert "2 replies are in styles that the model lacks, such as Pirate." in caplog.text


def test_a_moved_folder_needs_neither_its_checkpoints_nor_the_cache(
    retriever, scenes, imagechat, tmp_path, monkeypatch
):
    command = ["chat", scenes / "images/test_000.png", "--style=Witty"]
    expected = imagechat(*command, f"--model={retriever}")
    moved = tmp_path / "a new: place"
    moved.mkdir()
    for name in ("model.json", "retrieval.safetensors", "replies.index"):
        shutil.copy(retriever / name, moved)
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path / "empty"))
    assert imagechat(*command, f"--model={moved}") == expected
