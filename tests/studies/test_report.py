import itertools

import pytest
from PIL import Image

from imagechat_jax.cli import study_tables


def _by_name(rows):
    return {(row["system"], row["measure"]): row for row in rows}


def _likes_strong(card, field):
    """Picks Strong over True over Weak."""
    words = [option.split()[0] for option in field["options"]]
    return words.index("Strong" if "Strong" in words else "True")


def test_wins_go_to_the_right_system_whatever_the_order(create, finish, imagechat):
    path = create("engagingness", "--raters=2", "--turns=2")
    finish(path, _likes_strong)
    report = imagechat("study", "report", path)
    scores, contests = _by_name(report["scores"]), _by_name(report["comparisons"])
    for measure, count in {"turn 1": 8, "turn 2": 8, "all turns": 16}.items():
        assert (scores["zebedee", measure]["score"], scores["quibble", measure]["score"]) == (
            100,
            0,
        )
        assert (contests["zebedee", measure]["wins"], scores["quibble", measure]["agreement"]) == (
            count,
            1,
        )
        assert contests["quibble", measure]["p_two_sided"] == pytest.approx(2 * 0.5**count)


def test_fit_counts_photo_style_and_both(create, finish, imagechat):
    def decide(card, field):
        fits = {"Strong": "photo style", "True": "photo", "Weak": "style"}[card["text"].split()[0]]
        return field["options"].index("Yes" if field["prompt"][-6:-1] in fits else "No")

    path = create("fit", "--turns=1")
    finish(path, decide)
    report = imagechat("study", "report", path)
    scores = _by_name(report["scores"])
    assert [
        [scores[system, measure]["score"] for measure in ("photo", "style", "both")]
        for system in ("zebedee", "reference", "quibble")
    ] == [[100, 100, 100], [100, 0, 0], [0, 100, 0]]
    assert [row["chi2"] for row in report["comparisons"] if row["measure"] == "photo"] == [8, 8, 0]


def test_igc_gives_each_style_as_a_share_of_the_reference(create, finish, imagechat):
    ratings = {"Strong Witty.": 3, "Strong Sweet.": 2, "Weak Witty.": 1, "Weak Sweet.": 1}
    path = create("igc")
    finish(path, lambda card, field: ratings.get(card["text"], 2) - 1)
    report = imagechat("study", "report", path)
    assert {row["system"]: row.get("of_reference") for row in report["scores"]} == {
        **{"zebedee, Witty": 150, "zebedee, Sweet": 100},
        **{"quibble, Witty": 50, "quibble, Sweet": 50, "reference": None},
    }
    tied = _by_name(report["comparisons"])["zebedee, Sweet", "quality"]
    assert (tied["against"], tied["ties"], tied["win_rate"]) == ("reference", 4, None)


def test_diane_has_table_4s_rows_and_ties_count_as_best(create, take_part, imagechat):
    path = create("diane", photos=1)
    take_part(path, lambda card, field: 2)
    given = {"Strong": itertools.cycle([4, 3, 2, 2, 2]), "Weak": itertools.repeat(2)}
    take_part(path, lambda card, field: next(given[card["text"].split()[0]]))
    report = imagechat("study", "report", path)
    own = {row["measure"]: row for row in report["scores"] if row["system"] == "zebedee"}
    assert [row["score"] for row in own.values()] == pytest.approx([4, 3.5, 3, 3, 3, 3.3])
    assert [row["agreement"] for row in own.values()] == [-0.25, -0.25, 1, 1, 1, None]
    assert own["diversity"]["sd"] == pytest.approx(2**0.5)
    assert own["overall"]["interval"] is None  # One photo says nothing of the spread over photos.
    assert [row["best"] for row in report["scores"] if "best" in row] == [50, 100]
    (contest,) = report["comparisons"]
    assert [contest[key] for key in ("system", "wins", "ties", "losses")] == ["quibble", 0, 1, 1]


def test_agreement_is_among_those_who_made_the_same_choice(create, take_part, imagechat):
    path = create("same_photo", photos=1)
    for choice, rating in [("dog", "5"), ("dog", "5"), ("cat", "2")]:
        take_part(
            path, lambda _, f, c=choice, r=rating: f["options"].index(c if f["hint"] == "" else r)
        )
    scores = imagechat("study", "report", path)["scores"]
    assert [(row["score"], row["agreement"]) for row in scores] == [(4, 1), (4, 1)]


def test_a_choice_alone_is_no_rating(create, take_part, imagechat, tmp_path):
    path = create("same_photo")
    take_part(path, most=1)
    assert imagechat("study", "report", path, f"--figure={tmp_path / 'a.png'}")["scores"] == []


def test_automated_answers_are_never_reported_as_peoples(create, take_part, imagechat):
    path = create("questions")
    assert "Serve it first" in imagechat("study", "report", path, status=2)
    take_part(path, lambda card, field: 0, person=False)
    assert "No person has given an answer" in imagechat("study", "report", path, status=2)
    take_part(path, lambda card, field: 1, most=3)
    people = imagechat("study", "report", path)
    automated = imagechat("study", "report", path, "--automated")
    assert {row["score"] for row in people["scores"]} == {0}
    assert {row["score"] for row in automated["scores"]} == {100}
    assert "3 of 8 screens, answered by 1 person.\n4 more" in study_tables.text(people)
    assert "answered by 1 automated rater (not people)" in study_tables.text(automated)


@pytest.mark.parametrize("kind", ["igc", "narratives"])
def test_plots_and_text(kind, create, finish, imagechat, material, tmp_path):
    odd_name = [f"--predictions=$^$={material}/quibble_replies.jsonl"] * (kind == "igc")
    path = create(kind, *odd_name, photos=2)
    finish(path)
    report = imagechat("study", "report", path, f"--figure={tmp_path / 'plot.png'}")
    colours = {colour[:3] for _, colour in Image.open(tmp_path / "plot.png").getcolors(10**6)}
    assert (0x2B, 0x6C, 0xB0) in colours
    assert ("% of reference" if odd_name else "Words in each: 10 to 10") in study_tables.text(
        report
    )
    assert ".png, .svg" in imagechat("study", "report", path, f"--figure={path}", status=2)
