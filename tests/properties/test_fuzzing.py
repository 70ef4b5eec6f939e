"""Damaged files and mistyped flags give a result or a UserError, and never another error."""

import copy
import json
import random
import shutil

import numpy as np
import pytest
from absl import flags

from imagechat_jax.cli import config_flags
from imagechat_jax.conversation.profile import Choice, Profile
from imagechat_jax.core import checks, configs
from imagechat_jax.data.annotations import formats
from imagechat_jax.data.dialogue_formats import parse_file
from imagechat_jax.data.problems import refuse
from imagechat_jax.data.replies import Candidate, read_replies
from imagechat_jax.data.style_lists import read_styles
from imagechat_jax.errors import UserError

ODD_VALUES = [None, True, -1, 0, 1.5, 1e308, 2**62, "", " ", "x", "../x", [], [[]], ["x"], {}]
ODD_BYTES = [b"", *(bytes([n]) for n in b'[]{}",:\\\n\r\0 -e9x\xff'), b"null", b"9" * 5000]


def with_odd_values(value):
    """Yields copies of a JSON value, each with one part left out or replaced."""
    yield from ODD_VALUES
    keys = range(len(value))[:2] if isinstance(value, list) else ()
    for key in value if isinstance(value, dict) else keys:
        without = copy.copy(value)
        del without[key]
        yield without
        for odd in with_odd_values(value[key]):
            changed = copy.copy(value)
            changed[key] = odd
            yield changed


def with_odd_bytes(content, count):
    """Yields copies of a file, each cut short or with a few bytes replaced."""
    rng = random.Random(0)
    for number in range(count):
        start = rng.randrange(len(content))
        rest = rng.choice(ODD_BYTES) + content[start + rng.choice([1, 1, 1, 0, 5]) :]
        yield content[:start] + (rest if number % 10 else b"")


def damaged(value):
    yield from (json.dumps(odd).encode() for odd in with_odd_values(value))
    yield from with_odd_bytes(json.dumps(value).encode(), 100)


def refusals(path, contents, read):
    """Counts the contents that `read` refuses. Any other error fails the test."""
    count = 0
    for content in contents:
        path.write_bytes(content)
        try:
            read(path)
        except UserError:
            count += 1
        except Exception as error:
            pytest.fail(f"{error!r} on {content[:2000]!r}")
    return count


ASKED = {"image_id": 1, "question_id": 2}
VQA = {
    "questions": [ASKED | {"question": "Who?"}],
    "annotations": [ASKED | {"answers": [{"answer": "me"}], "answer_type": "other"}],
}
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 9, "height": 9}],
    "categories": [{"id": 3, "name": "dog"}],
    "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4], "caption": "A dog."}],
}
CHOICE = {"user": "a", "photo": "b", "question": "Who?", "answer": "me", "choices": ["me"]}
JSON_READERS = {
    "dialogues": (
        lambda report, path: parse_file(path, report),
        [{"image": "a", "dialog": [["Shy", "b"]], "candidates": [{"100": ["b"]}]}],
    ),
    "styles": (lambda report, path: read_styles(path, report), {"positive": ["Shy"]}),
    "vqa": (lambda report, path: formats.vqa(report, path, path), VQA),
    "boxes": (formats.boxes, COCO),
    "captions": (formats.captions, COCO),
    "stories": (formats.stories, {"annotations": [[{"photo_flickr_id": "1", "text": "A dog."}]]}),
    "narratives": (formats.narratives, [{"photo": "a", "narrative": ["A dog."]}]),
    "choices": (formats.choices, [CHOICE]),
}
TABLE_READERS = {
    "replies": (lambda report, path: read_replies(path), 'text,turn\n"a, b",1\nc,\n'),
    "vqg": (formats.vqg, 'image_id,questions\n1,"Who, me?---Why?"\n'),
    "choices": (formats.choices, "user,photo,question,answer,choices\na,1,Who?,me,me|you\n"),
}


