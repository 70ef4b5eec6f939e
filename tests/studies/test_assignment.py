import collections
import concurrent.futures
import json

import pytest

from imagechat_jax.errors import UserError
from imagechat_jax.studies import assignment as desks
from imagechat_jax.studies import responses
from imagechat_jax.studies.assignment import Assignments
from imagechat_jax.studies.kinds import KINDS
from imagechat_jax.studies.store import Study


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_finished_blind_by_the_raters_that_it_asks_for(
    kind, create, finish, imagechat, tmp_path
):
    path = create(kind, photos=2)
    raters = finish(path)
    report = imagechat("study", "report", path)
    assert report["screens"] == report["screens_planned"] == sum(map(len, raters))
    # The first speaker has left by the third turn, so it takes one more person.
    assert len(raters) == create.result["raters_needed"] + (kind == "dialogues")
    sent = json.dumps([raters, Assignments(Study(path)).introduction()]).lower()
    for secret in ("zebedee", "quibble", "reference", "holiday", "system", "values"):
        assert secret not in sent
    assert imagechat("study", "export", path, f"--output={tmp_path / 'out'}")["responses"]


def test_the_order_of_items_and_of_replies_differs_between_raters(create, take_part):
    path = create("engagingness", "--raters=20", "--turns=1", photos=10)
    raters = [take_part(path) for _ in range(8)]
    assert len({tuple(screen["photo"] for screen in seen) for seen in raters}) > 5
    firsts = [screen["cards"][0]["fields"][0]["options"][0] for seen in raters for screen in seen]
    assert 12 < sum(text.startswith("True") for text in firsts) < 68  # Six deviations from 40.


def test_cards_and_choices_are_shuffled(create, finish):
    screens = [x for seen in finish(create("same_photo", "--raters=10")) for x in seen]
    offers = {tuple(x["cards"][0]["fields"][0]["options"]) for x in screens if not x["history"]}
    assert len(offers) > 2
    assert {x["cards"][0]["text"].split()[0] for x in screens if x["history"]} == {"Strong", "Weak"}


def test_nobody_sees_two_items_of_a_photo(create, finish):
    for seen in finish(create("engagingness")):
        assert len({screen["photo"] for screen in seen}) == len(seen) == 4


def test_the_stories_are_those_of_the_choice_and_the_new_photo(create, take_part):
    def boat(card, field):
        return field["options"].index("boat") if "boat" in field["options"] else 0

    offer, rating = take_part(create("new_photo", photos=1), boat)
    assert {card["text"] for card in rating["cards"]} == {"Strong boat again.", "Weak boat again."}
    assert rating["earlier_photo"] == offer["photo"] != rating["photo"]


def test_a_rater_comes_back_to_the_same_screen_in_a_moved_file(create, tmp_path):
    path = create("diane")
    desk = Assignments(Study(path))
    code = desk.join(True)
    left = desk.answer(code, desk.current(code)["screen"]["id"], [0] * 10)
    moved = path.rename(tmp_path / "a moved study #2?.db")
    assert Assignments(Study(moved)).current(code) == left
    assert left["done"] == 1


def test_many_clicks_at_once_count_once(create):
    study = Study(create("questions"))
    desk = Assignments(study)
    code = desk.join(True)
    screen = desk.current(code)["screen"]["id"]
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        states = list(pool.map(lambda _: desk.answer(code, screen, [0]), range(6)))
    assert states == [desk.answer(code, screen, [1])] * 6
    assert [row.value for row in responses.read(study, automated=False)] == [1]


def test_raters_at_once_never_overfill_an_item(create, take_part):
    path = create("diane", photos=5)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        raters = list(pool.map(take_part, [path] * 8))
    counts = collections.Counter(screen["photo"] for seen in raters for screen in seen)
    assert list(counts.values()) == [2] * 5


def test_an_abandoned_place_is_freed_and_a_late_answer_still_counts(create, take_part, monkeypatch):
    path = create("narratives", photos=1)
    desk = Assignments(Study(path))
    code = desk.join(True)
    screen = desk.current(code)["screen"]
    assert not take_part(path)
    monkeypatch.setattr(desks, "HELD_SECONDS", 0)
    assert len(take_part(path)) == 1
    assert desk.answer(code, screen["id"], ["word " * 10])["done"] == 1


def test_a_trial_run_takes_no_persons_place_or_dialogue(create, take_part):
    path = create("dialogues", photos=2)
    take_part(path, person=False)
    assert [screen["history"] for screen in take_part(path)] == [[], []]


def test_a_speaker_keeps_their_side_and_style(create):
    desk = Assignments(Study(create("dialogues", "--styles=Calm,Rude", photos=1)))
    codes, styles = [desk.join(True), desk.join(True)], []
    for turn in range(3):
        screen = desk.current(codes[turn % 2])["screen"]
        assert [text for _, text in screen["history"]] == ["0", "1"][:turn]
        assert desk.answer(codes[turn % 2], screen["id"], [str(turn)])["screen"] is None
        styles.append(screen["style"])
    assert styles in (["Calm", "Rude", "Calm"], ["Rude", "Calm", "Rude"])


def test_a_rater_takes_no_more_than_their_share(create, finish):
    assert list(map(len, finish(create("narratives", "--per_rater=3")))) == [3, 1]
    groups = finish(create("choices", "--per_rater=2", "--raters=1", photos=5))
    assert sorted(map(len, groups)) == [2, 3]


@pytest.mark.parametrize(
    ("kind", "answer", "message"),
    [
        ("questions", [], "every question"),
        ("questions", [2], "every question"),
        ("questions", [-1], "every question"),
        ("questions", ["Yes"], "every question"),
        ("dialogues", [0], "Please write"),
        ("dialogues", [" \0\n"], "write an answer"),
        ("dialogues", ["x" * 2001], "2,000 characters"),
        ("narratives", ["Too short."], "at least 10 words"),
    ],
)
def test_a_bad_answer_is_refused_and_the_screen_stays(create, kind, answer, message):
    desk = Assignments(Study(create(kind, photos=1)))
    code = desk.join(True)
    before = desk.current(code)
    with pytest.raises(UserError, match=message):
        desk.answer(code, before["screen"]["id"], answer)
    assert desk.current(code) == before


def test_nobody_answers_anothers_screen(create):
    desk = Assignments(Study(create("questions")))
    screen = desk.current(desk.join(True))["screen"]["id"]
    with pytest.raises(UserError, match="out of date"):
        desk.answer(desk.join(True), screen, [0])
