"""Situations that ParlAI's users reported."""

import io
import json
import shutil
import sys

import pytest

from imagechat_jax import Chatbot, load_config
from imagechat_jax.cli import main
from imagechat_jax.metrics import replies


@pytest.fixture
def parlai_root(tmp_path, scenes, scene_records):
    """The folder that ParlAI's downloads leave, with its markers and a feature cache."""
    photos, chat, captions = (
        tmp_path / n for n in ("yfcc_images", "image_chat", "personality_captions")
    )
    for folder in (photos, chat, captions, photos / "resnet152"):
        folder.mkdir()
        (folder / ".built").write_text("2020-01-01\n1.0")
    records = scene_records("test")
    openers = [record["dialog"][0][1] for record in records]
    captioned = []
    for record in records:
        name, (style, text) = record["image_hash"], record["dialog"][0]
        shutil.copy(scenes / "images" / f"{name}.png", photos / f"{name}.jpg")
        (photos / "resnet152" / name).write_bytes(b"PK")
        captioned.append(
            {"image_hash": name, "personality": style, "comment": text, "candidates": openers}
        )
        record["candidates"] = [
            {"100": [*openers[:9], said], "1000": [*openers, said]} for _, said in record["dialog"]
        ]
    (chat / "test.json").write_text(json.dumps(records[10:]))
    (captions / "val.json").write_text(json.dumps(captioned))
    for folder in (chat, captions):
        (folder / "personalities.json").write_text('{"positive": ["Witty"], "negative": []}')
    return tmp_path


def test_a_parlai_folder_is_scored_as_it_is_on_its_own_candidates(
    retriever, parlai_root, imagechat
):
    def scored(name, split):
        return imagechat(
            "evaluate", f"--model={retriever}", f"--source={parlai_root / name}", f"--split={split}"
        )

    chat, captions = scored("image_chat", "test"), scored("personality_captions", "valid")
    assert (chat["examples"], chat["candidates"], chat["missing_images"]) == (90, 10, 0)
    assert (captions["examples"], captions["candidates"], captions["missing_images"]) == (40, 40, 0)
    assert not chat["at_chance"] and not captions["at_chance"]


def test_the_data_root_in_place_of_a_data_set_points_to_its_folders(parlai_root, imagechat):
    assert "image_chat" in imagechat("validate", parlai_root, status=2).replace(
        str(parlai_root), ""
    )


def test_lost_and_damaged_photos_are_counted_and_never_pass_for_blank_ones(
    retriever, parlai_root, imagechat, caplog
):
    command = ("evaluate", f"--model={retriever}", f"--source={parlai_root / 'image_chat'}")
    (parlai_root / "yfcc_images/test_010.jpg").unlink()
    (parlai_root / "yfcc_images/test_011.jpg").write_text("<Error>NoSuchKey</Error>")
    assert imagechat(*command)["missing_images"] == 2
    assert "test_011.jpg" in caplog.text
    shutil.rmtree(parlai_root / "yfcc_images")
    assert imagechat(*command)["missing_images"] == 30
    assert "30 of the 30 test photos" in caplog.text


def test_parlais_default_batch_of_one_is_refused_since_it_has_no_negatives(imagechat, tmp_path):
    flags = ("--config.train.batch_size=1", "--config.train.steps=1", f"--workdir={tmp_path}")
    assert "batch_size" in imagechat("train", "--config=retrieval:smoke", *flags, status=2)


def test_the_paper_config_is_the_recipe_that_its_author_gave():
    config = load_config("retrieval:paper")
    train, encoder = config.train, config.model.encoder
    assert (train.batch_size, train.learning_rate, train.patience) == (500, 5e-4, 10)
    assert (config.model.width, encoder.layers, encoder.heads) == (500, 4, 6)


def test_chat_looks_at_whichever_photo_it_is_given(retriever, scenes):
    bot, photos = Chatbot(retriever), sorted(scenes.glob("images/test_*"))[:10]
    assert len({bot.reply(photo, "Witty").text for photo in photos}) >= 5


def test_a_windows_pipe_gets_a_reply_without_a_prompt(
    retriever, scenes, imagechat, tmp_path, monkeypatch
):
    (tmp_path / "replies.txt").write_text("Lovely 猫 😀\n", encoding="utf-8")
    imagechat(
        "index",
        f"--model={retriever}",
        f"--replies={tmp_path}/replies.txt",
        f"--output={tmp_path}/bot",
    )
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(
        sys, "argv", ["", "chat", f"{scenes}/images/test_000.png", f"--model={tmp_path}/bot"]
    )
    monkeypatch.setattr(main.logging, "getLogger", lambda name=None: main.logging.Logger(name))
    with pytest.raises(SystemExit) as ended:
        main.main()
    assert ended.value.code == 0 and pipe.buffer.getvalue().startswith(b"Lovely ")


def test_each_bleu_and_rouge_names_its_variant():
    guesses, references = (
        ["what a lovely old house that is", "no"],
        [["what a lovely old house"], ["yes"]],
    )
    scores = replies.summary(guesses, references)
    assert not {"bleu", "bleu4", "rouge_l"} & scores.keys()
    assert scores["bleu4_sentence"] < scores["bleu4_corpus"] - 10
    assert scores["rouge_l_recall"] == 50
