"""A damaged cache is made again, and one that cannot be written gets one message."""

import contextlib
import resource
import time

import numpy as np
import pytest

from imagechat_jax import api
from imagechat_jax.core import caches, storage
from imagechat_jax.core.caches import RowStore, cached_on_all_hosts
from imagechat_jax.data import corpus, synthetic
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.errors import UserError

ROWS = np.arange(4000, dtype=np.float32).reshape(4, -1)


def _corpus():
    loaded = corpus.load(DialogueFolder("synthetic"), "valid", 2)
    return loaded.replies(), loaded.history.tolist(), loaded.photo.tolist()


def _rows():
    store = RowStore(storage.cache_dir("rows"))
    for keys, rows in ((["a", "b"], ROWS[:2]), (["c", "d"], ROWS[2:])):
        if not all(key in store for key in keys):
            store.add(keys, rows)
    return store.gather(["d", None, "a"]).tolist()


STAGES = {
    "synthetic": lambda: [path.read_bytes() for path in sorted(synthetic.folder().rglob("*.*n*"))],
    "records": lambda: list(DialogueFolder("synthetic").read("valid")),
    "corpora": _corpus,
    "rows": _rows,
    "tokens": lambda: caches.array("tokens", "key", lambda: ROWS).tolist(),
    "reply_vectors": lambda: cached_on_all_hosts("reply_vectors", "key", lambda: ROWS).tolist(),
}


@pytest.fixture(autouse=True)
def empty(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def flip(path):
    time.sleep(0.02)  # A file's times advance in ticks.
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("stage", STAGES)
def test_one_flipped_bit_in_any_file_is_noticed(stage, empty, caplog):
    expected = STAGES[stage]()
    files = [path for path in sorted((empty / stage).rglob("*")) if path.is_file()]
    assert len(files) > 1
    for path in files[:3] if stage == "synthetic" else files:
        caplog.clear()
        flip(path)
        assert STAGES[stage]() == expected, path
        assert caplog.text.count("is damaged") == 1, path


def test_a_sound_cache_is_not_made_again():
    expected = caches.array("tokens", "key", lambda: ROWS)
    np.testing.assert_array_equal(caches.array("tokens", "key", pytest.fail), expected)
    assert _rows() == [ROWS[3].tolist(), [0] * 1000, ROWS[0].tolist()]


def test_a_wholly_damaged_cache_gives_the_same_scores(retriever, empty):
    def read():
        return api.evaluate(retriever, limit=8), AnnotatedFolder("synthetic").read(["vqa"], "test")

    expected = read()
    entries = [path.parent for path in empty.rglob(".checksums")]
    assert {"tokens", "photo_features"} <= {entry.relative_to(empty).parts[0] for entry in entries}
    for entry in entries:
        flip(max(entry.glob("*.*"), key=lambda path: path.stat().st_size))
    assert read() == expected


@pytest.mark.parametrize("stage", STAGES)
def test_a_full_disk_is_named_and_leaves_nothing_behind(stage, empty):
    if stage in ("records", "corpora"):
        synthetic.folder()
    if stage == "corpora":
        STAGES["records"]()
    message = rf"^Cannot write {empty / stage}/.*--cache_dir.*repeat"
    with pytest.raises(UserError, match=message), room_for(500):
        STAGES[stage]()
    assert not list((empty / stage).iterdir())
    assert STAGES[stage]()


def test_a_cache_that_cannot_be_made_is_named(imagechat, empty, retriever):
    empty.write_text("")
    message = imagechat("evaluate", f"--model={retriever}", status=2)
    assert message.count("\n") == 1 and str(empty) in message and "--cache_dir" in message
    with pytest.raises(UserError, match="--cache_dir"):
        api.evaluate(retriever)
