"""The command's bookkeeping, with training and scoring replaced by quick, known functions."""

import json
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from imagechat_jax import UserError, api
from imagechat_jax.sweeps import plot

HEAD = """from imagechat_jax import SweepRow, load_config
def get_config(preset="generative:smoke"):
    return load_config(preset)
"""
RATES = """
def sweep(config):
    for rate in (0.1, 0.2):
        yield {"train.learning_rate": rate}
"""


class Trainings(dict):
    """Each workdir's config. A score is a plain function of the config."""

    def __init__(self):
        self.started, self.scored, self.trouble = [], [], {}

    def train(self, config, workdir, overwrite=False):
        self.started.append((config.train.learning_rate, config.seed))
        if error := self.trouble.get(self.started[-1]):
            raise error
        self[workdir] = config

    def evaluate(self, model, **options):
        self.scored.append(options)
        score = 100 * self[model].train.learning_rate + self[model].seed ** 2
        score += options.get("decoding", {}).get("width", 0)
        turns, baselines = {"1": {"f1": score / 2}}, {"dull reply": {"f1": 3.0}}
        return {"examples": 9, "f1": score, "turns": turns, "baselines": baselines}


@pytest.fixture
def trainings(monkeypatch):
    fake = Trainings()
    monkeypatch.setattr(api, "train", fake.train)
    monkeypatch.setattr(api, "evaluate", fake.evaluate)
    monkeypatch.setattr("jax.clear_caches", lambda: None)  # Other tests' programs are in there.
    return fake


