import collections
import gzip
import json

import pytest
from PIL import Image

from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.annotations.validation import survey
from imagechat_jax.errors import UserError
from imagechat_jax.systems.narrative import simulated_users, things

QUESTIONS = {"questions": [{"image_id": 9, "question_id": 9000, "question": " Is it  wet? "}]}
ANSWERS = {
    "annotations": [
        {
            "image_id": 9,
            "question_id": 9000,
            "answer_type": "yes/no",
            "multiple_choice_answer": "yes",
            "answers": [{"answer": answer} for answer in ["yes"] * 7 + ["no"] * 3],
        }
    ]
}
IMAGES = [{"id": 9, "file_name": "COCO_val2014_000000000009.jpg", "width": 200, "height": 100}]


def instances(*annotations):
    listed = [{"image_id": 9, "category_id": 18, **fields} for fields in annotations]
    return {"images": IMAGES, "categories": [{"id": 18, "name": "Dog"}], "annotations": listed}


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, content in files.items():
            data = (content if isinstance(content, str) else json.dumps(content)).encode()
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return AnnotatedFolder(str(tmp_path))

    return write


def problems(folder):
    return [str(problem) for problem in survey(folder)[1]]


def test_official_vqa_files_and_photos_are_found_by_name(folder, tmp_path):
    (tmp_path / "val2014").mkdir()
    Image.new("RGB", (8, 8)).save(path := tmp_path / "val2014" / IMAGES[0]["file_name"])
    data = folder(
        {
            "v2_OpenEnded_mscoco_val2014_questions.json": QUESTIONS,
            "v2_mscoco_val2014_annotations.json": ANSWERS,
        }
    )
    (record,) = data.read(["vqa"], "valid")
    assert (record["text"], record["answer"], len(record["answers"])) == ("Is it wet?", "yes", 10)
    assert data.find_photos([record["photo"], "10"]) == [path, None]


def test_okvqa_is_told_from_vqa_by_its_folder(folder):
    data = folder({"OK-VQA/test_questions.json": QUESTIONS})
    assert not data.read(["vqa"], "test")
    assert data.read(["okvqa"], "test")[0]["answers"] == []


def test_boxes_become_shares_and_crowds_are_left_out(folder):
    listed = instances({"bbox": [50, 50, 100, 80]}, {"bbox": [0, 0, 9, 9], "iscrowd": 1})
    (record,) = folder({"instances_val2014.json": listed}).read(["boxes"], "valid")
    assert (record["names"], record["corners"]) == (["dog"], [0.25, 0.5, 0.75, 1.0])


@pytest.mark.parametrize(
    ("kind", "name", "content", "texts"),
    [
        (
            "vqg",
            "coco_train_all.csv",
            'image_id,image_url,questions\n9,x,"Who won?---Why, though?"\n',
            ["Who won?", "Why, though?"],
        ),
        (
            "captions",
            "captions_train2014.json.gz",
            {"images": IMAGES, "annotations": [{"image_id": 9, "caption": "A dog.\n"}]},
            ["A dog."],
        ),
        (
            "stories",
            "train.story-in-sequence.json",
            {"annotations": [[{"photo_flickr_id": "9", "text": "we went out ."}]]},
            ["we went out ."],
        ),
        (
            "narratives",
            "narratives_train.jsonl",
            '{"photo": 9, "narrative": ["It rained.", "We left."]}\n',
            ["It rained. We left."],
        ),
        ("choices", "choices_train.csv", "user,photo,question,answer\nZoë,9.0,Who?,me\n", ["Who?"]),
    ],
)
def test_each_format_gives_a_photo_and_its_texts(folder, kind, name, content, texts):
    records = folder({name: content}).read([kind], "train")
    assert [(r["photo"], r["text"]) for r in records] == [("9", text) for text in texts]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (
            {"train_questions.json": QUESTIONS, "train_annotations.json": {"annotations": []}},
            "no answer to question 9000",
        ),
        ({"train_questions.json": {"questions": QUESTIONS["questions"] * 2}}, "occurs twice"),
        ({"instances_train.json": instances({"bbox": [1, 2, 3]})}, "four numbers"),
        ({"instances_train.json": instances({"bbox": [1] * 4, "category_id": 5})}, "categories"),
        ({"choices_train.csv": "user,photo,question,answer\na,../b,Who?,me\n"}, "outside"),
        ({"choices_train.csv": "user,photo,question,answer\na,b,Who?,\n"}, '"answer"'),
        ({"narratives_train.json": [{"photo": "a", "narrative": "x" * 10_001}]}, "10,000"),
    ],
)
def test_a_mistake_is_named_by_validation_and_stops_reading(folder, files, named):
    data = folder(files)
    assert any(named in problem for problem in problems(data))
    with pytest.raises(UserError, match=named):
        data.read([data.sources[0].kind], "train")


