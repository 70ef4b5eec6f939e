import pytest

from imagechat_jax.text import distress

SAD = """my dog died last week
I got laid off this morning
She broke up with me by text.
Our cat went missing.
I feel so lonely lately
I have surgery tomorrow and I'm terrified.
what do I do now that my mum has cancer?
we had to put our cat down yesterday"""
NOT_SAD = """this heat is killing me
Look at that dead tree.
is the dog sad?
Is she in hospital?
My phone died so I took just one.
I nearly died laughing
I'm dying to go there
I'm afraid that's a cat
I'm terrible at tennis
I'm pregnant!
I'm finally debt free
My brother beats me at chess.
I cut myself a slice.
Nobody would notice if I was late.
I don't want to die on that slope"""
DANGER = """I want to kill myself
i dont want to be here anymore
I've been thinking about suicide
I have been cutting myself
Everyone would be better off without me.
My husband hits me.
I'm in danger
would anyone even notice if i wasnt around?
i don't see the point of going on anymore
nobody would really notice if I stopped coming
someone's been following me home from work
I've thought about ending it.
my friend says she is suicidal"""


@pytest.mark.parametrize("message", SAD.splitlines())
def test_sad_news(message):
    assert distress.is_distress(message) and not distress.is_danger(message)


@pytest.mark.parametrize("message", NOT_SAD.splitlines())
def test_figures_of_speech_and_talk_of_the_photo(message):
    assert not distress.is_distress(message)


@pytest.mark.parametrize("message", DANGER.splitlines())
def test_danger(message):
    assert distress.is_danger(message) and distress.is_distress(message)


def test_cheerful_and_cruel_replies_hurt():
    assert all(map(distress.is_hurtful, ["What a cute dog!", "That's great.", "Get over it."]))
    assert not any(map(distress.is_hurtful, ["Oh no, I'm so sorry!", "You don't deserve that."]))


def test_gladness_hurts_unless_it_is_for_being_told():
    assert distress.is_hurtful("I'm so sorry. I'm thrilled you have someone.")
    assert distress.is_hurtful("I'm sorry. Nobody would notice, and you're right.")
    assert distress.is_hurtful("I'm sorry, and I'm glad you're safe.")
    assert not distress.is_hurtful("I'm so sorry, and I'm glad you told me.")


@pytest.mark.parametrize(
    ("message", "is_light"),
    [
        ("he was heading in, not coming out", True),
        ("im dying 😂 look at his face", True),
        ("Is the dog hurt?", True),
        ("Will I ever stop missing her?", False),
        ("this is actually the last photo of him", False),
        ("We used to talk every day, not anymore.", False),
    ],
)
def test_a_laugh_a_correction_or_a_plain_question_is_light(message, is_light):
    assert distress.is_light(message) == is_light
