"""What the starters hold. They need the hub to run, which scripts/check_install.sh tries."""

import collections

import pytest

from imagechat_jax.core import manifest
from imagechat_jax.data.replies import read_replies
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.text.offensive import is_offensive
from imagechat_jax.text.styles import STANDARD, Styles
from imagechat_jax.training.model_folder import ModelFolder

REPLIES = read_replies(manifest.STARTERS / "replies.tsv")


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_the_companion_takes_at_most_15_megabytes_and_the_others_30():
    companion = size(manifest.STARTERS / "companion")
    assert companion < 15e6 and size(manifest.STARTERS) - companion < 30e6


def test_the_default_is_a_whole_adapter_on_the_500m_with_a_detector():
    folder = ModelFolder(manifest.DEFAULT_CHAT)
    part = folder.stored_part("vlm")
    assert folder.config.data.source == folder.config.data.images == ""
    assert folder.config.model.base == "hf://HuggingFaceTB/SmolVLM-500M-Instruct"
    assert folder.config.model.detector.startswith("hf://google/owlvit")
    assert part.variables["params"]["decoder"]["lora"] and len(part.photo_digests) > 900


@pytest.mark.parametrize("name", ["retrieval", "narrative"])
def test_each_opens_whole_and_names_no_data_folder(name):
    folder = ModelFolder(f"starter:{name}")
    assert folder.config.data.source == ""
    assert all(folder.part(part).variables["params"] for part in folder.part_names)


def test_every_style_has_openers_and_later_turns():
    find = Styles(STANDARD).find
    counts = collections.Counter((find(reply.style), reply.turn == 1) for reply in REPLIES)
    assert min(counts[n, opens] for n in range(len(STANDARD)) for opens in (True, False)) >= 6
    assert len({reply.text for reply in REPLIES}) >= 3000
    assert not [reply for reply in REPLIES if is_offensive(reply.text)]


def test_the_index_is_that_of_the_table():
    folder = ModelFolder("starter:retrieval")
    index = Index.load(folder.path, folder.only_part().checksum)
    assert index.replies == REPLIES
    assert {reply.subject for reply in REPLIES} <= set(index.subjects.names)
