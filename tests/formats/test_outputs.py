"""Version 1 models, runs and sweeps give, by value, what the release that stored them gave."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from imagechat_jax.text import safety

from . import outputs

QUICK = ["retrieval", "generative", "narrative", "generative_resumed", "retrieval_fine_tuned"]


def assert_same(found, recorded, tolerance, place):
    """A later release may add keys. Floats differ a little from one CPU to another."""
    if isinstance(recorded, dict):
        assert found.keys() >= recorded.keys(), place
        for key, each in recorded.items():
            assert_same(found[key], each, tolerance, f"{place}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), (place, found, recorded)
        for number, each in enumerate(recorded):
            assert_same(found[number], each, tolerance, f"{place}/{number}")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=tolerance, abs=tolerance / 100), place
    else:
        assert found == recorded, place


def recorded(name):
    return json.loads((outputs.STORED / f"outputs/{name}.json").read_text())


@pytest.mark.parametrize(
    "name",
    [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in outputs.FIXTURES],
)
def test_a_fixture_gives_what_it_gave(name, monkeypatch):
    if name == "generative":  # The pin is of the model, and holds a sample that chat passes over.
        monkeypatch.setattr(safety.ReplyFilter, "_tells_of_a_person", lambda *_: False)
    assert_same(json.loads(outputs.outputs(name)), recorded(name), 2e-3, name)


def test_the_safety_policy_passes_over_one_of_the_generators_samples():
    pinned = recorded("generative")
    replies = [*pinned["replies"], *pinned["ranked samples"]]
    texts = [text for reply in replies for text in (reply["text"], *reply["alternatives"])]
    barred = [text for text in texts if not safety.ReplyFilter().allows(text)]
    assert barred == [". Black uncle? Green? Yellow your"]


@pytest.mark.slow
@pytest.mark.parametrize("name", outputs.STARTERS)
def test_a_starter_gives_what_it_gave(name):
    """In a process of its own, which alone may fetch the encoders."""
    online = {**os.environ, "HF_HUB_OFFLINE": "0"}
    command = [sys.executable, outputs.__file__, name]
    printed = subprocess.run(command, env=online, stdout=subprocess.PIPE, check=True).stdout
    assert_same(json.loads(printed), recorded(name), 5e-3, name)


@pytest.mark.parametrize(
    "name, stored, seeds",
    [
        ("retrieval", "sweep", 1),
        ("generative", "finished_sweeps/generative", 1),
        ("narrative", "finished_sweeps/narrative", 2),
    ],
)
def test_a_finished_sweep_trains_and_scores_nothing(imagechat, tmp_path, name, stored, seeds):
    workdir = shutil.copytree(outputs.STORED / stored, tmp_path / "sweep")

    def scores():
        return {path.name: path.read_bytes() for path in workdir.glob("scores/*")}

    before, file = scores(), outputs.STORED / f"finished_sweeps/{name}.py"
    imagechat("sweep", "run", f"--config={file}", f"--workdir={workdir}", f"--seeds={seeds}")
    assert not (workdir / "runs").exists() and scores() == before
    rows = json.loads((workdir / "sweep.json").read_text())["rows"]
    assert {f"{key}.json" for row in rows for key in row["scores"]} == before.keys()
