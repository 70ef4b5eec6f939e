import pytest

from imagechat_jax.text.offensive import is_offensive


@pytest.mark.parametrize(
    "text",
    ["What the FUCK?", "(bullshit)", "you _asshole_", "that bitch's hat", "a faggot", "jerk  off"],
)
def test_profanity_and_slurs_are_caught(text):
    assert is_offensive(text)


@pytest.mark.parametrize(
    "text",
    [
        *("", "Scunthorpe", "a class act", "hot dog", "kill the lights", "oh my god", "a cocktail"),
        *("A girl on a swing.", "A big black dog with two balls.", "It's M for me.", "Put it on."),
    ],
)
def test_ordinary_talk_passes(text):
    assert not is_offensive(text)
