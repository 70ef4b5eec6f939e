"""Properties of the tokenisers and of `to_statement`, on seeded random text."""

import itertools
import random
import unicodedata

import pytest

from imagechat_jax import to_statement
from imagechat_jax.errors import StatementError
from imagechat_jax.metrics import captions, word_overlap
from imagechat_jax.text.vocabulary import Tokenizer, Vocabulary, detokenize

PIECES = [
    *" \t\n\u00a0\u200d\u0301'’\"“.,!?-/:$%()_&",
    *("a", "I", "dog", "Dog", "n't", "can", "3", "1,000", "é", "ß", "猫", "مرحبا", "😀", "…"),
    *[" "] * 6,
]
WORDS, PARLAI = Tokenizer("words", lowercase=False), Tokenizer("parlai", lowercase=False)


def texts(count=400):
    rng = random.Random(0)
    return ["".join(rng.choices(PIECES, k=rng.randrange(14))) for _ in range(count)]


def ink(text):
    return "".join(text.split())


def test_tokenising_loses_nothing_but_spaces():
    for text in texts():
        assert ink("".join(PARLAI(text))) == ink(text)
        assert "".join(WORDS(text)) == ink(unicodedata.normalize("NFC", text).replace("’", "'"))


@pytest.mark.parametrize("tokenise", [WORDS, PARLAI, word_overlap.tokenise, captions.tokenise])
def test_tokens_never_reach_across_a_space(tokenise):
    for first, second in itertools.pairwise(texts()):
        first, second = f"{first}x", f"x{second}"
        assert tokenise(f"{first} {second}") == tokenise(first) + tokenise(second)


def test_the_form_of_accents_does_not_change_the_words():
    for text in texts():
        assert WORDS(unicodedata.normalize("NFD", text)) == WORDS(text)


def test_detokenising_changes_only_spaces_and_capitals():
    for text in texts():
        tokens = WORDS(text)
        assert ink(detokenize(tokens)).casefold() == "".join(tokens).casefold()


def test_encoding_then_decoding_gives_the_text_back():
    vocabulary = Vocabulary.build(Tokenizer(), texts())
    for text, ids in zip(texts(), vocabulary.encode(texts(), 40), strict=True):
        assert ink(vocabulary.decode(ids)).casefold() == "".join(WORDS(text)).casefold()


THINGS = ["dog", "woman", "red bus", "small boy", "giraffe", "old man"]
OBJECTS = ["kite", "pizza", "umbrella", "ball", "sandwich"]
FORMS = [
    ("What is the {} holding?", OBJECTS),
    ("What color is the {}?", ["blue", "green", "black and white"]),
    ("Where is the {}?", ["beach", "in the park", "kitchen"]),
    ("What is next to the {}?", OBJECTS),
    ("How many people are near the {}?", ["2", "three", "14"]),
    ("What is the {} doing?", ["running", "eating", "sleeping"]),
]


def pairs(count):
    rng = random.Random(0)
    for _ in range(count):
        (form, answers), thing = rng.choice(FORMS), rng.choice(THINGS)
        yield form.format(thing), rng.choice(answers), thing


def test_a_statement_keeps_the_subject_and_the_answer_however_they_are_typed():
    for question, answer, thing in pairs(60):
        statement = to_statement(question, answer)
        assert thing in statement and answer in statement.lower() and "?" not in statement
        typed = question.lower().rstrip("?").replace(" ", " \u00a0")
        assert to_statement(f" {typed}\r\n", f"\t{answer}. ") == statement


@pytest.mark.parametrize("form", ["Is the {} wet?", "Can the {} swim?", "Is the {} eating?"])
def test_no_says_what_yes_says_with_a_negation(form):
    for thing in THINGS:
        yes, no = (to_statement(form.format(thing), answer) for answer in ("yes", "no"))
        assert no != yes and no.replace("cannot", "can").replace(" not", "") == yes


def test_mistyped_pairs_give_a_sentence_or_a_statement_error():
    rng, made = random.Random(1), 0

    def mistyped(text):
        start = rng.randrange(len(text) + 1)
        slip = rng.choice([*PIECES, "", "\0", "\ud83d", " or ", " of ", " is ", " what ", " not "])
        return text[:start] + slip * rng.choice([1, 1, 1, 40]) + text[start + rng.randrange(9) :]

    for question, answer, _ in pairs(600):
        try:
            statement = to_statement(mistyped(question), rng.choice([answer, mistyped(answer)]))
        except StatementError:
            continue
        assert statement.endswith(".")
        made += 1
    assert 100 < made < 600