@pytest.fixture
def sweep(imagechat, trainings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(action, *flags, source=RATES, status=0, drawn=False):
        Path("rows.py").write_text(HEAD + textwrap.dedent(source))
        with monkeypatch.context() as patch:
            if not drawn:
                patch.setattr(plot, "png", lambda summary: b"Software\0Matplotlib")  # Its mark.
            argv = ("sweep", action, "--config=rows.py", "--workdir=out", *flags)
            return imagechat(*argv, status=status)

    return run


def states(sweep, *flags, **options):
    return [run["state"] for run in sweep("list", *flags, **options)["runs"]]


def test_tables_give_the_mean_and_spread_over_seeds(sweep):
    result = sweep("run", "--seeds=3", "--config.train.epochs=2", drawn=True)
    assert result["tables"] == {"Scores": {"f1": "f1"}}
    for row, values in zip(result["rows"], ([10, 11, 14], [20, 21, 24]), strict=True):
        cell = row["cells"]["Scores"]["f1"]
        expected = [np.mean(values), np.std(values, ddof=1), *values]
        assert [cell["mean"], cell["std"], *cell["values"]] == pytest.approx(expected)
    text = Path("out/tables.md").read_text(encoding="utf-8")
    assert "| train.learning_rate=0.2 | 21.7 ± 2.1 |     3 |" in text
    assert "--config=rows.py --config.train.epochs=2.0" in text
    assert Image.open("out/plot.png").format == "PNG"
    (panel,) = plot.draw(result).axes
    assert panel.collections[-1].get_offsets()[:, 0].tolist() == [10, 11, 14, 20, 21, 24]
    assert [bar[:, 0].tolist() for bar in panel.collections[0].get_segments()] == [
        [10, 14],
        [20, 24],
    ]


def test_runs_by_index_add_up_to_the_whole_and_none_is_repeated(sweep, trainings):
    sweep("run", "--seeds=2", "--index=3")
    assert trainings.started == [(0.2, 1)]
    assert states(sweep, "--seeds=2") == ["to do", "to do", "to do", "done"]
    assert [row["status"] for row in sweep("collect")["rows"]] == ["2 of 2 to do", "1 of 2 to do"]
    sweep("run", "--seeds=2")
    sweep("run", "--seeds=2")
    assert trainings.started == [(0.2, 1), (0.1, 0), (0.2, 0), (0.1, 1)]


def test_more_seeds_keep_the_earlier_numbers(sweep):
    assert sweep("list", "--seeds=3")["runs"][:2] == sweep("list")["runs"]
    assert not Path("out").exists()


def test_a_changed_config_or_split_never_shows_old_scores(sweep, trainings):
    sweep("run")
    assert states(sweep, "--config.model.decoder_layers=2") == ["to do"] * 2
    assert states(sweep, "--split=test") == ["to do"] * 2
    sweep("run", "--split=test")
    assert len(trainings) == 2
    assert [options["split"] for options in trainings.scored] == ["valid"] * 2 + ["test"] * 2


def test_changed_data_never_shows_old_scores(sweep, trainings, tmp_path):
    (data := tmp_path / "data").mkdir()
    source = f"--config.data.source={data}"
    (data / "valid.jsonl").write_text("1")
    sweep("run", source)
    (data / "valid.jsonl").write_text("2")
    assert states(sweep, source) == ["to do"] * 2
    (data / "valid.jsonl").write_text("1")
    assert states(sweep, source) == ["done"] * 2
    (data / "new.jpg").write_text("")
    sweep("run", source, "--index=0")
    assert [row["status"] for row in sweep("collect")["rows"]][1] == "1 of 1 to do"
    data.rename(tmp_path / "elsewhere")
    assert states(sweep, source) == ["done", "to do"]


def test_a_failed_run_is_shown_and_tried_again(sweep, trainings):
    trainings.trouble = {(0.1, 0): UserError("The loss is not finite.")}
    result = sweep("run", status=2)
    assert result["failed"] == [0]
    assert "(1) 1 of 1 failed. The loss is not finite." in Path("out/tables.md").read_text()
    assert states(sweep) == ["failed", "done"]
    trainings.trouble = {}
    assert [row["status"] for row in sweep("run")["rows"]] == ["", ""]
    assert trainings.started == [(0.1, 0), (0.2, 0), (0.1, 0)]


def test_a_preemption_ends_the_sweep_and_keeps_what_was_done(sweep, trainings):
    trainings.trouble = {(0.2, 0): SystemExit(143)}
    with pytest.raises(SystemExit, match="143"):
        sweep("run", "--seeds=2")
    assert states(sweep, "--seeds=2") == ["done", "to do", "to do", "to do"]


def test_rows_that_differ_only_in_scoring_share_one_training(sweep, trainings):
    source = """
    def sweep(config):
        yield from ({"decoding.width": width} for width in (1, 4))
        yield SweepRow("Dull", {"decoding.width": 4}, under="baselines.dull reply")
    def tables(config):
        return {"F1": {"Turn 1": "turns.1.f1", "All": "f1"}}
    """
    rows = sweep("run", source=source)["rows"]
    assert (len(trainings.started), len(trainings.scored)) == (1, 2)
    means = [[cell and cell["mean"] for cell in row["cells"]["F1"].values()] for row in rows]
    assert means == [[1.0, 2.0], [2.5, 5.0], [None, 3.0]]


def test_rows_that_the_data_cannot_give_are_marked(sweep, trainings, own_data):
    data = own_data(train=[{"image_hash": "absent", "dialog": [["Sweet", "Hello there"]]}])
    source = """
    def sweep(config):
        yield SweepRow("Both", {"seed": 1}, needs=("photo", "history"))
        yield SweepRow("Style", {"seed": 2}, needs=("style",))
        yield SweepRow("Big", {"seed": 3}, skip="Its weights are not public")
    """
    result = sweep("run", f"--config.data.source={data}", source=source)
    assert [row["status"] for row in result["rows"]] == [
        "Not run. The training data has no photos or dialogue history",
        "",
        "Not run. Its weights are not public",
    ]
    assert [seed for _, seed in trainings.started] == [2]
    assert [text.get_text() for text in plot.draw(result).axes[0].texts] == ["not run"] * 2


def test_names_stay_text_in_the_table_and_the_plot(sweep):
    source = r"""
    def sweep(config):
        yield SweepRow("a|b <i>\n$\\nonsense{$")
    """
    sweep("run", source=source, drawn=True)
    assert r"| a\|b \<i> $\\nonsense{$ |" in Path("out/tables.md").read_text()


def test_a_mistyped_score_is_named_and_loses_nothing(sweep, trainings):
    source = RATES + "def tables(config): return {'T': {'F1': 'F1'}}"
    assert "no score F1. Nearest: " in sweep("run", source=source, status=2)
    sweep("run", source=source.replace(": 'F1'", ": 'f1'"))
    assert len(trainings.started) == 2


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ("yield {'train.lr': 1.0}", [], "row 'train.lr=1.0': The config has no field train.lr"),
        ("yield {'train.steps': 'many'}", [], "row 'train.steps=many'"),
        ("yield from [{}, {'train.batch_size': 0}]", [], "train.batch_size is 0. Make it above"),
        ("yield 1 / 0", [], "rows.py, line 5: ZeroDivisionError"),
        ("yield 'seed'", [], "must yield dicts"),
        ("yield SweepRow('a', needs='photo')", [], "line 5: ValueError: needs must be a tuple"),
        ("return []", [], "from 1 to 1,000 rows"),
        ("while True: yield {}", [], "from 1 to 1,000 rows"),
        ("yield {}\ndef tables(config): return ['f1']", [], "tables() in rows.py must return"),
        ("yield {}", ["--index=1"], "from 0 to 0"),
        ("yield {}", ["--config=retrieval:smoke"], "retrieval defines no sweep"),
        ("yield {}", ["--config=rows.py:generative:small"], "--config.data.source=FOLDER"),
        ("yield {}", ["--workdir=rows.py"], "is a file"),
    ],
)
def test_mistakes_are_named_before_any_training(sweep, trainings, rows, flags, message):
    assert message in sweep("run", *flags, source=f"def sweep(config):\n    {rows}", status=2)
    assert not trainings.started
    assert not Path("out").exists()


def test_collect_refuses_other_folders_and_later_formats(sweep):
    assert "holds no sweep.json" in sweep("collect", status=2)
    assert "Choose from list, run and collect" in sweep("go", status=2)
    sweep("run")
    layout = json.loads(Path("out/sweep.json").read_text())
    Path("out/sweep.json").write_text(json.dumps({**layout, "format_version": 2}))
    assert "Upgrade" in sweep("collect", status=2)
