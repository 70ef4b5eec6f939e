import dataclasses
import json

import jax
import numpy as np
import pytest

from imagechat_jax.core import sharding
from imagechat_jax.errors import UserError
from imagechat_jax.training import evaluation
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import EvalOptions

INPUTS = ("photo", "style", "history")


@pytest.fixture(scope="module")
def part(retriever):
    return ModelFolder(retriever).only_part()


def evaluate(part, request=None, **data):
    data = evaluation.data_config(
        part.task.config, {name: str(value) for name, value in data.items()}
    )
    return evaluation.score(part, "test", data, request or EvalOptions())


def test_the_smoke_model_learns_and_uses_its_photo(retriever, imagechat):
    scores = imagechat("evaluate", f"--model={retriever}")
    assert (scores["examples"], scores["candidates"], scores["trained_on_images"]) == (120, 100, 0)
    assert scores["r@5"] >= scores["r@1"] > scores["baselines"]["word overlap"]["r@1"]
    assert scores["r@1_interval"][0] > 20 and not scores["at_chance"]
    assert list(scores["turns"]) == ["1", "2", "3"]
    assert np.mean([t["r@1"] for t in scores["turns"].values()]) == pytest.approx(scores["r@1"])
    assert scores["photo_gain_interval"][0] > 0


def test_ties_count_against_the_true_reply(part):
    params = jax.tree.map(np.zeros_like, part.variables["params"])
    scores = evaluate(part._replace(variables={**part.variables, "params": params}))
    assert (scores["r@1"], scores["r@5"], scores["at_chance"]) == (0, 0, True)


def test_the_files_candidates_are_ranked(part, own_data, scene_records):
    records = scene_records("test")
    for record in records:
        # The twin has the true reply's tokens, so it ties with it and must come first.
        record["candidates"] = [{"100": [text, text.upper()]} for _, text in record["dialog"]]
    scores = evaluate(part, source=own_data(test=records))
    assert (scores["candidates"], scores["r@1"], scores["r@5"]) == (2, 0, 100)


def test_any_of_a_photos_captions_is_right_in_the_longer_list(part, own_data, scene_records):
    def caption(record, tied):
        (style, text), (_, other), _ = record["dialog"]
        # A twin in capitals ties with its caption, so it wins unless it is right itself.
        twins = [text.upper(), other.upper()]
        return {
            "image_hash": record["image_hash"],
            "personality": style,
            "comment": text,
            "additional_comments": [other] if tied else [other, *twins],
            "candidates": [text, text.upper()],
            "500_candidates": [*twins, other, text],
        }

    records = [caption(record, n % 4) for n, record in enumerate(scene_records("test"))]
    del records[1]["500_candidates"], records[2]["500_candidates"]
    scores = evaluate(part, source=own_data(test=records))
    assert (scores["r@1"], scores["any_reference"]["examples"]) == (0, 38)
    assert scores["any_reference"]["r@1"] == pytest.approx(100 * 10 / 38)


def test_photos_that_it_trained_on_are_counted(part, own_data, scene_records, caplog):
    records = scene_records("test")
    for number in range(3):
        records[number]["image_hash"] = f"train_00{number}"
    assert evaluate(part, source=own_data(test=records))["trained_on_images"] == 3
    assert "trained on 3 of these 40 photos" in caplog.text


def test_a_training_photo_is_known_by_its_content(part, scenes, scene_records, tmp_path):
    def count(name, original):
        (tmp_path / "test").mkdir(exist_ok=True)
        (tmp_path / f"test/{name}.png").write_bytes(
            (scenes / f"images/{original}.png").read_bytes()
        )
        records = scene_records("test")
        records[0]["image_hash"] = name
        (tmp_path / "test.json").write_text(json.dumps(records))
        return evaluate(part, source=tmp_path)["trained_on_images"]

    assert (count("renamed", "train_000"), count("train_000", "test_000")) == (1, 0)


def test_missing_photos_are_masked_skipped_or_refused(part, own_data, scene_records, caplog):
    records = scene_records("test")
    records[0]["image_hash"], records[5]["image_hash"] = "gone", "lost"
    source = str(own_data(test=records))

    def turns(policy):
        data = evaluation.data_config(
            part.task.config, {"source": source, "missing_photos": policy}
        )
        return part.task.turns("test", data)

    scores = evaluate(part, source=source)
    assert (scores["examples"], scores["missing_images"]) == (120, 2)
    assert "2 of the 40 test photos" in caplog.text and "masked in 6 turns" in caplog.text
    assert np.flatnonzero(~turns("mask").has_photo).tolist() == [0, 1, 2, 15, 16, 17]
    assert turns("skip").has_photo.tolist() == [True] * 114
    with pytest.raises(UserError, match="such as gone"):
        turns("refuse")


@pytest.mark.parametrize(
    ("combiner", "used"),
    [("sum", ["photo"]), ("sum", ["style", "history"]), ("attention", INPUTS)],
)
def test_the_context_depends_on_the_chosen_inputs_alone(untrained, combiner, used):
    changes = {f"inputs.{name}": name in used for name in INPUTS}
    changes |= {"model.combiner": combiner, "model.encoder.layers": 0, "train.pack": False}
    task, variables = untrained("retrieval", changes)
    assert ("combiner" in variables["params"]) == (combiner == "attention")
    turns = task.turns("valid", task.config.data)
    plain = task.context_vectors(variables, turns)
    for name in INPUTS:
        shuffled = dataclasses.replace(turns, corpus=turns.corpus.shuffled(name))
        is_same = np.array_equal(task.context_vectors(variables, shuffled), plain)
        assert is_same == (name not in used)


def test_a_model_with_no_input_is_refused(untrained):
    with pytest.raises(UserError, match="no input"):
        untrained("retrieval", {f"inputs.{name}": False for name in INPUTS})


@pytest.mark.parametrize("is_shared", [True, False])
def test_text_encoders_are_shared_or_separate(untrained, is_shared):
    _, variables = untrained("retrieval", {"model.share_encoders": is_shared})
    assert "reply_encoder" in variables["params"]
    assert ("history_encoder" in variables["params"]) != is_shared


@pytest.mark.parametrize("name", ["retrieval", "generative"])
def test_bfloat16_computes_in_16_bits_and_stays_near_float32(untrained, name):
    losses = {}
    for dtype in ("float32", "bfloat16"):
        task, variables = untrained(name, {"train.dtype": dtype})
        assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}
        examples = task.examples("valid", task.config.data)
        batch = examples.host_batch(np.arange(16), 16, sharding.make_mesh())
        traced = jax.jit(task.loss).trace(variables, batch, jax.random.key(0))
        assert ("bf16" in str(traced.jaxpr)) == (dtype == "bfloat16")
        losses[dtype] = float(traced.lower().compile()(variables, batch, jax.random.key(0)).loss)
    assert losses["bfloat16"] == pytest.approx(losses["float32"], rel=0.02)
