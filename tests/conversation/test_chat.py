import shutil

import numpy as np
import pytest

from imagechat_jax import Chatbot, UserError, api
from imagechat_jax.data.replies import read_replies
from imagechat_jax.systems.retrieval.index import Index, best_first
from imagechat_jax.training.model_folder import ModelFolder

TABLE = (
    "text\tturn\nHello there.\t1\nhello THERE!\t1\nWhat a fucking mess.\t1\n"
    "I agree.\t2\nGoodbye.\t3\nA red circle.\t\n"
)


@pytest.fixture(scope="module")
def photo(scenes):
    return scenes / "images/test_000.png"


@pytest.fixture(scope="module")
def bot(retriever):
    return Chatbot(retriever)


@pytest.fixture(scope="module")
def small(retriever, tmp_path_factory):
    """A copy of the model that has six replies."""
    folder = tmp_path_factory.mktemp("small")
    (folder / "replies.tsv").write_text(TABLE)
    before = (retriever / "replies.index").read_bytes()
    assert api.index(retriever, replies=folder / "replies.tsv", output=folder)["replies"] == 6
    assert (retriever / "replies.index").read_bytes() == before
    return folder


@pytest.mark.parametrize("count", [0, 1, 64, 65, 3000])
def test_best_first_is_a_stable_sort_of_the_finite_scores(count):
    random = np.random.RandomState(count)
    scores = np.where(random.rand(count) < 0.3, -np.inf, random.randint(200, size=count))
    expected = sorted(np.flatnonzero(scores > -np.inf), key=lambda place: -scores[place])
    assert list(best_first(scores)) == expected


def test_the_reply_is_an_opener_in_the_style_asked_for(bot, photo):
    written = {reply.text: reply for reply in read_replies("synthetic")}
    replies = {style: written[bot.reply(photo, style).text] for style in bot.styles}
    assert len(replies) == 6 and {reply.turn for reply in replies.values()} == {1}
    assert sum(reply.style == style for style, reply in replies.items()) >= 5


def test_a_long_conversation_never_repeats_itself(bot, photo):
    history = []
    for _ in range(30):
        history += [bot.reply(photo, "Sweet", history).text, "Tell me more. " * 100]
    assert len(set(history[::2])) == 30


def test_a_photo_may_be_a_path_or_bytes_and_a_style_any_case(bot, photo):
    assert bot.reply(photo.read_bytes(), "  wITTY ") == bot.reply(photo, "Witty")
    assert bot.reply(photo.with_name("test_001.png"), "Witty") != bot.reply(photo, "Witty")


def test_a_mistyped_style_gets_the_nearest_and_an_untrained_one_a_warning(bot, photo, caplog):
    with pytest.raises(UserError, match="styles: Witty"):
        bot.reply(photo, "Wity")
    assert bot.reply(photo, "Aloof") == bot.reply(photo)
    assert "saw no example of Aloof" in caplog.text


def test_an_overlong_turn_is_refused(bot, photo):
    with pytest.raises(UserError, match="Shorten it"):
        bot.reply(photo, "Witty", ["a" * 10_001])


def test_replies_keep_to_their_turn_and_pass_the_filter_until_none_is_left(small, photo):
    bot = Chatbot(small)

    def ranked(*history):
        reply = bot.reply(photo, "Witty", history)
        return [text.lower()[:7] for text in (reply.text, *reply.alternatives)]

    opening = ranked()
    assert {*opening[:2]} == {"hello t", "a red c"} and {*opening[2:]} == {"i agree", "goodbye"}
    assert ranked("Hi")[3:] == ["hello t"]
    assert ranked("HELLO there", "a red circle", "I agree!") == ["goodbye"]
    with pytest.raises(UserError, match="no reply left"):
        ranked("HELLO there", "a red circle", "I agree!", "Goodbye")


def test_the_filter_can_be_turned_off(small, photo, imagechat):
    found = imagechat("chat", photo, f"--model={small}", "--nofilter_offensive")
    assert "What a fucking mess." in [found["reply"], *found["alternatives"]]


def test_an_index_is_refused_if_it_is_cut_or_of_other_weights(small, tmp_path):
    with pytest.raises(UserError, match="other weights"):
        Index.load(small, "0" * 64)
    copy = shutil.copytree(small, tmp_path / "copy")
    (copy / "replies.index").write_bytes((small / "replies.index").read_bytes()[:-9])
    with pytest.raises(UserError, match=r"damaged\. Run `imagechat index"):
        Chatbot(copy)


def test_a_quantised_index_keeps_its_replies_and_nearly_its_vectors(small, tmp_path):
    index = Index.load(small, ModelFolder(small).only_part().checksum)
    index.save(tmp_path, quantised=True)
    loaded = Index.load(tmp_path, index.model_checksum)
    assert loaded.replies == index.replies
    np.testing.assert_allclose(loaded.vectors, index.vectors, atol=abs(index.vectors).max() / 250)


def test_a_generator_chats_in_plain_text_without_repeating_itself(generator, photo):
    bot, history = Chatbot(generator), []
    # The last two turns are the same each time, so the search alone would repeat.
    for _ in range(4):
        history += [bot.reply(photo, "Angry", history).text, "My uncle?", "Yes, in the zeppelin."]
    assert len(set(history[::3])) == 4
    assert all(text[0].isupper() and " ." not in text and "_" not in text for text in history)
    assert bot.reply(photo, "Angry").text == history[0]
