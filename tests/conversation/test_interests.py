import pytest

from imagechat_jax import Profile
from imagechat_jax.conversation.interests import learn
from imagechat_jax.conversation.profile import Choice

KNOWN = Profile((Choice("What stands out?", "a cat"),), ("old cars", "Cats", "the sea"))


@pytest.mark.parametrize(
    ("message", "interests"),
    [
        ("I love old cars", ["old cars"]),
        ("im really into birds", ["birds"]),
        ("dogs are my favourite", ["dogs"]),
        ("I collect stamps. Is that one rare?", ["stamps"]),
        ("Oh, I\u2019ve always loved trams and ferries!", ["trams", "ferries"]),
        ("I like black and white photos because they're calm", ["black and white photos"]),
        ("my favorite animal is a giraffe", ["giraffe"]),
        ("I love kites but I hate wind", ["kites"]),
    ],
)
def test_a_stated_liking_is_added(message, interests):
    assert list(learn(Profile(), message).interests) == interests


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("I don't like cats", ("the sea", "old cars")),
        ("I hate cats and cars!", ("the sea",)),
        ("not into cars any more", ("the sea", "Cats")),
        ("I'm sick of vintage cars", ("the sea", "Cats", "old cars")),
    ],
)
def test_a_stated_dislike_is_forgotten(message, left):
    assert learn(KNOWN, message).topics == left


@pytest.mark.parametrize(
    "message",
    [
        *("I love it", "I like that you said so", "I'd like to know more", "I like his bike"),
        *("my sister loves horses", "do you like dogs?", "I like dogs?", "I love the red sofa"),
        *("I loved my dog", "I used to love sailing", "I love my wife", "if I like jazz, so what"),
        *('She said "I love boats"', "I don't like the cat's hat", "I don't hate cats"),
        *("I love going to church", "I'm into men", "I'm really into politics", "I like cutting"),
        *("My husband died last week. I still love sailing.", "I ride so much these days"),
    ],
)
def test_anything_else_teaches_nothing(message):
    assert learn(KNOWN, message) == KNOWN
