import json
import shutil

import numpy as np
import pytest
from PIL import Image

from imagechat_jax import Chatbot
from imagechat_jax.errors import UserError
from imagechat_jax.parlai import features, torch_files
from imagechat_jax.pretrained import backbones, image_modes

ROWS = np.random.RandomState(0).rand(6, 16).astype(np.float32)
NAMES = [f"{n}abc" for n in range(6)]


@pytest.fixture
def cached(tmp_path, save):
    """ParlAI's cache, as it lies among the photos."""
    folder = tmp_path / "parlai/yfcc_images/resnet18"
    for name, row in zip(NAMES, ROWS, strict=True):
        save(row.reshape(1, -1, 1, 1), folder / name)
    return folder


def held(folder):
    table = image_modes.find(str(folder)).table
    return dict(zip(table.photos, table.rows.tolist(), strict=True))


def test_a_folder_and_then_a_dict_fill_one_backbone(cached, imagechat, save, tmp_path, caplog):
    (cached / "cut").write_bytes(b"?")
    (cached / "half.tmp").write_bytes(b"?")
    save(np.full(16, np.nan), cached / "nan")
    result = imagechat("convert", cached, tmp_path / "out")
    assert (result["photos"], result["skipped"]) == (6, 2)
    assert "cut is cut short" in caplog.text and "nan is not" in caplog.text

    spatial = np.stack([ROWS[0] - 1, ROWS[0] + 1], -1).reshape(1, 16, 2, 1)
    more = save({1234: spatial}, tmp_path / "test_image_feats")
    assert imagechat("convert", more, tmp_path / "out")["total"] == 7
    assert list(held(tmp_path / "out")) == [*NAMES, "1234"]
    np.testing.assert_allclose(list(held(tmp_path / "out").values()), [*ROWS, ROWS[0]], atol=1e-6)
    assert sorted(path.suffix for path in (tmp_path / "out").iterdir()) == [".json", ".npy"]


def test_an_interrupted_conversion_goes_on(cached, imagechat, tmp_path, monkeypatch):
    read = []

    def load(path, load=torch_files.load):
        read.append(path.name)
        if read == NAMES[:5]:
            raise KeyboardInterrupt
        return load(path)

    monkeypatch.setattr(features, "_CHUNK", 2)
    monkeypatch.setattr(torch_files, "load", load)
    imagechat("convert", cached, tmp_path / "out", status=130)
    imagechat("convert", cached, tmp_path / "out")
    assert read[5:] == NAMES[4:]
    assert held(tmp_path / "out") == dict(zip(NAMES, ROWS.tolist(), strict=True))


def test_mistakes_are_named(cached, imagechat, save, resnet, tmp_path):
    def refused(source, *flags, output="out"):
        return imagechat("convert", source, tmp_path / output, *flags, status=2)

    assert "tells no image mode" in refused(cached.parent)
    assert "yfcc_images/resnet18" in refused(cached.parent, "--image_mode=resnet18")
    assert "resnet152 gives 2048" in refused(cached, "--image_mode=resnet152")
    assert "no image mode 'vgg'" in refused(cached, "--image_mode=vgg")
    assert "for a checkpoint" in refused(cached, "--styles=x")
    weights = save(resnet, tmp_path / "net.pth")
    assert "another network than resnet50" in refused(weights, "--image_mode=resnet50")
    squeezed = save(resnet | {"layer1.0.se.fc1.weight": ROWS}, tmp_path / "se.pth")
    assert "not that of a plain ResNet" in refused(squeezed)
    assert not (tmp_path / "out").exists()

    imagechat("convert", weights, tmp_path / "plain")
    assert "holds model.safetensors" in refused(weights, output="plain")
    assert "ordinary backbone" in refused(cached, output="plain")
    imagechat("convert", cached, tmp_path / "out")
    assert "holds image mode resnet18" in refused(cached, "--image_mode=resnet34")


def test_a_cut_or_newer_folder_is_refused(cached, imagechat, tmp_path):
    imagechat("convert", cached, tmp_path)
    (table,), record = tmp_path.glob("*.npy"), tmp_path / image_modes.RECORD
    table.write_bytes(table.read_bytes()[:-4])
    with pytest.raises(UserError, match="cut short"):
        held(tmp_path)
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    with pytest.raises(UserError, match="Upgrade"):
        held(tmp_path)


