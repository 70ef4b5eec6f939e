"""Tuning the tiny model."""

import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest
from flax import traverse_util
from safetensors.numpy import load_file

from imagechat_jax import api, load_model
from imagechat_jax.core import configs, sharding
from imagechat_jax.core.sections import changed
from imagechat_jax.data import chats, synthetic
from imagechat_jax.data.examples import BatchSchedule, sharded_batches
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import extraction, smolvlm, smolvlm_files
from imagechat_jax.systems.vlm import model, photo_tokens, rows, sources
from imagechat_jax.systems.vlm.task import Vlm
from imagechat_jax.training import step as steps


def records(count=5):
    return json.loads((synthetic.folder() / "train.json").read_text())[:count]


def write(folder, **splits):
    folder.mkdir()
    (folder / "images").symlink_to(synthetic.folder() / "images")
    for split, content in splits.items():
        (folder / f"{split}.json").write_text(json.dumps(content))
    return str(folder)


def configured(source, changes=()):
    return changed(configs.load("vlm:smoke"), {"data.source": source, **dict(changes)})


def read(source, changes=()):
    task = Vlm.prepare(configured(source, changes))
    return task, task.examples("train", task.config.data)


@pytest.fixture(scope="module")
def data(cache, tmp_path_factory):
    # A repeated record shares all of its tokens, and counts twice.
    train = [*records(), records()[0]]
    return write(tmp_path_factory.mktemp("tuning") / "data", train=train, valid=records(2))


def one_step(source, changes=(), devices=None):
    """Returns the loss of all the data in one batch, and the gradients by name."""
    task, examples = read(source, {"train.batch_size": 1000, **dict(changes)})
    mesh, is_split = sharding.make_mesh(devices), task.config.train.sharding == "full"
    variables, frozen = task.initial_variables(jax.random.key(0)), task.frozen_params()
    if task.lora:  # At the start, half of an adapter is zero and the other half has no gradient.
        random = np.random.RandomState(0)
        variables = jax.tree.map(lambda x: random.normal(0, 0.1, x.shape).astype("f"), variables)
    start = steps.new_state(variables, optimizer := optax.sgd(1.0))
    placed = sharding.for_state(start, mesh, is_split)
    frozen = sharding.to_devices(frozen, sharding.for_state(frozen, mesh, is_split))
    batch = next(sharded_batches(examples, BatchSchedule.of(task.config, len(examples)), 0, mesh))
    step = steps.make_step(task, optimizer, placed, mesh)
    state, metrics = step(sharding.to_devices(start, placed), frozen, batch)
    moved = jax.tree.map(np.subtract, variables, sharding.to_host(state.variables))
    return {"loss": np.array(metrics["loss"]), **traverse_util.flatten_dict(moved, sep="/")}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert np.abs(value).max() > 0, name
        np.testing.assert_allclose(
            found[name], value, atol=1e-3 * np.abs(value).max(), err_msg=name
        )


@pytest.fixture(scope="module")
def unpacked(data):
    return one_step(data, {"train.pack": False})


@pytest.mark.parametrize("slices", [1, 3])
def test_sharing_packing_and_accumulation_change_no_loss_or_gradient(data, unpacked, slices):
    _, examples = read(data)
    assert (examples.columns["ends"] > 0).sum() < examples.info.tokens  # Some are shared.
    assert_same(one_step(data, {"train.accumulate": slices}), unpacked)


@pytest.mark.slow
@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_8_devices_with_a_sharded_base_equal_1(data, tuning):
    env = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    command = [sys.executable, __file__, data, tuning]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_step_0_has_the_bases_loss_on_the_replies_alone(data, engine, base, end_to_end):
    found = chats.load(data, "train").chats
    talks = [sources.encode(engine.tokenizer, c, [engine.see(c.photos[0].path)]) for c in found]
    for chat, talk in zip(found, talks, strict=True):
        assert talk.ids[talk.is_target].tolist() == engine.tokenizer.reply_ids(chat.turns[-1].text)
    plain = end_to_end([[talk] for talk in talks], length=320, tiles=1)
    log_probs = jax.jit(smolvlm.SmolVLM(engine.config).apply)({"params": base}, plain)
    expected = np.exp(-log_probs.sum() / plain.is_target.sum())
    for tuning in ("lora", "full"):  # With cached tokens, and through the tower.
        task, examples = read(data, {"model.tuning": tuning})
        variables = {**task.initial_variables(jax.random.key(0)), "frozen": task.frozen_params()}
        assert task.validate(variables, examples)["ppl"] == pytest.approx(expected, rel=1e-3)


def test_a_shared_start_is_laid_out_once():
    talks = [([1, -3, -3, 5, 6], [0, 0, 0, 1, 1]), ([1, -3, -3, 5, 7], [0, 0, 0, 1, 1])]
    packed = rows.pack([rows.Talk(*map(np.array, talk)) for talk in talks], 7, per_photo=2)
    assert {name: column[0].tolist() for name, column in packed.items()} == {
        "ids": [1, -3, -3, 5, 6, 7, 0],
        "ends": [6, 6, 6, 6, 5, 6, 0],
        "positions": [0, 1, 2, 3, 4, 4, 0],
        "weights": [0, 0, 0, 2, 1, 1, 0],
        "photos": [2],
        "reads": 10,
    }


def test_rows_are_nearly_full_and_lose_nothing():
    lengths = np.random.RandomState(0).randint(90, 260, 500)
    packed = rows.pack([rows.Talk(np.ones(n, int), np.ones(n, bool)) for n in lengths], 512, 4)
    assert packed["weights"].sum() == lengths.sum() > 0.98 * packed["ids"].size


