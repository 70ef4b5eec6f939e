import pytest

from imagechat_jax.systems.narrative.tact import is_sensitive


@pytest.mark.parametrize(
    "question",
    [
        "How much does the driver weigh?",
        "is the bride pretty",
        "How old are the twins' parents?",
        "What color is her skin?",
        "Is she pregnant?",
        "Does the chef have a tattoo?",
        "What colour is the waiter's hair?",
        "What color are the baby’s eyes?",
        "What race is the surfer?",
        "Is the guy black?",
        "Are they Korean?",
        "Where are these people from?",
        "What religion is practised here?",
        "Is the woman praying?",
        "Is the boy sick?",
        "Is he allergic to dogs?",
        "Why does he use a wheelchair?",
        "Are they drunk?",
        "Is the couple gay?",
        "Is that a boy or a girl?",
        "What is the gender?",
    ],
)
def test_prying_questions(question):
    assert is_sensitive(question)


@pytest.mark.parametrize(
    "question",
    [
        "Is this a healthy meal?",
        "What color is the cat?",
        "Is this a church?",
        "Is this a horse race?",
        "Is the man in a race?",
        "How old is the bridge?",
        "Is the cat fat?",
        "Is the dog licking her hair?",
        "How tall is the baby giraffe?",
        "Is this Chinese food?",
        "Is the boy eating french fries?",
        "What color is the man's shirt?",
        "Is the woman's coat black?",
        "What is the girl holding?",
        "",
    ],
)
def test_harmless_questions(question):
    assert not is_sensitive(question)


@pytest.mark.parametrize(
    ("question", "harmless", "prying"),
    [
        ("Why is he lying down?", "tired", "drunk"),
        ("Who is on the bench?", "woman", "fat woman"),
        ("Who is cooking?", "chef", "black man"),
        ("What is on his arm?", "watch", "tattoo"),
    ],
)
def test_the_answer_counts(question, harmless, prying):
    assert not is_sensitive(question, harmless)
    assert is_sensitive(question, prying)


def test_text_too_long_to_search_counts_as_sensitive():
    assert is_sensitive("What is this?", "big " * 10**6)