def test_a_user_in_two_splits_is_reported(folder):
    rows = "user,photo,question,answer\nann,{},Who?,me\n".format
    (problem,) = problems(folder({"choices_train.csv": rows(1), "choices_test.csv": rows(2)}))
    assert "users of test, such as ann" in problem


@pytest.mark.parametrize(
    ("text", "thing"), [("two puppy dogs", "dog"), ("a hot dog and men", "person"), ("hats", None)]
)
def test_first_named(text, thing):
    assert things.first_named(text, {"dog", "person"}) == thing


@pytest.mark.parametrize(("taste", "low", "high"), [(0.0, 0.47, 0.53), (2.0, 0.65, 0.9)])
def test_simulated_users_repeat_themselves_only_if_they_have_tastes(taste, low, high):
    pair = {"names": ["dog", "car"], "corners": [0, 0, 1, 1] * 2}
    boxes = [{"photo": str(n), **pair} for n in range(20)]
    answers = collections.defaultdict(list)
    for choice in simulated_users.simulate(boxes, [], "train", 600, taste):
        answers[choice["user"]].append(choice["answer"])
    same = [a == b for own in answers.values() for a, b in zip(own[::2], own[1::2], strict=True)]
    assert low < sum(same) / len(same) < high


def errors(folder):
    return [str(problem) for problem in survey(folder)[1] if problem.severity == "error"]


BOXES = instances({"bbox": [1, 1, 9, 9]}, {"bbox": [2, 2, 9, 9]})
ANSWER = ANSWERS["annotations"][0]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        (
            "instances_train.json",
            BOXES | {"images": [IMAGES[0] | {"file_name": "../a"}]},
            "outside",
        ),
        ("instances_train.json", BOXES | {"images": [{"file_name": "a"}]}, '"id"'),
        (
            "instances_train.json",
            BOXES | {"images": [*IMAGES, IMAGES[0] | {"width": 5}]},
            "its own",
        ),
        ("instances_train.json", BOXES | {"categories": [{"id": 18, "name": ""}]}, '"name"'),
        ("instances_train.json", BOXES | {"images": None}, '"images"'),
        ("instances_train.json", json.dumps(BOXES)[:40], "not valid JSON"),
        ("captions_train.json", {"annotations": [{"image_id": 9, "caption": "A"}] * 2}, '"images"'),
        ("train_annotations.json", {"annotations": [ANSWER | {"answers": []}]}, "is empty"),
        ("train_annotations.json", {"annotations": [ANSWER, ANSWER]}, "its own"),
        ("train_annotations.json", json.dumps(ANSWERS)[:40], "not valid JSON"),
    ],
)
def test_one_mistake_is_one_error(folder, name, content, named):
    with_columns = {"train_questions.json": QUESTIONS} if "annotations" in name else {}
    (error,) = errors(folder({name: content, **with_columns}))
    assert named in error


def test_a_records_own_mistake_is_listed_although_its_photo_is_faulty(folder):
    listed = instances({"bbox": [1]}) | {"images": [IMAGES[0] | {"width": 0}]}
    assert len(errors(folder({"instances_train.json": listed}))) == 2


