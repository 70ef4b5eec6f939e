"""Adding to an index and having an earlier one back, on a disk and in a bucket."""

import shutil

import numpy as np
import pytest

from imagechat_jax import api
from imagechat_jax.errors import UserError
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.training.model_folder import ModelFolder


def opened(model):
    folder = ModelFolder(model)
    return Index.load(folder.path, folder.only_part().checksum)


@pytest.fixture
def lines(tmp_path):
    def write(*texts):
        (tmp_path / "lines.txt").write_text("\n".join(texts))
        return tmp_path / "lines.txt"

    return write


@pytest.mark.parametrize("in_bucket", [False, True])
def test_replies_are_added_replaced_and_restored(retriever, lines, in_bucket, request, tmp_path):
    model = "gs://stand-in/m" if in_bucket and request.getfixturevalue("bucket") else tmp_path / "m"
    api.index(retriever, replies=lines("A red circle.", "Nice."), output=model)
    first = opened(model)

    def after(**change):
        kept = api.index(model, **change)["earlier"]
        return kept, [reply.text for reply in opened(model).replies]

    assert after(replies=lines("Nice.", "Blue!"), add=True) == (
        1,
        ["A red circle.", "Nice.", "Blue!"],
    )
    assert after(replies=lines("One.")) == (2, ["One."])
    assert after(replies=lines("Two.")) == (3, ["Two."])
    assert after(replies=lines("Two.")) == (None, ["Two."])
    assert after(restore=2) == (4, ["A red circle.", "Nice.", "Blue!"])
    np.testing.assert_array_equal(opened(model).vectors[:2], first.vectors)
    assert after(restore=4) == (5, ["Two."])
    with pytest.raises(UserError, match="Choose from 1, 2, 3, 4, 5;"):
        api.index(model, restore=9)


def test_a_damaged_index_is_replaced_but_not_added_to(retriever, lines, imagechat, tmp_path):
    model = shutil.copytree(retriever, tmp_path / "m")
    cut = (model / "replies.index").read_bytes()[:-9]
    (model / "replies.index").write_bytes(cut)
    command = ("index", f"--model={model}", f"--replies={lines('Hi.')}")
    assert "damaged" in imagechat(*command, "--add", status=2)
    assert imagechat(*command)["earlier"] == 1
    assert (model / "replies.1.index").read_bytes() == cut


def test_another_file_of_that_name_needs_overwrite(retriever, lines, imagechat, tmp_path):
    (tmp_path / "replies.index").write_text("My notes")
    command = ("index", f"--model={retriever}", f"--replies={lines('Hi.')}", f"--output={tmp_path}")
    assert "--overwrite" in imagechat(*command, status=2)
    assert (tmp_path / "replies.index").read_text() == "My notes"
    assert imagechat(*command, "--overwrite")["replies"] == 1


@pytest.mark.parametrize("change", [{}, {"add": True}, {"restore": 1, "replies": "a.txt"}])
def test_options_that_say_nothing_or_conflict_are_refused(retriever, change):
    with pytest.raises(UserError, match="--restore alone"):
        api.index(retriever, **change)
