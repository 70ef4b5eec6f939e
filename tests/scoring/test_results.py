"""Records, the report and `compare`."""

import html.parser
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from imagechat_jax import UserError, api, metrics
from imagechat_jax.metrics import records
from imagechat_jax.scoring import comparison, report, results

ATTACK = '<img src="//x.invalid/a" onerror="alert(1)"></style><script>alert(1)</script>\ud800'


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)


def scored(**measures):
    rows = zip(*measures.values(), strict=True)
    return [
        metrics.Record("part", str(n), scores=dict(zip(measures, row, strict=True)))
        for n, row in enumerate(rows)
    ]


def assert_records_give_the_scores(folder, part, scores):
    found = records.summary(records.by_part(results.read(folder).records)[part])
    shared = [name for name in found if f"{name}_count" in found and name in scores]
    assert shared
    assert [found[name] for name in shared] == pytest.approx([scores[name] for name in shared])


def test_a_retrieval_models_records_give_its_scores(retriever, tmp_path):
    scores = api.evaluate(retriever, output=tmp_path)
    assert_records_give_the_scores(tmp_path, "ranking", scores)
    for record in results.read(tmp_path).records:
        assert (record.output == record.references[0]) == (record.scores["rank"] == 1)
    page = Page((tmp_path / "report.html").read_text())
    assert {"By turn", "By style", "Worst cases"} <= set(page.texts) and "image" in page.tags
    assert not any(str(retriever.parent) in path.read_text() for path in tmp_path.iterdir())


def test_a_generators_predictions_score_as_it_does(generator, imagechat, tmp_path):
    file, source = tmp_path / "a.jsonl", "--source=synthetic"
    common = ["evaluate", "--limit=20", source]
    ours = imagechat(
        *common, f"--model={generator}", f"--predictions={file}", f"--output={tmp_path}/a"
    )
    theirs = imagechat("evaluate", source, f"--replies={file}", f"--output={tmp_path}/b")
    assert_records_give_the_scores(tmp_path / "a", "replies", ours)
    for name in ("examples", "f1", "bleu4_corpus", "style", "style_interval"):
        assert theirs[name] == ours[name]
    assert theirs["not_in_file"] == 100
    found = imagechat("compare", tmp_path / "a", tmp_path / "b")["differences"]
    assert {"f1", "style", "words"} <= {row["measure"] for row in found}
    assert [row["difference"] for row in found] == [0] * len(found)


@pytest.mark.slow
def test_a_narrative_models_records_give_its_scores(tmp_path):
    model = Path(__file__).parents[1] / "formats/v1/narrative"
    scores = api.evaluate(model, "synthetic", limit=8, output=tmp_path)["parts"]
    for part in ("regions", "questions", "attention", "preference", "narration"):
        assert_records_give_the_scores(tmp_path, part, scores[part])
    assert_records_give_the_scores(tmp_path, "vqa", scores["answers"])


def test_replies_are_tied_to_their_turns_by_history(scene_records, tmp_path):
    lines = ["image,history,reply"]
    for dialogue in scene_records("test")[::-1]:
        first, second, *_ = (text for _, text in dialogue["dialog"])
        lines += [
            f'{dialogue["image_hash"]}.png,"{first}","{second}"',
            f"{dialogue['image_hash']},,",
        ]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    scores = api.evaluate(source="synthetic", replies=tmp_path / "a.csv")
    assert {turn: row["f1"] for turn, row in scores["turns"].items()} == {"1": 0, "2": 100}
    with pytest.raises(UserError, match=r"No record of .*a\.csv is for these"):
        api.evaluate(source="synthetic", split="valid", replies=tmp_path / "a.csv")


def test_a_file_of_answers_is_scored(coco, tmp_path):
    answers = [
        {"question_id": 10, "answer": "two"},
        {"question_id": "11", "answer": None},
        {"image": "000000000002.jpg", "question": "Is it sunny?", "answer": "yes"},
        {"question_id": 20, "answer": 3},
    ]
    (tmp_path / "a.json").write_text(json.dumps(answers))
    scores = api.evaluate(source=coco, answers=tmp_path / "a.json", output=tmp_path / "out")
    assert (scores["examples"], scores["accuracy"], scores["not_in_file"]) == (4, 50, 8)
    assert "By question type" in (tmp_path / "out/report.html").read_text()
    (tmp_path / "out/records.jsonl").write_text("")
    with pytest.raises(UserError, match="has changed"):
        results.read(tmp_path / "out")


def test_the_report_keeps_text_as_text_and_puts_the_worst_first(coco, tmp_path):
    photo = str(next((coco / "images").iterdir()))
    texts = dict.fromkeys(("part", "photo", "style", "question_type", "output", "opener"), ATTACK)
    hostile = metrics.Record(**texts, path=photo, context=[ATTACK], scores={ATTACK: 1.0})
    plain = metrics.Record(ATTACK, "", scores={ATTACK: 2.0})
    results.write(tmp_path, results.Result(ATTACK, {"split": ATTACK}, [hostile, plain]))
    page = Page((tmp_path / "report.html").read_text())
    assert not {"script", "img"} & set(page.tags) and page.tags.count("style") == 1
    assert all(link.startswith(("#", "data:image/jpeg;")) for link in page.links)
    assert page.texts.count(ATTACK.replace("\ud800", "?")) > 5

    texts = Page(report.page("", {"split": ""}, scored(rank=[3, 90, *[1] * 20]))).texts
    assert [text for text in texts if text.startswith("rank ")][:2] == ["rank 90.0", "rank 3.0"]


def test_differences_are_paired():
    random = np.random.RandomState(0)
    old = random.uniform(0, 90, 40)
    new = old + random.uniform(0, 10, 40)
    sides = {"a": scored(f1=old, words=old), "b": scored(f1=new, words=new)[::-1]}
    f1, words = comparison.compare(sides)["differences"]
    assert f1["difference"] == pytest.approx((new - old).mean())
    wanted = metrics.mean_interval(new - old, scale=(-100, 100))[1]
    assert f1["difference_interval"] == pytest.approx(wanted)
    wanted = stats.ttest_rel(new, old).confidence_interval()
    assert words["difference_interval"] == pytest.approx(list(wanted))


def test_a_pooled_measure_differs_as_its_two_figures_do():
    sides = {"a": scored(there=[[100, 0], [], [0]]), "b": scored(there=[[100], [100, 100], [0]])}
    (row,) = comparison.compare(sides)["differences"]
    assert row["difference"] == pytest.approx(75 - 100 / 3)
    assert -100 <= row["difference_interval"][0] < row["difference"] < row["difference_interval"][1]


def test_results_on_other_examples_are_refused():
    with pytest.raises(UserError, match=r"different examples \(3 and 2, of which 2"):
        comparison.compare({"a": scored(f1=[1, 2, 3]), "b": scored(f1=[1, 2])})
    with pytest.raises(UserError, match="different examples"):
        comparison.compare({"a": scored(f1=[1, 2])[:1], "b": scored(f1=[1, 2])[1:]})
    with pytest.raises(UserError, match="parts that both have"):
        comparison.compare({"a": scored(f1=[1]), "b": [metrics.Record("other", "0")]})
