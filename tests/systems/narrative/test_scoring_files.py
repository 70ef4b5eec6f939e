"""Scoring another system's narratives, and data whose photos are damaged."""

import json
import shutil

import pytest

import imagechat_jax
from imagechat_jax.data.annotations import synthetic
from imagechat_jax.errors import UserError

CAPTIONS = [
    ["A red kite flies over the grey harbour.", "The wind lifts a toy above some boats."],
    ["Two goats rest beside an old stone wall.", "Farm animals lie down in thin shade."],
    ["Someone slices warm bread on the kitchen table.", "Fresh loaves wait near one long knife."],
]
FIRSTS = [texts[0] for texts in CAPTIONS]


@pytest.fixture
def captions(tmp_path):
    def write(name="captions_val.json", ids=(1, 2, 3), file="{:012}.jpg", each=1):
        images = [{"id": n, "file_name": file.format(k)} for k, n in enumerate(ids, 1)]
        pairs = zip(ids, CAPTIONS, strict=True)
        listed = [{"image_id": n, "caption": text} for n, texts in pairs for text in texts[:each]]
        (tmp_path / name).write_text(json.dumps({"images": images, "annotations": listed}))

    return write


@pytest.fixture
def score(tmp_path):
    def run(ids=(1, 2, 3), texts=FIRSTS, source=tmp_path, **options):
        results = [{"image_id": n, "caption": text} for n, text in zip(ids, texts, strict=True)]
        (tmp_path / "results.json").write_text(json.dumps(results))
        file = tmp_path / "results.json"
        return imagechat_jax.evaluate(None, source, "val", narratives=file, **options)

    return run


@pytest.mark.parametrize("ids", [(0, 1, 2), (3, 1, 2), ("x", "y", "z")])
@pytest.mark.parametrize("file", ["{:012}.jpg", "{}.jpg", "trip/photo{}.png"])
def test_a_results_image_id_is_the_id_that_the_references_list(captions, score, ids, file):
    captions(ids=ids, file=file)
    for given in (ids, [file.format(n) for n in (1, 2, 3)]):
        scores = score(given)
        assert (scores["examples"], round(scores["bleu4"])) == (3, 100)


def test_an_unlisted_id_does_not_pass_for_a_photos_name(captions, score):
    captions(ids=(0, 1, 2))
    scores = score((0, 1, 2, 3), [*FIRSTS, "Something else entirely."])
    assert (scores["examples"], round(scores["bleu4"])) == (3, 100)


def test_two_releases_are_refused_until_one_is_chosen(captions, score, tmp_path):
    captions("captions_val2014.json", file="COCO_val2014_{:012}.jpg", each=2)
    captions("captions_val2017.json")
    with pytest.raises(UserError, match=r"val2014.json and .*val2017.json are both") as error:
        score()
    assert f"--source='{tmp_path}/*2017*'" in str(error.value)
    assert round(score(source=tmp_path / "*2017*")["bleu4"]) == 100
    assert score(source=tmp_path / "*2014*")["bleu4"] < 50
    with pytest.raises(UserError, match="match"):
        score(source=tmp_path / "*2019*")


def test_several_records_for_a_photo_are_reported(captions, score, caplog):
    captions()
    assert score((1, 2, 3, 3), [*FIRSTS, "Again."])["examples"] == 3
    assert "1 photos of" in caplog.text and "several records" in caplog.text


@pytest.mark.parametrize("option", [{"shuffle": "photo"}, {"predictions": "out.json"}])
def test_options_that_need_a_model_are_refused(captions, score, option):
    captions()
    with pytest.raises(UserError, match=f"takes no --{next(iter(option))}"):
        score(**option)
    assert score(parts=["narration"])["examples"] == 3


def test_captions_are_also_scored_apart(captions, score):
    captions(each=2)
    scores = score()
    assert scores["references"] == "joined captions" and scores["bleu4"] < 50
    assert round(scores["separate_captions"]["bleu4"]) == 100


@pytest.mark.parametrize("nothing", ["", " ", [], [""], None])
def test_an_empty_output_scores_nothing(captions, score, nothing):
    captions()
    scores = score(texts=[*FIRSTS[:2], nothing])
    assert (scores["examples"], round(scores["bleu4"], 1)) == (3, 60.7)
    assert score(texts=[nothing] * 3)["bleu1"] == pytest.approx(0, abs=1e-3)


def test_a_damaged_photo_counts_as_absent(narrative_model, tmp_path):
    data = shutil.copytree(synthetic.folder(), tmp_path / "data")
    photo = data / "images/225.png"

    def scores(policy):
        return imagechat_jax.evaluate(
            narrative_model, data, missing_photos=policy, parts=["answers"]
        )

    photo.write_bytes(photo.read_bytes()[:100])
    damaged = scores("skip")
    for part in ("answers", "narration"):
        with pytest.raises(UserError, match="such as 225"):
            imagechat_jax.evaluate(narrative_model, data, missing_photos="refuse", parts=[part])
    photo.unlink()
    assert damaged == scores(None) and damaged["examples"] == 31 * 5
