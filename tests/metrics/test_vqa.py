import pytest

from imagechat_jax.metrics.vqa import accuracy, normalise


@pytest.mark.parametrize(("agreeing", "expected"), list(enumerate([0, 0.3, 0.6, 0.9, 1, 1])))
def test_partial_credit(agreeing, expected):
    humans = ["red"] * agreeing + ["blue"] * (10 - agreeing)
    assert accuracy("red", humans) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (" The\tTwo dogs.\n", "2 dogs"),
        ("t-shirt", "t shirt"),
        ("t-shirt - red", "tshirt red"),
        ("1,000 x-rays", "1000 xrays"),
        ("3.5 p.m.", "3.5 pm"),
        ("10:30 oclock", "10:30 o'clock"),
        ("its shed, dont", "its shed don't"),
    ],
)
def test_normalisation(answer, expected):
    assert normalise(answer) == expected


def test_both_sides_are_normalised():
    assert accuracy("none", ["none"] * 9 + ["1"]) == accuracy("0", ["none"] * 9 + ["1"]) == 1


def test_unanimous_answers_are_compared_as_written():
    assert accuracy(" none\n", ["none"] * 10) == 1
    assert accuracy("yes!", ["yes"] * 10) == 0


def test_a_single_human_answer_is_an_exact_match_after_normalisation():
    assert (accuracy("Two!", ["2"]), accuracy("three", ["2"])) == (1, 0)