@pytest.mark.parametrize(
    ("files", "photo"),
    [
        (
            {
                "OpenEnded_abstract_v002_val2015_questions.json": QUESTIONS,
                "MultipleChoice_abstract_v002_val2015_questions.json": QUESTIONS | {"task": "mc"},
                "abstract_v002_val2015_annotations.json": ANSWERS,
            },
            "scene_img_abstract_v002_val2015/abstract_v002_val2015_000000000009.png",
        ),
        ({"val/questions.json": QUESTIONS, "val/annotations.json": ANSWERS}, "val/9.jpg"),
        ({"valid/_annotations.coco.json": instances({"bbox": [1] * 4})}, "valid/9.jpg"),
        ({"export/instances_valid.json": instances({"bbox": [1] * 4})}, "export/images/9.jpg"),
    ],
)
def test_other_tools_names_and_layouts_are_read(folder, tmp_path, files, photo):
    (tmp_path / photo).parent.mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(tmp_path / photo)
    splits, found, photos = survey(folder(files))
    assert [sum(splits["valid"]["records"].values()), found, photos] == [1, [], [tmp_path / photo]]


def test_a_copy_is_read_once_and_vqg_photo_sets_are_joined(folder):
    rows = "image_id,questions\n9,{}\n".format
    sets = {"coco_val_all.csv": rows("Who?"), "bing_val_all.csv": rows("Why?")}
    data = folder({"val_questions.json": QUESTIONS, "valid_questions.json": QUESTIONS, **sets})
    assert (len(data.read(["vqa"], "valid")), len(data.read(["vqg"], "valid"))) == (1, 2)


def test_validation_names_two_releases(folder):
    files = {"v1/val_questions.json": QUESTIONS, "v2/val_questions.json": QUESTIONS | {"v": 2}}
    (error,) = errors(folder(files))
    assert "v1/val_questions.json and" in error and "*v2*val_questions.json" in error


@pytest.mark.parametrize(
    "cell",
    [
        "pizza|Ann's plate",
        "pizza, Ann's plate",
        "[pizza; Ann's plate]",
        """['pizza', "Ann's plate"]""",
        """['pizza' "Ann's plate"]""",
        """[np.str_('pizza'), np.str_("Ann's plate")]""",
        """('pizza', 'Ann\\'s plate')""",
        """["pizza","Ann\\u0027s plate"]""",
    ],
)
def test_a_list_in_a_cell_is_read_as_its_items(folder, cell):
    table = 'user,photo,question,answer,choices\nann,9,What?,pizza,"{}"\n'
    data = folder({"choices_train.csv": table.format(cell.replace('"', '""'))})
    assert data.read(["choices"], "train")[0]["choices"] == ["pizza", "Ann's plate"]


def test_prose_in_brackets_stays_text_and_keys_may_be_in_any_case(folder):
    data = folder({"narratives_train.json": [{"Photo": "a", "Narrative": "[1]"}]})
    assert data.read(["narratives"], "train")[0]["text"] == "[1]"


def test_a_questions_image_id_is_the_id_that_a_coco_file_lists(folder, tmp_path):
    for number in (9, 10):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{number:012}.jpg")
    images = [{"id": n - 1, "file_name": f"{n:012}.jpg"} for n in (9, 10)]
    captions = {"images": images, "annotations": [{"image_id": 9, "caption": "A dog."}]}
    data = folder({"test_questions.json": QUESTIONS, "captions_test.json": captions})
    assert [record["photo"] for record in data.read(["vqa", "captions"], "test")] == ["10", "10"]
    assert survey(data)[0]["test"]["images"] == 1


def test_a_file_that_only_looks_like_annotations_is_named(folder):
    files = {
        "test_questions.json": QUESTIONS,
        "my_val_captions.json": {},
        "captions_val_results.json": [],
    }
    (problem,) = problems(folder(files))
    assert "my_val_captions.json: The file is not read" in problem
