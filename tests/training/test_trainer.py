import json
import shutil

import numpy as np
import pytest

from imagechat_jax.core.sections import train_section
from imagechat_jax.data.examples import BatchSchedule
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.task import Retrieval
from imagechat_jax.training import loop, step


def weights(folder):
    return (folder / "retrieval.safetensors").read_bytes()


def test_each_epoch_holds_every_example_once_in_a_new_order():
    plan = BatchSchedule(examples=103, batch_size=10, steps=22, seed=0)
    first, second = (np.concatenate([plan.rows(n + 11 * e) for n in range(11)]) for e in (0, 1))
    assert sorted(first) == sorted(second) == list(range(103))
    assert (first != second).mean() > 0.9


def test_the_rate_warms_up_and_then_falls():
    rate = step.schedule(train_section(learning_rate=1.0, warmup=0.1, schedule="linear"), 100)
    assert [float(rate(n)) for n in (0, 10, 55, 100)] == pytest.approx([0.1, 1, 0.5, 0])


def test_a_run_leaves_curves_as_json_lines_and_for_tensorboard(finished):
    rows = [json.loads(line) for line in (finished / "metrics.jsonl").read_text().splitlines()]
    assert [(row["step"], row["split"]) for row in rows[-2:]] == [(6, "train"), (6, "valid")]
    (events,) = finished.glob("tensorboard/retrieval/events.*")
    assert b"valid/r_at_1" in events.read_bytes()


def test_a_run_that_stopped_after_its_last_step_only_writes_the_model(train, unfinished, finished):
    assert train()["resumed_from"] == 6
    assert weights(unfinished) == weights(finished)


def test_changed_data_is_refused(train, own_data, scene_records, tmp_path):
    records = scene_records("train")
    changes = {"data.source": str(own_data(train=records)), "train.steps": 1}
    assert train(changes)["valid"] is None
    own_data(train=records, test=scene_records("test"))  # Training reads nothing new.
    assert train(changes)["resumed_from"] == 1
    own_data(train=records[1:])
    with pytest.raises(UserError, match="has changed since the run"):
        train(changes)
    (tmp_path / "run/model.json").unlink()
    with pytest.raises(UserError, match="has changed since the run"):
        train(changes)


def test_validation_on_training_photos_is_reported(train, own_data, scene_records, caplog):
    records = scene_records("train")
    train({"data.source": str(own_data(train=records, valid=records[:3])), "train.steps": 1})
    assert "3 valid photos of retrieval are in train" in caplog.text


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(
    train, finished, tmp_path, monkeypatch
):
    def poisoned(*arguments, read=loop.sharded_batches):
        for number, batch in enumerate(read(*arguments), 1):
            yield {**batch, "photo": batch["photo"] * np.nan} if number == 3 else batch

    with (
        monkeypatch.context() as patch,
        pytest.raises(UserError, match=r"step 3,.*step 2, is kept"),
    ):
        patch.setattr(loop, "sharded_batches", poisoned)
        train()
    assert train()["resumed_from"] == 2
    assert weights(tmp_path / "run") == weights(finished)


def test_it_stops_early_keeps_the_best_step_and_warns_at_chance(
    train, finished, tmp_path, monkeypatch, caplog
):
    scores = iter([2.0, 2.0, 1.5, 9.0])  # A tie is no gain, but its weights are kept.
    monkeypatch.setattr(Retrieval, "validate", lambda *_: {"r@1": next(scores), "at_chance": True})
    changes = {"train.steps": 99, "train.eval_every": 3, "train.checkpoint_every": 99}
    result = train({**changes, "train.patience": 2})
    assert (result["step"], result["best_step"], result["valid"]["r@1"]) == (9, 6, 2.0)
    assert weights(tmp_path / "run") == weights(finished)
    assert "still at chance at step 9" in caplog.text


def test_a_changed_photo_is_refused(train, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    changes = {"data.source": str(data), "train.steps": 1}
    train(changes)
    (tmp_path / "run/model.json").unlink()
    shutil.copy(data / "images/test_000.png", data / "images/train_000.png")
    with pytest.raises(UserError, match=r"content of a photo .* has changed since the run"):
        train(changes)
    shutil.copy(scenes / "images/train_000.png", data / "images")
    assert train(changes)["resumed_from"] == 1
