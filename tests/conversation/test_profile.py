import json
import subprocess
import sys

import numpy as np
import pytest

from imagechat_jax import Profile, UserError
from imagechat_jax.conversation.profile import Choice

PROFILE = Profile((Choice.of("Who is it?", "Zoë", "net", np.array([0.5, -2.0])),))
STORED = {
    "format": "imagechat profile",
    "format_version": 1,
    "choices": [
        {"question": "Who is it?", "answer": "Zoë", "backbone": "net", "features": "ADgAwA=="}
    ],
}


def test_version_1_is_written_and_read(tmp_path):
    PROFILE.save(path := tmp_path / "new" / "me.json")
    assert json.loads(path.read_text()) == STORED
    assert Profile.load(path) == PROFILE
    assert Profile.load(path).choices[0].vector.tolist() == [0.5, -2.0]


def added(profile, answer):
    return Profile((*profile.choices, Choice.of("What?", answer, "net", np.ones(2))))


def answers(path):
    return [choice.answer for choice in Profile.load(path).choices]


def test_two_updates_of_one_file_keep_both_answers(tmp_path):
    PROFILE.save(path := tmp_path / "me.json")
    first, second, third = (Profile.load(path) for _ in range(3))
    (first := added(first, "cat")).save(path)
    added(second, "dog").save(path)
    added(third, "dog").save(path)
    added(first, "boat").save(path)
    assert answers(path) == ["Zoë", "cat", "dog", "dog", "boat"]


def test_a_dropped_choice_stays_dropped_and_overwrite_starts_afresh(tmp_path):
    added(added(Profile(), "cat"), "dog").save(path := tmp_path / "me.json")
    loaded = Profile.load(path)
    added(Profile(), "boat").save(path)
    Profile(loaded.choices[1:]).save(path)
    assert answers(path) == ["dog", "boat"]
    Profile().save(path, overwrite=True)
    assert answers(path) == []


def test_processes_that_update_at_once_keep_every_answer(tmp_path):
    program = """
import sys, numpy
from imagechat_jax.conversation.profile import Choice, Profile
print(flush=True), input()
for n in range(20):
    choice = Choice.of("What?", f"{sys.argv[2]}{n}", "net", numpy.ones(2))
    Profile((*Profile.load(sys.argv[1]).choices, choice)).save(sys.argv[1])
"""
    Profile().save(path := tmp_path / "me.json")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    both = [subprocess.Popen([sys.executable, "-c", program, path, who], **pipes) for who in "ab"]
    assert all(process.stdout.readline() for process in both)
    for process in both:
        process.stdin.write(b"\n")
    assert [process.communicate() and process.returncode for process in both] == [0, 0]
    assert sorted(answers(path)) == sorted(f"{who}{n}" for who in "ab" for n in range(20))


def test_save_spares_a_file_that_is_no_profile(tmp_path):
    (path := tmp_path / "notes.json").write_text("[1]")
    with pytest.raises(UserError, match="--overwrite"):
        PROFILE.save(path)
    assert path.read_text() == "[1]"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (json.dumps(STORED)[:-9], "not valid JSON"),
        ("[]", "not an imagechat profile"),
        (json.dumps({**STORED, "format_version": 2}), "Upgrade"),
        (json.dumps({**STORED, "choices": None}), "no list"),
        (json.dumps({**STORED, "choices": [3]}), "choice 1"),
        (json.dumps(STORED).replace("ADgAwA==", "ADgA"), "choice 1"),
        (json.dumps(STORED).replace('"net"', "5"), "choice 1"),
    ],
)
def test_a_damaged_profile_is_named(text, named):
    with pytest.raises(UserError, match=f"me.json.*{named}"):
        Profile.from_json(text, "me.json")