def test_a_mixture_gives_each_source_its_share_of_the_rows(data, tmp_path):
    other = write(tmp_path / "other", train=records(40)[5:])
    task, examples = read(data, {"data.mixture": ((other, 0.75),), "train.batch_size": 1})
    plan = BatchSchedule.of(task.config, len(examples), examples.mixture)
    drawn = np.concatenate([plan.rows(step) for step in range(plan.steps_per_epoch)])
    own = len(read(data)[1])
    assert sorted(drawn[drawn < own]) == list(range(own)) and len(drawn) == 4 * own
    assert len(task.examples("valid", task.config.data).mixture) == 1


@pytest.mark.parametrize(
    "field, value",
    [
        ("data.mixture", ("other", 0.5)),
        ("data.mixture", (("other", 0),)),
        ("data.mixture", (("a", 0.5), ("b", 0.5))),
        ("model.tuning", "frozen"),
        ("train.accumulate", 0),
        ("train.row_length", 0),
    ],
)
def test_a_bad_setting_is_named(field, value):
    with pytest.raises(UserError, match=f"config.{field}"):
        configs.check(configured("synthetic", {field: value}))


def test_a_record_that_is_too_long_is_left_out_whole_and_reported(data, tmp_path, caplog):
    long = {**records()[0], "dialog": [["Happy", "so long " * 100]]}
    _, examples = read(write(tmp_path / "long", train=[*records(), records()[0], long]))
    assert examples.info == read(data)[1].info._replace(too_long=1)
    assert "1 of the" in caplog.text and "'so long" in caplog.text
    with pytest.raises(UserError, match=r"needs config\.train\.row_length=\d+"):
        read(data, {"train.row_length": 6})


def test_a_photos_tokens_are_cached_by_content(tiny, engine, scenes, tmp_path, monkeypatch):
    photo = min((scenes / "images").iterdir())
    tokens, present = photo_tokens.cached(tiny, [photo, None])
    assert present.tolist() == [True, False]
    np.testing.assert_allclose(tokens[0], engine.see(photo).tokens, rtol=1e-3, atol=1e-4)
    monkeypatch.delattr(extraction, "computed")
    copy = shutil.copy(photo, tmp_path / "renamed.png")
    np.testing.assert_array_equal(photo_tokens.cached(tiny, [copy])[0][0], tokens[0])


QUICK = {"train.steps": 6, "train.checkpoint_every": 2, "train.batch_size": 3}
QUICK["train.pace_checkpoints"] = False


@pytest.fixture(scope="module")
def tuned(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    return folder, api.train(configured(data, QUICK), folder)


@pytest.mark.slow
def test_a_resumed_run_ends_the_same_and_stores_only_the_adapter(data, tuned, tmp_path):
    ignore = shutil.ignore_patterns("model.json", "*.safetensors", "6")
    again = shutil.copytree(tuned[0], tmp_path / "again", ignore=ignore)
    assert api.train(configured(data, QUICK), again)["resumed_from"] == 4
    assert (again / "vlm.safetensors").read_bytes() == (tuned[0] / "vlm.safetensors").read_bytes()
    names = set(load_file(again / "vlm.safetensors")) - {"trained_photos"}
    assert len(names) == 14 and all(name.startswith("params/decoder/lora/") for name in names)


@pytest.mark.slow
def test_the_served_model_has_the_perplexity_that_training_measured(tuned, tiny, data):
    ours, base = (
        api.evaluate(load_model(m, precision="float32"), data, "valid") for m in (tuned[0], tiny)
    )
    part = load_model(tuned[0]).only_part()
    trained = part.task.validate(part.variables, part.task.examples("valid", part.task.config.data))
    assert ours["ppl"] == pytest.approx(trained["ppl"], rel=1e-3)
    assert ours["ppl"] < 0.99 * base["ppl"]


@pytest.mark.slow
def test_fine_tuning_goes_on_from_the_adapter(data, tuned, tmp_path):
    changes = {"data.source": data, "train.steps": 1, "train.learning_rate": 1e-9}
    config = changed(configs.load(f"finetune:{tuned[0]}"), changes)
    assert api.train(config, tmp_path / "a")["valid"] == pytest.approx(tuned[1]["valid"], rel=1e-4)
    with pytest.raises(UserError, match=r"config\.model\.lora"):
        api.train(changed(config, {"model.lora.alpha": 1.0}), tmp_path / "b")


def test_other_weights_than_were_tuned_are_refused(data):
    task = Vlm.prepare(configured(data))
    with pytest.raises(UserError, match="other weights"):
        Vlm(task.config, {**task.metadata, "weights": "0" * 64}).frozen_params()


@pytest.mark.parametrize("name", model.PUBLISHED_SIZES)
def test_a_published_base_has_its_shapes_without_a_download(name, monkeypatch):
    monkeypatch.delattr(smolvlm_files, "read_config")
    task = Vlm.for_compiling(changed(configs.load("vlm:best"), {"model.base": name}), 0)
    decoder = sum(leaf.size for leaf in jax.tree.leaves(task.frozen_params()))
    tower = sum(map(np.prod, smolvlm_files.shapes(task.sizes, "tower").values()))
    assert decoder + tower == (256_484_928 if "256M" in name else 507_482_304)  # As published.


if __name__ == "__main__":
    source, tuning = sys.argv[1:]
    alone = one_step(source, {"model.tuning": tuning}, jax.devices()[:1])
    alone.pop("params/tower/blocks/k_proj/bias", None)  # Softmax makes its gradient zero.
    changes = {"model.tuning": tuning, "train.sharding": "full", "train.accumulate": 2}
    split = one_step(source, changes, jax.devices())
    assert jax.device_count() == 8
    assert_same({name: split[name] for name in alone}, alone)
