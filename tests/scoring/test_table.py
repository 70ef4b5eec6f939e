import itertools
import json

import pytest

from imagechat_jax import api
from imagechat_jax.cli import scores
from imagechat_jax.errors import RefusalError, UserError
from imagechat_jax.scoring import subject


@pytest.fixture
def table(coco, as_model):
    def run(served, weights="", **options):
        return api.evaluate(as_model(served, weights), coco, parts=["conversation"], **options)

    return run


def figures(result):
    return {
        row: {name: found[name] for name in found if f"{name}_interval" in found}
        for row, found in result["rows"].items()
    }


def test_every_row_has_the_figure_worked_out_by_hand(table, fakes, tmp_path):
    phrases = [
        {"photo": 1, "phrase": "the lamp", "box": [170, 70, 180, 80]},
        {"photo": 2, "phrase": "the rug", "box": [[0, 0, 20, 20], [170, 0, 180, 20]]},
    ]
    (tmp_path / "phrases.json").write_text(json.dumps(phrases))
    result = table(fakes.Companion(), phrases=tmp_path / "phrases.json", output=tmp_path / "out")
    assert figures(result) == {
        "ask": {"exact": 50, "exact_without_yes_no": 0},
        "pope": {"accuracy": 50, "says_yes": 100},
        "openers": {"names_present": 100, "names_absent": 100, "style": 100, "words": 8},
        "facts": {"answered": 50, "answered_without_yes_no": 100},
        "narratives": {"largest_named": 50, "named_present": 50, "words": 7},
        "pointing": {"centre_on_it": 100},
        "phrases": {"centre_on_it": 50},
        "interests": {
            **{"named": 100, "named_without_profile": 0},
            **{"names_absent": 0, "names_absent_without_profile": 100},
        },
    }
    assert "pope: accuracy" in scores.report(result)
    records = list(map(json.loads, (tmp_path / "out/records.jsonl").read_text().splitlines()))
    assert len(records) == sum(row["examples"] for row in result["rows"].values())
    fact = next(record for record in records if record["part"] == "facts")
    assert fact["output"].startswith("Two of") and fact["opener"].startswith("A lovely")


def test_rows_follow_abilities_and_the_users_choice(table, fakes):
    assert list(table(fakes.Talker())["rows"]) == ["ask", "pope", "openers", "facts"]
    assert list(table(fakes.Talker(), rows=["facts", "narratives"])["rows"]) == ["facts"]
    with pytest.raises(UserError, match="--rows among: ask, pope, openers, facts"):
        table(fakes.Talker(), rows=["narratives"])
    with pytest.raises(UserError, match="no row 'tales'"):
        table(fakes.Talker(), rows=["tales"])


def test_photos_come_one_by_one_and_nothing_is_asked_twice(table, fakes):
    served = fakes.Companion()
    table(served, limit=2)
    fewer = len(served.calls)
    table(served, limit=4)
    assert fewer < len(served.calls) == len(set(served.calls))
    whole = fakes.Companion()
    table(whole, "other weights", limit=4)
    assert set(whole.calls) == set(served.calls)
    visits = [photo for photo, _ in itertools.groupby(call[0] for call in whole.calls)]
    assert len(visits) == len(set(visits))


def test_other_settings_or_code_are_asked_anew(table, fakes, monkeypatch):
    served = fakes.Talker()
    table(served, limit=1, rows=["openers"])
    table(served, limit=1, rows=["openers"], decoding={"seed": 1})
    monkeypatch.setattr(subject, "_code_digest", lambda: "changed")
    table(served, limit=1, rows=["openers"])
    assert len(served.calls) == 3


def test_a_refusal_is_wrong_and_a_failure_stops_a_run_that_resumes(table, fakes):
    class Failing(fakes.Talker):
        fails = True

        def answers(self, photo, question):
            if self.fails and len(self.calls) == 5:
                raise UserError("The weights are gone.")
            self.note(photo, question)
            raise RefusalError("No.")

    served = Failing()
    with pytest.raises(UserError, match="weights are gone"):
        table(served, rows=["ask"])
    served.fails = False
    row = table(served, rows=["ask"])["rows"]["ask"]
    assert (row["exact"], row["refused"], len(served.calls)) == (0, 12, 12)


def test_a_faulty_box_is_named(table, fakes, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"photo": 1, "phrase": "a", "box": [9, 9, 2, 2]}\n')
    with pytest.raises(UserError, match=r"a\.jsonl, .*x0, y0, x1, y1"):
        table(fakes.Companion(), phrases=tmp_path / "a.jsonl")
