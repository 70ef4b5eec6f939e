"""The files in configs/: their rows against the papers', and their smoke sizes for real."""

from pathlib import Path

import pytest

from imagechat_jax import api
from imagechat_jax.core import configs as presets
from imagechat_jax.sweeps import plan

CONFIGS = Path(__file__).parents[2] / "configs"
SHORT = ("--config.train.steps=4", "--config.model.encoder.layers=0")


def planned(name):
    spec = f"{CONFIGS}/{name}"
    return plan.make(spec, presets.load(spec))


def means(result, title, heading):
    return {row["name"]: row["cells"][title][heading]["mean"] for row in result["rows"]}


@pytest.mark.parametrize(("size", "weaker"), [("paper", "resnet152"), ("small", "resnet50")])
def test_table_2_has_the_rows_of_the_paper(size, weaker):
    configs = [run.config for run in planned(f"table2_modules.py:{size}").runs]
    rows = [(c.model.combiner, c.model.share_encoders, weaker in c.backbone.name) for c in configs]
    assert sorted(rows) == [
        ("attention", False, False),
        ("attention", False, True),
        ("attention", True, False),
        ("sum", False, False),
        ("sum", False, True),
        ("sum", True, False),
    ]


@pytest.mark.parametrize("model", ["retrieval", "generative"])
@pytest.mark.parametrize("size", ["paper", "small"])
def test_tables_3_and_7_have_every_set_of_inputs_and_name_their_backbone(model, size):
    found = planned(f"tables3_7_inputs.py:{model}:{size}")
    inputs = {tuple(run.config.inputs.values()) for run in found.runs}
    assert len(found.runs) == len(inputs - {(False, False, False)}) == 7
    for run in found.runs:
        words = {"photo": "image", "style": "style", "history": "dialogue"}
        assert run.config.inputs.to_dict() == {
            k: v in run.rows[0].lower() for k, v in words.items()
        }
    assert found.runs[0].config.backbone.name in found.layout["notes"][0]


@pytest.mark.parametrize("size", ["paper", "small", "best"])
def test_the_threshold_sweep_trains_once(size):
    (run,) = planned(f"ambiguity_threshold.py:{size}").runs
    assert {"split": "valid", "narration": {"open_below": 0.33}} in run.scorings.values()


@pytest.mark.parametrize("model", ["retrieval", "generative"])
def test_the_slice_config_fills_eight_devices(model):
    assert presets.load(f"{CONFIGS}/tpu_slice.py:{model}").train.batch_size % 8 == 0


@pytest.fixture
def run(imagechat, tmp_path):
    def run(name, *flags):
        return imagechat(
            "sweep", "run", f"--config={CONFIGS}/{name}", f"--workdir={tmp_path}", *flags
        )

    return run


@pytest.mark.slow
def test_a_row_is_what_train_and_evaluate_give(run, smoke, tmp_path):
    result = run("learning_rate.py:retrieval:smoke", *SHORT, "--config.index_replies=0")
    changes = {"train.steps": 4, "model.encoder.layers": 0, "index_replies": 0}
    api.train(smoke("retrieval", {**changes, "train.learning_rate": 0.04}), tmp_path / "alone")
    found = means(result, "Scores", "r@5")
    assert len(set(found.values())) > 1
    assert (
        found["train.learning_rate=0.04"] == api.evaluate(tmp_path / "alone", split="valid")["r@5"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "index", "filled"),
    [
        ("table2_modules.py:smoke", 0, {"IR baseline": 2, "MM-Sum, separate": 5}),
        ("tables3_7_inputs.py:retrieval:smoke", 1, {"Style only": 4, "Baseline: word overlap": 1}),
        (
            "tables3_7_inputs.py:generative:smoke",
            1,
            {"Style only": 16, "Baseline: constant reply": 3},
        ),
    ],
)
def test_every_column_names_a_real_score(run, imagechat, tmp_path, name, index, filled):
    run(name, "--config.train.steps=4", f"--index={index}")
    counts = {
        row["name"]: sum(bool(cell) for table in row["cells"].values() for cell in table.values())
        for row in imagechat("sweep", "collect", f"--workdir={tmp_path}")["rows"]
    }
    assert {name: count for name, count in counts.items() if count} == filled


@pytest.mark.slow
def test_a_higher_threshold_opens_more_questions(run, tmp_path):
    rows = run("ambiguity_threshold.py:smoke")["rows"]
    cells = [row["cells"]["Share of the questions"]["Open"] for row in rows]
    shares = [cell["mean"] if cell else 0 for cell in cells]
    assert shares == sorted(shares)
    assert shares[0] < shares[-1]
    assert len(list((tmp_path / "runs").iterdir())) == 1