def test_a_mode_normalises_each_photo_by_itself_and_fills_in_for_missing_features(
    cached, imagechat, save, resnet, tmp_path
):
    image = Image.fromarray(np.random.RandomState(0).randint(256, size=(64, 64, 3), dtype=np.uint8))
    image.save(photo := tmp_path / "photo.png")

    def features_of(name, weights, *flags):
        file = save(
            {"state_dict": {f"module.{k}": v for k, v in weights.items()}}, tmp_path / "pth"
        )
        backbone = backbones.load(imagechat("convert", file, tmp_path / name, *flags)["output"])
        return backbone([image])["pooled"][0]

    own = features_of("own", resnet, "--image_mode=resnet18")
    # Its own statistics undo any factor on a convolution, which stored ones do not.
    louder = resnet | {"conv1.weight": 3 * resnet["conv1.weight"]}
    np.testing.assert_allclose(features_of("louder", louder, "--image_mode=resnet18"), own, 1e-3)
    assert not np.allclose(features_of("usual", resnet), own, 0.1)

    shutil.copy(photo, cached.parent / f"{NAMES[0]}.png")
    assert "do not give the features" in imagechat("convert", cached, tmp_path / "own", status=2)
    save(own, cached / NAMES[0])
    imagechat("convert", cached, tmp_path / "own")
    backbone = backbones.load(str(tmp_path / "own"))
    rows, present = backbones.photo_features(
        backbone, ["new", NAMES[3], "lost"], [photo, photo, None]
    )
    assert present.tolist() == [True, True, False]
    np.testing.assert_allclose(rows[np.arange(3)], [own, ROWS[3], 0 * own], atol=1e-4)


def test_a_model_outlives_its_features_folder(cached, checkpoint, imagechat, tmp_path, caplog):
    imagechat("convert", cached, tmp_path / "features")
    imagechat("convert", checkpoint(), tmp_path / "model", f"--backbone={tmp_path}/features")
    shutil.rmtree(tmp_path / "features")
    (tmp_path / "candidates.txt").write_text("a cute dog\nso cute!\n")
    imagechat("index", f"--model={tmp_path}/model", f"--replies={tmp_path}/candidates.txt")
    assert Chatbot(tmp_path / "model").reply(None, "Shy").text in ("a cute dog", "so cute!")
    assert "parlai:resnet18 stands in" in caplog.text


def test_a_parlai_folder_trains_and_is_scored_with_features_and_no_photos(
    imagechat, save, tmp_path
):
    """The features alone tell which reply is right, so they must reach the right turns."""
    root, random = tmp_path / "parlai", np.random.RandomState(0)
    (root / "image_chat").mkdir(parents=True)
    for split, size in {"train": 256, "test": 32}.items():
        records = []
        for number in range(size):
            kind, name = random.randint(16), f"{split}{number}"
            save(np.eye(16, dtype=np.float32)[kind], root / "yfcc_images/resnet18" / name)
            records.append({"image_hash": name, "dialog": [["Shy", f"w{kind}"]]})
        (root / f"image_chat/{split}.json").write_text(json.dumps(records))
    (root / "yfcc_images/resnet18/test0").unlink()
    imagechat("convert", root / "yfcc_images/resnet18", tmp_path / "features")
    changes = {
        "data.source": root / "image_chat",
        "backbone.name": tmp_path / "features",
        "model.encoder.layers": 0,
        "train.steps": 40,
        "index_replies": 0,
    }
    flags = [f"--config.{name}={value}" for name, value in changes.items()]
    imagechat("train", "--config=retrieval:smoke", f"--workdir={tmp_path}/run", *flags)
    scores = imagechat("evaluate", f"--model={tmp_path}/run")
    assert (scores["missing_images"], scores["with_photo"]["r@1"]) == (1, 100)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["retrieval", "generative"])
def test_a_converted_model_can_be_fine_tuned(kind, cached, checkpoint, imagechat, tmp_path):
    imagechat("convert", cached, tmp_path / "features")
    source = checkpoint(kind, rows=12 if kind == "retrieval" else 14, label_truncate=8)
    imagechat("convert", source, tmp_path / "model", f"--backbone={tmp_path}/features")
    records = [{"image_hash": name, "dialog": [["Shy", f"a {name}"]]} for name in NAMES]
    (tmp_path / "train.json").write_text(json.dumps(records))
    flags = [f"--config.data.source={tmp_path}", "--config.train.learning_rate=0.03"]
    flags += ["--config.train.steps=60", f"--workdir={tmp_path}/tuned"]
    imagechat("train", f"--config=finetune:{tmp_path}/model", *flags)
    before, after = (
        imagechat("evaluate", f"--model={tmp_path}/{name}", f"--source={tmp_path}", "--split=train")
        for name in ("model", "tuned")
    )
    score = "r@1" if kind == "retrieval" else "f1"
    assert after[score] > before[score] + 30 and not after["missing_images"]
