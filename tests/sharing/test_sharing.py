"""From a model folder through `share` and the hub to a loaded model."""

import json
import os
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from ml_collections import ConfigDict

import imagechat_jax
from imagechat_jax import Chatbot, Narrator, UserError, load_model, share
from imagechat_jax.core import manifest
from imagechat_jax.pretrained import hub as our_hub
from imagechat_jax.pretrained import smolvlm_tiny
from imagechat_jax.scoring import results

STORED = Path(__file__).parents[1] / "formats"
PHOTO, NAME = STORED / "v2/photo.png", "hf://own/net"

pytestmark = pytest.mark.usefixtures("hub")


def edited(kind, changes=(), assets=lambda _: None, name="mine"):
    """Copies a stored model, as if it had been trained with these config fields."""
    folder = Path(shutil.copytree(STORED / kind, name))
    stored = manifest.read_manifest(folder)
    (config := ConfigDict(stored["config"])).unlock()
    with config.ignore_type():
        config.update_from_flattened_dict(dict(changes))
    for entry in stored["parts"].values():
        assets(entry["assets"])
    manifest.write_manifest(folder, config, stored["parts"])
    return folder


def said(model):
    if load_model(model).kind == "narrative":
        return Narrator(model).ask(PHOTO, "What color is it?")
    return Chatbot(model).reply(PHOTO, "Witty")


@pytest.mark.parametrize(
    "kind",
    [
        "v2/retrieval",
        *(
            pytest.param(kind, marks=pytest.mark.slow)
            for kind in ("v1/retrieval", "v1/generative", "v1/narrative", "v2/vlm")
        ),
    ],
)
def test_every_kind_of_model_comes_back_the_same_and_then_works_offline(hub, kind):
    found = share(STORED / kind, "own/net", "out", with_replies="retrieval" in kind)
    hub.upload("own/net", "out")
    assert found["files"] == sorted(os.listdir("out"))
    rest = {name for name in found["files"] if not name.endswith(".safetensors")}
    assert rest - {"replies.index"} == {"README.md", "model.json"}
    command = "narrate" if "narrative" in kind else "chat"
    assert f"imagechat {command} photo.jpg --model={NAME}" in Path("out/README.md").read_text()
    load_model(NAME)
    hub.go_offline()
    assert said(NAME) == said(STORED / kind)


def test_no_path_and_no_reply_is_shared_unasked(imagechat, hub, tmp_path):
    paths = {"data.source": "secret/data", "data.images": "/secret", "init.model": "gs://secret/a"}
    folder = edited("v1/retrieval", paths | {"notes": ["~/secret.txt"]})
    shutil.copy(folder / "replies.index", folder / "replies.1.index")
    argv = "share", "own/net", "--model=mine", "--output=out"
    assert "word for word" in imagechat(*argv, "--with_replies")["contents"][-1]
    found = imagechat(*argv, "--overwrite")
    assert sorted(os.listdir("out")) == ["README.md", "model.json", "retrieval.safetensors"]
    assert found["upload"] == f"hf upload own/net {tmp_path / 'out'} . --delete=replies.index"
    assert "words with their counts" in found["contents"][0] and "left out" in found["contents"][-1]
    shared = b"".join(path.read_bytes() for path in Path("out").iterdir())
    model = load_model(folder)
    private = "secret", str(tmp_path), *model.task_class.indexed_replies(model)
    assert len(private) > 10 and not any(text.encode() in shared for text in private)

    hub.upload("own/net", "out")
    with pytest.raises(UserError, match="shared without its replies"):
        said(NAME)
    Path("replies.txt").write_text("A reply of my own.\n")
    (index,) = (x for x in Path("out/README.md").read_text().splitlines() if "chat index" in x)
    assert "--output" in imagechat(*index.split()[1:-1], status=2)
    imagechat(*index.split()[1:])
    assert said("my_model").text == "A reply of my own."


def test_the_card_says_only_what_it_was_told():
    folder = edited("v2/retrieval", {"init.model": "hf://own/parent@v1"})
    share(folder, "own/net", "plain")
    card = ModelCard.load("plain/README.md")
    assert (card.data.license, card.data.base_model) == (None, ["own/parent"])
    assert all(words in card.text for words in ("no licence", "not described", "given none"))

    scores = {"split": "test", "examples": 1200, "r@1": 41.5, "r@1_interval": [38.0, 44.25]}
    scores |= {"styles": {"Secret": {"r@1": 1.0}}, "baselines": {"IR": {"r@1": 2.0}}}
    for system in ("mine", "other"):
        results.write(Path(f"{system}_scores"), results.Result(system, scores, []))
    told = {"data": "Our chats: 2024.", "terms": "Research only.", "license": "cc-by-nc-4.0"}
    share(folder, "own/net", "full", evaluation="mine_scores", **told)
    card = ModelCard.load("full/README.md")
    rows = "| r@1 | 41.50 | 38.00 to 44.25 |", "| examples | 1,200 |", "IR (baseline): r@1 | 2.00"
    assert all(text in card.text for text in (*told.values(), *rows, "test split"))
    assert card.data.license == told["license"] and "Secret" not in card.text
    with pytest.raises(UserError, match="the scores of other"):
        share(folder, "own/net", "wrong", evaluation="other_scores")


