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


def test_version_2_is_written_and_both_versions_are_read(tmp_path):
    PROFILE.add("old cars").save(path := tmp_path / "new" / "me.json")
    assert json.loads(path.read_text()) == STORED | {"format_version": 2, "interests": ["old cars"]}
    assert "Zoë" in path.read_text()
    assert Profile.load(path) == PROFILE.add("old cars")
    assert Profile.from_json(json.dumps(STORED)) == PROFILE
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


def test_topics_are_newest_first_and_forgetting_one_drops_its_choices():
    profile = added(added(Profile(), "a cat"), "bus").add("birds").add("Cats").add("a bird")
    assert profile.interests == ("Cats", "a bird")
    assert profile.topics == ("a bird", "Cats", "bus")
    assert profile.forget("the cat").forget("buses") == Profile(interests=("a bird",))
    assert Profile().add("wine").add("wins").add("glasses").forget("glass").topics == (
        "wins",
        "wine",
    )
    with pytest.raises(UserError, match="in words"):
        profile.add(" ?")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_written_by_hand_opens(tmp_path, encoding):
    text = """{"format": "imagechat profile", "format_version": 2,
        "interests": ["cafés", "", " old  cars", "Cafés"]}"""
    (path := tmp_path / "me.json").write_text(text, encoding)
    Profile.load(path).add("birds").save(path)
    assert Profile.load(path).interests == ("old cars", "Cafés", "birds")


def test_what_either_of_two_editors_adds_is_kept_and_what_either_forgets_stays_out(tmp_path):
    added(Profile(), "boat").add("cats").add("dogs").save(path := tmp_path / "me.json")
    first, second = Profile.load(path), Profile.load(path)
    first.forget("cats").forget("boat").add("kites").save(path)
    assert Profile.load(path).topics == ("kites", "dogs")
    (second := second.forget("dogs").add("trams")).save(path)
    assert Profile.load(path).topics == ("trams", "kites")
    second.add("cats").save(path)
    assert Profile.load(path).topics == ("cats", "trams", "kites")


def test_saving_into_another_profile_joins_the_two(tmp_path):
    added(Profile(), "boat").add("cats").save(tmp_path / "a.json")
    Profile().add("dogs").save(tmp_path / "b.json")
    Profile.load(tmp_path / "a.json").save(tmp_path / "b.json")
    assert Profile.load(tmp_path / "b.json").topics == ("cats", "dogs", "boat")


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
        (json.dumps({**STORED, "format_version": 3}), "Upgrade"),
        (json.dumps({**STORED, "format_version": 2, "interests": "cats"}), "no list of interests"),
        (json.dumps({**STORED, "format_version": 2, "interests": ["cats", 7]}), "interest 2"),
        (json.dumps({**STORED, "format_version": 2, "intrests": ["cats"]}), "intrests"),
        (json.dumps({**STORED, "choices": None}), "no list"),
        (json.dumps({**STORED, "choices": [3]}), "choice 1"),
        (json.dumps(STORED).replace("ADgAwA==", "ADgA"), "choice 1"),
        (json.dumps(STORED).replace('"net"', "5"), "choice 1"),
    ],
)
def test_a_damaged_profile_is_named(text, named):
    with pytest.raises(UserError, match=f"me.json.*{named}"):
        Profile.from_json(text, "me.json")
