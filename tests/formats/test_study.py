"""A study file of format version 1 stays usable in every later release."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from imagechat_jax.studies.assignment import Assignments
from imagechat_jax.studies.store import Study

DUMP = Path(__file__).with_name("study_v1.sql").read_text()


def _restored(path, dump=DUMP):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(dump)
    return path


def test_version_1_is_resumed_reported_and_exported(imagechat, tmp_path):
    study = Study(_restored(tmp_path / "v1.study"))
    desk = Assignments(study)
    screen = desk.current("the code")["screen"]
    assert study.jpeg(screen["photo"]).startswith(b"\xff\xd8")
    bright = screen["cards"][0]["fields"][0]["options"].index("bright")
    screen = desk.answer("the code", screen["id"], [bright])["screen"]
    assert {card["text"] for card in screen["cards"]} == {"It is very bright.", "So bright."}
    assert desk.answer("the code", screen["id"], [0, 0])["screen"] is None
    scores = imagechat("study", "report", study.path, "--automated")["scores"]
    assert {row["system"]: row["score"] for row in scores} == {"long": 3, "short": 1.5}
    imagechat("study", "export", study.path, f"--output={tmp_path / 'out'}", "--automated")
    first = json.loads((tmp_path / "out" / "responses.jsonl").read_text().splitlines()[0])
    assert (first["text"], first["value"]) == ("How is it?", "plain")


@pytest.mark.parametrize("action", ["serve", "report"])
def test_a_later_version_is_refused_and_left_as_it_is(imagechat, tmp_path, action):
    path = _restored(
        tmp_path / "later", DUMP.replace('"format_version": 1', '"format_version": 99')
    )
    before = path.read_bytes()
    assert "format version 99" in imagechat("study", action, path, status=2)
    assert path.read_bytes() == before


def test_other_files_are_named(imagechat, tmp_path):
    whole = _restored(tmp_path / "whole").read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text").write_text("Not a database.\n" * 50)
    _restored(tmp_path / "other", "CREATE TABLE notes (text)")
    for name, message in {
        "cut": "whole study file",
        "text": "whole study file",
        "other": "is not an imagechat study file",
        "absent": "imagechat study create",
    }.items():
        assert message in imagechat("study", "report", tmp_path / name, status=2)