@pytest.mark.parametrize("kind", JSON_READERS)
def test_json_data(tmp_path, kind):
    reader, clean = JSON_READERS[kind]
    path = tmp_path / "a.json"
    path.write_text(json.dumps(clean))
    assert list(reader(refuse, path))

    def read_on(path):
        """Reads past errors, as `validate` does."""
        problems = []
        list(reader(problems.append, path))
        for problem in problems:
            refuse(problem)

    assert refusals(path, damaged(clean), read_on) > 50


@pytest.mark.parametrize("kind", TABLE_READERS)
def test_tables(tmp_path, kind):
    reader, clean = TABLE_READERS[kind]
    contents = with_odd_bytes(clean.encode(), 200)
    assert 0 < refusals(tmp_path / "a.csv", contents, lambda p: list(reader(refuse, p))) < 200


def test_a_profile(tmp_path):
    clean = Profile((Choice.of("Who?", "me", "0123", np.ones(4)),))

    def read(path):
        assert all(np.isfinite(choice.vector).all() for choice in Profile.load(path).choices)

    assert refusals(tmp_path / "profile.json", damaged(json.loads(clean.to_json())), read) > 100


def test_an_index(tmp_path):
    from imagechat_jax.systems.retrieval.index import Index

    replies = [Candidate("Hi", 1, "Shy"), Candidate("No")]
    Index(replies, np.ones((2, 3), np.float32), "0123").save(tmp_path)

    def read(path):
        index = Index.load(tmp_path, "0123")
        assert index.vectors.shape == (len(index.replies), 3)
        assert {tuple(map(type, reply)) for reply in index.replies} == {(str, int, str, str)}

    contents = with_odd_bytes((tmp_path / "replies.index").read_bytes(), 600)
    assert refusals(tmp_path / "replies.index", contents, read) > 300


@pytest.mark.slow
def test_a_model_folders_manifest(tmp_path, retriever):
    from imagechat_jax.conversation.chatbot import Chatbot

    folder = shutil.copytree(retriever, tmp_path / "model", ignore=lambda *_: ["checkpoints"])
    clean = (folder / "model.json").read_bytes()
    odd = random.Random(0).sample(list(with_odd_values(json.loads(clean))), 150)
    contents = [*(json.dumps(value).encode() for value in odd), *with_odd_bytes(clean, 150)]

    def read(path):
        bot = Chatbot(folder)
        assert bot.reply(None, bot.styles[0]).text

    assert refusals(folder / "model.json", contents, read) > 150


ODD_FLAGS = ["", "0", "-1", "1e3", "0.5", "nan", "inf", "None", "true", "é", "(1,", "[]", "(1,2)"]
ODD_FLAGS += ["('a',)", "9" * 400, "~no such user/x", "x" * 300]


@pytest.mark.parametrize(
    "preset", ["retrieval:smoke", pytest.param("narrative:smoke", marks=pytest.mark.slow)]
)
def test_config_flags(preset):
    config, rng = configs.load(preset), random.Random(0)
    names = list(checks.flatten(config))
    one_of_each_type = {type(config[name]): name for name in names}.values()
    settings = [
        *(f"--config.{n}={odd}" for n in ("data.source", *one_of_each_type) for odd in ODD_FLAGS),
        *(f"--config.{name}={rng.choice(ODD_FLAGS)}" for name in rng.sample(names, 15)),
        *(f"--config.{n}{end}" for n in one_of_each_type for end in ("", ".x=1", "[0]=1", "=")),
        *(f"--noconfig.{name}" for name in one_of_each_type),
    ]
    refused, crashes = 0, []
    for setting in settings:
        argv, parsed = ["train", f"--config={preset}", setting], flags.FlagValues()
        try:
            config_flags.define(parsed, argv)
            parsed(argv)
            configs.parts(configs.resolved(parsed.config))
        except (UserError, flags.Error, OSError):  # What the command line turns into a message.
            refused += 1
        except Exception as error:
            crashes.append(f"{setting[:60]}: {error!r:.100}")
    assert not crashes, "\n".join(crashes)
    assert 0 < refused < len(settings)