def test_a_local_base_is_shared_as_its_copy_on_the_hub(hub, tmp_path):
    base = str(shutil.copytree(smolvlm_tiny.folder(), tmp_path / "base"))
    folder = edited("v2/vlm", {"model.base": base}, lambda assets: assets.update(base=base))
    commit = hub.upload("own/base", base)
    shutil.copy(folder / "vlm.safetensors", Path(base, "model.safetensors"))
    hub.upload("own/other", base)
    for bases in ([], ["own/other"]):
        with pytest.raises(UserError, match=r"needs the folder .*--base"):
            share(folder, "own/net", "out", base=bases)
    share(folder, "own/net", "out", base=["own/other", "own/base"])
    assert str(tmp_path) not in Path("out/model.json").read_text()
    data = ModelCard.load("out/README.md").data
    assert (data.base_model, data.base_model_relation) == (["own/base"], "adapter")
    hub.upload("own/net", "out")
    assert load_model(NAME).stored_part("vlm").task.source == f"hf://own/base@{commit}"


def test_what_cannot_be_shared_is_refused_and_nothing_is_written():
    folder = edited("v2/retrieval")
    with pytest.raises(UserError, match="owner/name"):
        share(folder, "net", "out")
    with pytest.raises(UserError, match="inputs"):
        share(folder, "own/net", folder, overwrite=True)
    with pytest.raises(UserError, match="keeps the path"):
        kept = edited("v2/retrieval", (), lambda a: a.update(table=str(PHOTO)), "kept")
        share(kept, "own/net", "out")
    (folder / "replies.index").unlink()
    (folder / "retrieval.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"mine.retrieval\.safetensors is missing or damaged"):
        share(folder, "own/net", "out")
    assert sorted(os.listdir()) == ["kept", "mine"]


def test_a_revision_and_a_private_or_missing_repository(hub, monkeypatch):
    first = hub.upload("own/net", STORED / "v1/generative", tag="v1")
    hub.upload("own/net", STORED / "v2/retrieval", token="hf_owner")
    for name in (NAME, "hf://own/absent"):
        with pytest.raises(UserError, match=r"no model own/.*private.*HF_TOKEN"):
            load_model(name)
    monkeypatch.setenv("HF_TOKEN", "hf_owner")
    with pytest.raises(UserError, match="no revision v9"):
        load_model(f"{NAME}@v9")
    for _ in range(2):
        kinds = [load_model(NAME + revision).kind for revision in ("", "@v1", f"@{first}")]
        assert kinds == ["retrieval", "generative", "generative"]
        hub.go_offline()
    with pytest.raises(UserError, match="Could not reach"):
        load_model("hf://own/unseen")


@pytest.mark.parametrize("task", ["theirs.py", "theirs:Task", "theirs"])
def test_a_downloaded_model_runs_no_code(hub, monkeypatch, task):
    folder = edited("v2/retrieval", {"task": task})
    for place in (folder, Path()):
        (place / "theirs.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(Path().absolute())
    hub.upload("own/net", folder)
    with pytest.raises(UserError, match="plug-in that registers it is missing"):
        load_model(NAME)
    assert hub.sent == ["model.json"] and not Path("ran").exists()


@pytest.mark.parametrize("path", ["{}/own/base", "~/base", "./own/base", "own", "own/../own/base"])
def test_a_downloaded_model_may_name_no_local_network(hub, tmp_path, path):
    Path("own/base").mkdir(parents=True)
    path = path.format(tmp_path)
    models = [
        edited("v2/vlm", (), lambda a: a.update(base=path), "a"),
        edited("v2/vlm", {"model.base": path}, lambda a: a.clear(), "b"),
        edited("v2/vlm", {"model.detector": path}, name="c"),
        edited("v2/retrieval", (), lambda a: a["backbone"].update(name=path), "d"),
        edited("v1/narrative", (), lambda a: a["backbones"][-1].update(name=path), "e"),
    ]
    for folder in models:
        commit = hub.upload("own/net", folder)
        with pytest.raises(UserError, match="a downloaded model may read none"):
            load_model(f"{NAME}@{commit}")


def test_a_hub_name_in_a_downloaded_model_is_never_a_local_folder(hub):
    shutil.copytree(smolvlm_tiny.folder(), "own/base")
    hub.upload("own/net", edited("v2/vlm", (), lambda assets: assets.update(base="own/base")))
    with pytest.raises(UserError, match="The hub has no model own/base"):
        load_model(NAME).serve()
    with pytest.raises(UserError, match="lies outside"):
        our_hub.find(NAME, "../../../../own/base/config.json")
    with pytest.raises(UserError, match="neither a folder nor a hub name"):
        our_hub.revision(our_hub.at(NAME, "a/../../../../own/base/config.json"))


def test_an_uploaded_workdir_loads_without_its_data_paths(hub, scenes):
    hub.upload("own/net", edited("v1/retrieval", {"data.source": str(scenes)}))
    assert said(NAME) == said("mine")
    with pytest.raises(UserError, match="does not name its data"):
        imagechat_jax.evaluate(NAME)
    assert "run.json" not in hub.sent


def test_a_damaged_manifest_is_named(hub):
    stored = {"format": "imagechat model", "format_version": 2, "config": {}, "parts": {"a": 1}}
    Path("model.json").write_text(json.dumps(stored))
    hub.upload("own/net", ".")
    with pytest.raises(UserError, match=r"model\.json of hf://own/net is damaged"):
        load_model(NAME)
