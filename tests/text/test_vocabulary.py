import json
import random

import pytest

from imagechat_jax.text.vocabulary import NEWLINE, PAD, UNKNOWN, Tokenizer, Vocabulary

PIECES = [*"aAßİé'’.,!3 \n_😀", "dog", "Dog", "...", "__end__", "__NULL__", " ", " ", "猫"]
TOKENIZERS = [Tokenizer(), Tokenizer("parlai", lowercase=False), Tokenizer(prefix=3)]


def texts(seed):
    rng = random.Random(seed)
    return ["".join(rng.choices(PIECES, k=rng.randrange(12))) for _ in range(200)]


def test_the_papers_tokeniser_splits_all_punctuation_and_keeps_newlines():
    assert TOKENIZERS[1]("I'm 3.5\nOK") == ["I", "'", "m", "3", ".", "5", "\n", "OK"]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_every_seen_token_has_its_own_id_and_text_never_spells_a_marker(tokenizer):
    built = Vocabulary.build(tokenizer, texts(0))
    vocabulary = Vocabulary.from_json(json.loads(json.dumps(built.to_json())))
    assert sorted(vocabulary.ids.values()) == list(range(NEWLINE, len(vocabulary)))
    for text, ids in zip(texts(0), vocabulary.encode(texts(0), 30), strict=True):
        tokens = tokenizer(text)
        assert (ids[len(tokens) :] == PAD).all()
        for token, number in zip(tokens, ids, strict=False):
            if token in ("__end__", "__null__"):
                assert number == UNKNOWN
            else:
                assert tokenizer.fold(vocabulary.words[number]) == token


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_extending_keeps_the_old_ids(tokenizer):
    old, new = (Vocabulary.build(tokenizer, texts(seed)) for seed in (1, 2))
    both = old.extended(new)
    assert old.ids.items() < both.ids.items()
    assert both.ids.keys() == old.ids.keys() | new.ids.keys()


def test_rare_words_are_unknown_unless_asked_for():
    vocabulary = Vocabulary.build(Tokenizer(), ["a a b c"], min_count=2, always=["C"])
    assert (vocabulary.encode(["a b c"], 3)[0] == UNKNOWN).tolist() == [False, True, False]


@pytest.mark.parametrize("tokenizer", TOKENIZERS[:2])
@pytest.mark.parametrize(
    "text",
    ["I'm in Paris, and it's \"well-lit\" (mostly)!", "Wait... is that $5? No. It can't be 50%."],
)
def test_decoding_restores_ordinary_text(tokenizer, text):
    vocabulary = Vocabulary.build(tokenizer, [text])
    assert vocabulary.decode(vocabulary.encode([text], 40)[0]) == text


@pytest.mark.parametrize("tokenizer", TOKENIZERS[:2])
def test_decoding_keeps_numbers_whole(tokenizer):
    text = "It cost 3.50 or 1,000 at 10:30."
    vocabulary = Vocabulary.build(tokenizer, [text])
    assert vocabulary.decode(vocabulary.encode([text], 40)[0]) == text
