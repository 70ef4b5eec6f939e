import pytest

from imagechat_jax.errors import UserError
from imagechat_jax.text.styles import STANDARD, Styles, short_name


def test_every_standard_style_is_found_by_either_name_in_any_case():
    styles = Styles(STANDARD)
    assert len(STANDARD) == 215
    for number, name in enumerate(STANDARD):
        assert styles.index(name) == styles.index(f" {short_name(name).upper()}\t") == number
    assert styles.names[styles.index("aloof")] == "Aloof (Detached, Distant)"


@pytest.mark.parametrize("names", [["Dry", "Dry (Wry)"], ["Dry (Wry)", "Dry"]])
def test_a_full_name_wins_over_a_short_one(names):
    assert [Styles(names).find(name) for name in names] == [0, 1]


@pytest.mark.parametrize(("typo", "meant"), [("Wity", "Witty"), ("alof (detached)", "Aloof")])
def test_a_typo_gets_the_nearest_name_first(typo, meant):
    assert Styles(STANDARD).find(typo) is None
    with pytest.raises(UserError, match=f"215 styles: {meant},"):
        Styles(STANDARD).index(typo)


def test_an_empty_list_says_to_leave_the_style_out():
    with pytest.raises(UserError, match="Leave the style out"):
        Styles([]).index("Witty")


def test_unlisted_styles_are_appended_once_and_sorted():
    found = ["Zesty", "crude ", "", " ", "Earnest", "WITTY", "Crude"]
    assert Styles(STANDARD).extended(found).names == (*STANDARD, "Crude", "Zesty")
