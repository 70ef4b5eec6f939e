"""A batch gives what the commands give for each photo alone."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from imagechat_jax import Narrator, load_model, run_batch
from imagechat_jax.systems.vlm.engine import Engine

STORED = Path(__file__).parents[1] / "formats"
NARRATIVE, VLM = STORED / "v1/narrative", STORED / "v2/vlm"
QUESTIONS = ("What color is the shape?", "What shape is it?", "Is it large?")


def draw(folder, count):
    folder.mkdir()
    for n in range(count):
        pixels = np.random.RandomState(n).randint(0, 256, (2, 2, 3), np.uint8)
        Image.fromarray(pixels).resize((48, 32)).save(folder / f"{n:03}.png")
    return folder


@pytest.mark.parametrize(
    "argv",
    [
        ("chat", f"--model={STORED / 'v2/retrieval'}", "--style=Witty", "--history=Hello."),
        pytest.param(("narrate", f"--model={NARRATIVE}"), marks=pytest.mark.slow),
    ],
    ids=lambda argv: argv[0],
)
def test_a_line_is_the_commands_json(imagechat, tmp_path, argv):
    lines = imagechat(*argv, photos := draw(tmp_path / "photos", 2))["results"]
    assert len(lines) == 2
    for line in lines:
        assert imagechat(*argv, photos / line["photo"]).items() <= line.items()


@pytest.mark.slow
def test_a_vlm_gives_each_line_as_if_alone(tmp_path, monkeypatch):
    photos, seen, see = draw(tmp_path / "photos", 18), [], Engine.see
    lines = [{"photo": str(p), "question": q} for q in QUESTIONS for p in sorted(photos.iterdir())]
    (source := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    monkeypatch.setattr(Engine, "see", lambda *args: seen.append(1) or see(*args))
    run_batch("ask", source, (found := []).append, model=VLM)
    assert len(seen) == 18  # More photos than it remembers, yet each is encoded once.
    for line in found[::18]:
        alone = Narrator(load_model(VLM)).ask(line["photo"], line["question"])
        assert line["answer"] == alone.answer
        assert line["probability"] == alone.probability


@pytest.mark.slow
def test_200_photos_killed_half_way_and_repeated(tmp_path):
    photos, output = draw(tmp_path / "photos", 200), tmp_path / "answers.jsonl"
    argv = [sys.executable, "-m", "imagechat_jax", "ask", photos, f"--model={NARRATIVE}"]
    argv += [f"--question={QUESTIONS[0]}", f"--output={output}", "--json"]
    with subprocess.Popen(argv) as first:
        while first.poll() is None and not (output.exists() and count(output) >= 100):
            time.sleep(0.01)
        first.kill()
    assert first.returncode == -signal.SIGKILL and 100 <= (done := count(output)) < 200
    second = json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)
    assert (second["lines"], second["resumed"], second["failed"]) == (200, done, 0)
    lines, narrator = list(map(json.loads, output.read_text().splitlines())), Narrator(NARRATIVE)
    assert [line["photo"] for line in lines] == [f"{n:03}.png" for n in range(200)]
    alone = [narrator.ask(photos / line["photo"], QUESTIONS[0]) for line in lines]
    assert [(x["answer"], x["probability"]) for x in lines] == [
        tuple(vars(a).values()) for a in alone
    ]
    assert len(set(alone)) > 100  # Or lines could be swapped unnoticed.


def count(file):
    return file.read_bytes().count(b"\n")
