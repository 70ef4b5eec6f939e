import pytest

from imagechat_jax.metrics import facts, objects


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("A man eats a hot dog by two Puppies.", ["hot dog", "dog"]),
        ("Hot-dogs, knives, buses and teddy bears", ["hot dog", "knife", "bus", "teddy bear"]),
        ("An orange cat. It is orange. An orange and white kite.", ["cat", "kite"]),
        ("There is an orange.", ["orange"]),
        ("An orange and an apple", ["orange", "apple"]),
        ("Oranges on a sofa", ["orange", "couch"]),
        ("A remote island's bus stop at five o'clock, with a carpet", []),
        ("There is no dog, and I don't see any cats, only the dog's bowl", ["dog", "bowl"]),
        ("It is not a cat.", []),
        ("A motorbike and a scooter by a toilet bowl", ["motorcycle", "toilet"]),
    ],
)
def test_objects_that_a_text_names(text, named):
    assert objects.named(text, ["person", "sofa"]) == named


def test_a_data_sets_own_classes_are_found():
    assert objects.named("Two circles and a dog", ["circle"]) == ["circle", "dog"]


@pytest.mark.parametrize(
    ("reply", "answer", "holds"),
    [
        ("I count Two, darling!", "2", True),
        ("There are 21.", "twenty-one", True),
        ("Twenty-one or 12", "1", False),
        ("It's 2.5", "2", False),
        ("How bored I am", "red", False),
        ("He holds the tennis racket.", "a tennis racket", True),
        ("Yes, no doubt about it.", "yes", True),
        ("Oh, no it isn't.", "no", True),
        ("I'm afraid the answer is no.", "no", True),
        ("Yes and no.", "yes", False),
        ("Yes and no.", "no", False),
        ("No idea, I have no eyes.", "no", False),
        ("No one can say.", "no", False),
        ("Nobody knows about yesterday", "no", False),
        ("", "", False),
    ],
)
def test_whether_a_reply_holds_the_answer(reply, answer, holds):
    assert facts.holds_answer(reply, answer) is holds
