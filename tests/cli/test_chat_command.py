import sys
from pathlib import Path

import pytest
from PIL import Image

from imagechat_jax import Conversation, Profile
from imagechat_jax.cli import common, main, model_flags
from tests.conversation.fakes import ASKED, Companion, Loaded


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8), "red").save("red.png")
    Image.new("RGB", (4, 4), "blue").save("a blue.png")
    served = Companion()
    monkeypatch.setattr(model_flags, "load", lambda name, values: Loaded(served))
    return served


@pytest.fixture
def chat(monkeypatch, capsys):
    def run(flags, *lines):
        typed = iter([*lines, ""])
        monkeypatch.setattr(common, "ask", lambda prompt: next(typed))
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(stream, "isatty", lambda: True)
        assert main.run(["chat", *flags.split()]) == 0
        return capsys.readouterr()

    return run


def test_every_command_at_a_terminal(chat, model):
    shown, errors = chat(
        "red.png --style=Witty --profile=me.json",
        *("I love gulls and trams", "/again", "/styles swe", "/style a pirate", "/question", "2"),
        *("/story", "/forget tram", "/forget bus", "/interests", "/photo absent.png", "/oops"),
        *("/save red.png", "/save t.json", "/photo 'a blue.png'", "/help", "/quit", "Unread"),
    )
    for part in (
        "Noted: gulls, trams.",
        "Witty: Sample 1.\nSweet\n",
        f"{ASKED.text}\n  1. the dog\n",
        "a pirate: A dog runs.",
        f"Interests:\n  gulls\nAnswers:\n  a red kite ({ASKED.text})",
    ):
        assert part in shown
    assert len(errors.splitlines()) == 4
    assert model.told == [
        ("a pirate", (ASKED.text, "a red kite"), ("trams", "gulls", "a red kite"))
    ]
    assert model.heard[-1] == ((4, 4), "a pirate", [])
    assert Profile.load("me.json").topics == ("gulls", "a red kite")
    assert Conversation.load("t.json", Loaded(model)).photo.size == (4, 4)


def test_ctrl_c_stops_a_reply_and_the_talk_goes_on_and_reopens(chat, model):
    model.failure = KeyboardInterrupt()
    assert "Witty: Reply number (stopped)" in chat("red.png --style=Witty --talk=t", "Hi").out
    Path("red.png").unlink()
    model.failure = None
    assert "You: Hi\n" in chat("--talk=t", "Go on").out
    # The second reply was stopped before its first word, so the model starts with it.
    assert model.heard[2:] == [
        ((8, 8), "Witty", ["Reply number", "Hi"]),
        ((8, 8), "Witty", ["Reply number", "Hi", "Reply number 2 is here.", "Go on"]),
    ]


@pytest.mark.parametrize("history", [[], ["a"], ["a", "b"], ["a", "b", "c"]])
def test_a_pipe_gets_one_reply_to_the_history_as_given(imagechat, model, history):
    found = imagechat("chat", "red.png", *(f"--history={text}" for text in history))
    assert found["reply"] == f"Reply number {len(history)} is here."
    assert model.heard == [((8, 8), "", history)]


def test_a_script_goes_on_with_a_talk_and_only_another_photo_starts_afresh(imagechat, model):
    for photo in ("red.png", "red.png", "a blue.png"):
        imagechat("chat", photo, "--talk=t", "--history=Hi")
    assert [len(history) for _, _, history in model.heard] == [1, 3, 1]


@pytest.mark.parametrize(
    "command", ["chat red.png --talk=a", "chat red.png --profile=a", "profile a --add=cats"]
)
def test_a_file_of_another_kind_is_left_alone(imagechat, command):
    Path("a").write_text("[1]")
    assert "a is not an imagechat" in imagechat(*command.split(), status=2)
    assert Path("a").read_text() == "[1]"


def test_a_profile_is_started_edited_and_shown(imagechat):
    assert "Cannot read" in imagechat("profile", "me.json", status=2)
    imagechat("profile", "me.json", "--add=old cars", "--add=birds")
    assert "It holds: birds, old cars." in imagechat("profile", "me.json", "--forget=x", status=2)
    imagechat("profile", "me.json", "--forget=Bird")
    assert imagechat("profile", "me.json") == {"interests": ["old cars"], "choices": []}
