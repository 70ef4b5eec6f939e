import base64
import json

import pytest
from PIL import Image

from imagechat_jax.data import chats
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.data.validation import validate
from imagechat_jax.errors import UserError


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = "".join(json.dumps(record) + "\n" for record in records)
    path.write_text(lines if path.suffix == ".jsonl" else json.dumps(records))


def draw(folder, *names):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (len(name), 1 + sum(name.encode()) % 97)).save(path)


def said(*contents, **keys):
    roles = ("user", "assistant")
    return {
        "messages": [{"role": roles[n % 2], "content": c} for n, c in enumerate(contents)]
    } | keys


def llava(*values, **keys):
    roles = ("human", "gpt")
    turns = [{"from": roles[n % 2], "value": value} for n, value in enumerate(values)]
    return {"id": 1, "conversations": turns} | keys


def shown(chat):
    """Returns the turns, with each photo as its name in a list."""
    return [
        (turn.role, *(p if isinstance(p, str) else [chat.photos[p].name] for p in turn.parts))
        for turn in chat.turns
    ]


def read(path, split="train", **options):
    return chats.load(str(path), split, **options).chats


def text(words):
    return {"type": "text", "text": words, "index": None}


A, B, YES = ["a.png"], ["b.png"], ("assistant", "Yes")
PLACE = {"type": "image", "text": None}
SPELLINGS = [
    (llava("<image>\nHi?", "Yes", image="a.png"), [("user", A, "Hi?"), YES]),
    (llava("Hi?\n<image>", "Yes", image="a.png"), [("user", "Hi?", A), YES]),
    (
        llava("Is <image> big?", "Yes", "And <image>", "Yes", image=["a.png", "b.png"]),
        [("user", "Is", A, "big?"), YES, ("user", "And", B), YES],
    ),
    (llava("Code?", "if x:\n  <image>"), [("user", "Code?"), ("assistant", "if x:\n  <image>")]),
    (said("Hi?", "Yes", images=["a.png", "b.png"]), [("user", A, B, "Hi?"), YES]),
    (
        said("Hi?", 3, images=[{"bytes": None, "path": "a.png"}]),
        [("user", A, "Hi?"), ("assistant", "3")],
    ),
    (
        said([text("An <image> tag?"), PLACE], [text("Yes")], images=["a.png"]),
        [("user", "An <image> tag?", A), YES],
    ),
    (
        said([PLACE | {"index": 1}, PLACE | {"index": 0}], "Yes", images=["a.png", "b.png"]),
        [("user", B, A), YES],
    ),
    (
        said(
            [text("One"), text("Two"), {"type": "image_url", "image_url": {"url": "b.png"}}], "Yes"
        ),
        [("user", "One\nTwo", B), YES],
    ),
    (said([{"type": "image", "image": "a.png"}], "Yes"), [("user", A), YES]),
    (
        llava("Hi?", "Yes", system="Be brief.", image="a.png"),
        [("system", "Be brief."), ("user", A, "Hi?"), YES],
    ),
    (
        {
            "Messages": [
                {"Role": "System", "Content": "Go."},
                {"role": "assistant", "content": "Yes"},
            ],
            "image": "a.png",
        },
        [("system", "Go."), ("user", A), YES],
    ),
]


def test_each_spelling_of_messages_gives_its_turns(tmp_path):
    draw(tmp_path / "images", "a.png", "b.png")
    write(tmp_path / "llava_instruct_150k.json", *(record for record, _ in SPELLINGS))
    found = read(tmp_path)
    assert list(map(shown, found)) == [turns for _, turns in SPELLINGS]
    assert found[2].photos[1].path == tmp_path / "images" / "b.png"
    assert read(tmp_path / "llava_instruct_150k.json") == found


def test_style_and_the_replies_that_are_context_only(tmp_path):
    weighted = said("A", "B", "C", "D", style="Witty", system="Go.")
    weighted["messages"][1]["weight"] = 0
    turns = said("A", "B", "C", "D")["messages"]
    write(
        tmp_path / "a.jsonl",
        weighted,
        {"prompt": turns[:3], "completion": turns[3:]},
        said("A", "B"),
    )
    targets = [
        (chat.style, [t.text for t in chat.turns[chat.first_target :] if t.role == "assistant"])
        for chat in read(tmp_path)
    ]
    assert targets == [("Witty", ["D"]), ("", ["D"]), ("", ["B"])]


def test_an_embedded_photo_becomes_a_file(tmp_path):
    draw(tmp_path, "a.png")
    content = (tmp_path / "a.png").read_bytes()
    url = "data:image/png;base64," + base64.b64encode(content).decode()
    write(tmp_path / "a.jsonl", said([{"type": "image_url", "image_url": {"url": url}}], "Yes"))
    assert read(tmp_path)[0].photos[0].path.read_bytes() == content
    assert validate(str(tmp_path))["missing_images"] == 0


FAULTS = [
    (said("Hi", "Yes", images=["https://example.invalid/a.png"]), "error", "none is fetched"),
    (said("Hi", "Yes", images=["../a.png"]), "error", "not a path within"),
    (said("Hi", "Yes", images=["/a.png"]), "error", "not a path within"),
    (said("Hi", "Yes", images=["data:image/png;base64,A"]), "error", "base64"),
    (said("<image>", "Yes", images=["a.png", "b.png"]), "error", "lists 2 photos"),
    (said("Hi", [PLACE], images=["a.png"]), "error", "outside the user's turns"),
    (said("Hi", None), "error", "turn 2 is missing"),
    (said([{"type": "file"}], "Yes"), "error", "type 'file'"),
    ({"messages": [{"role": "robot", "content": "Hi"}]}, "error", "'robot'"),
    ({"messages": [{"role": "assistant", "content": "Hi", "weight": 0}]}, "error", "weight"),
    ({"messages": ["Hi"]}, "error", "Turn 1 is not an object"),
    ({"messages": []}, "error", "no turns"),
    ({"text": "Hi"}, "error", 'no "messages"'),
    (3, "error", "not an object"),
    (said("<image>", "Yes", img="a.png"), "warning", 'no "image"'),
    (said("Hi", " "), "warning", "empty"),
    (said("Hi", "Yes", "And?"), "warning", "does not end with a reply"),
    (llava("Hi", "Yes", video="a.mp4"), "warning", "video"),
    ({"messages": [{"role": "tool", "content": "1"}]}, "warning", "tool"),
]


def test_validate_gives_every_problem_with_its_line(tmp_path):
    write(tmp_path / "train.jsonl", *(record for record, _, _ in FAULTS), said("Hi", "Yes"))
    result = validate(str(tmp_path))
    assert result["annotations"]["train"]["records"] == {"messages": 1}
    problems = zip(result["problems"], FAULTS, strict=True)
    for line, (problem, (_, severity, words)) in enumerate(problems, 1):
        assert (problem["record"], problem["severity"]) == (f"line {line}", severity)
        assert words in problem["message"]
    with pytest.raises(UserError, match=r"train\.jsonl, line 1: .*URL"):
        read(tmp_path)


def test_validate_counts_missing_and_repeated_photos(tmp_path, imagechat):
    draw(tmp_path, "a.png")
    (tmp_path / "copy.png").write_bytes((tmp_path / "a.png").read_bytes())
    lost = said("Hi", "Yes", image="lost.png")
    write(tmp_path / "train.json", said("Hi you", "Yes", image="a.png"), lost, lost, said("A", "B"))
    write(tmp_path / "dev.json", said("Hi", image="copy.png"))
    result = imagechat("validate", tmp_path)
    assert result["annotations"]["train"] == {
        "records": {"messages": 4},
        "images": 2,
        "missing_images": 1,
        "files": [str(tmp_path / "train.json")],
        "text_only": 1,
        "unanswered": 0,
        "max_words": 3,
    }
    assert result["annotations"]["valid"]["unanswered"] == 1
    (problem,) = result["problems"]
    assert "such as copy.png, are in train too" in problem["message"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "no usable record"), (json.dumps(said("A", "B")).encode("utf-16"), "UTF-8")],
)
def test_an_unreadable_split_is_not_passed_over(tmp_path, content, words):
    write(tmp_path / "train.jsonl", said("A", "B"))
    (tmp_path / "valid.jsonl").write_bytes(content)
    (problem,) = validate(str(tmp_path))["problems"]
    assert problem["file"].endswith("valid.jsonl")
    assert words in problem["message"]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("contest.json", "train"),
        ("captions_train.json", "train"),
        ("myTest.jsonl", "test"),
        ("train_val.json", "valid"),
        ("validation/part1.json", "valid"),
    ],
)
def test_a_split_is_named_by_its_file_or_folder(tmp_path, name, split):
    write(tmp_path / name, said("A", "B"))
    folder = chats.ChatFolder(str(tmp_path))
    assert (folder.splits, folder.kinds(split)) == ((split,), ("messages",))


def test_missing_photos_follow_the_policy_and_the_key_follows_content(tmp_path):
    draw(tmp_path, "a.png")
    write(
        tmp_path / "a.json",
        said("A", "B", image="a.png"),
        said("C", "D", images=["a.png", "b.png"]),
    )
    masked = chats.load(str(tmp_path), "train")
    assert [photo.path for photo in masked.chats[1].photos] == [tmp_path / "a.png", None]
    assert read(tmp_path, missing_photos="skip") == masked.chats[:1]
    with pytest.raises(UserError, match=r"such as b\.png"):
        read(tmp_path, missing_photos="refuse")
    moved = tmp_path.rename(tmp_path.with_name(tmp_path.name + "_moved"))
    assert chats.load(str(moved), "train").key == masked.key
    Image.new("RGB", (9, 9), "red").save(moved / "a.png")
    assert chats.load(str(moved), "train").key != masked.key


def test_an_image_folder_has_a_metadata_file_for_each_split(tmp_path):
    draw(tmp_path, "train/a.png", "test/a.png", "validation/a.png")
    (tmp_path / "train/metadata.csv").write_text('File Name;Text\na.png;"Red; round"\na.png;\n')
    write(tmp_path / "test/metadata.jsonl", {"file_name": "a.png", "caption": ["One", "Two"]})
    (tmp_path / "validation/metadata.csv").write_text("file_name,question,answer\na.png,Red?,no\n")
    (train,), (valid,), test = (read(tmp_path, split) for split in ("train", "valid", "test"))
    assert (train.kind, shown(train)) == ("captions", [("user", A), ("assistant", "Red; round")])
    assert (valid.kind, valid.turns[0].text, valid.references) == ("vqa", "Red?", ("no",))
    assert [chat.turns[1].text for chat in test] == ["One", "Two"]
    assert test[0].photos[0].path == tmp_path / "test/a.png"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("file_name,label\na.png,3\n", "there are file_name, label"),
        ("name,text\na.png,Red\n", "file_name"),
        ("file_name,text\na.png,Red,round\n", "line 2"),
        ("file_name,text,split\na.png,Red,test\n", "of the test split"),
    ],
)
def test_metadata_that_would_be_misread_is_refused(tmp_path, table, words):
    (tmp_path / "metadata.csv").write_text(table)
    with pytest.raises(UserError, match=words):
        read(tmp_path)


def test_visual_dialog(tmp_path):
    def release(name, image_id, *rounds):
        dialog = {"image_id": image_id, "caption": "A dog", "dialog": rounds}
        data = {"dialogs": [dialog], "answers": ["yes", "no"], "questions": ["is it big", "red"]}
        (tmp_path / name).write_text(json.dumps({"version": "1.0", "data": data}))

    first = {"question": 0, "answer": 1, "answer_options": [0, 1], "gt_index": 1}
    release("visdial_1.0_train.json", 9, first, {"question": 1, "answer": 0})
    release("visdial_1.0_test.json", 7, first, {"question": 1, "answer_options": [1, 0]})
    release("visdial_0.9_val.json", 8, {"question": 0, "answer": 2})
    coco = "val2014/COCO_val2014_000000000009.jpg"
    draw(tmp_path, coco, "VisualDialog_test2018/VisualDialog_test2018_000000000007.jpg")
    (train,), (test,) = read(tmp_path), read(tmp_path, "test")
    assert [turn.text for turn in train.turns] == ["is it big?", "no", "red?", "yes"]
    assert (train.caption, train.photos[0].path) == ("A dog", tmp_path / coco)
    assert (test.is_answered, len(test.turns), test.candidates) == (False, 3, ("no", "yes"))
    with pytest.raises(UserError, match='dialogs record 1: "answer" is 2'):
        read(tmp_path, "valid")


def test_aokvqa(tmp_path):
    draw(tmp_path, "photos/000000000009.jpg")
    asked = {"image_id": 9, "question_id": "x1", "question": "Who?", "choices": ["cat", "dog"]}
    asked["difficult_direct_answer"] = False
    answered = {"correct_choice_idx": 1, "direct_answers": ["pup", "pup"], "rationales": ["Fur."]}
    write(tmp_path / "aokvqa_v1p0_train.json", asked | answered)
    write(tmp_path / "aokvqa_v1p0_test.json", asked)
    (train,), (test,) = (
        read(tmp_path, s, images=str(tmp_path / "photos")) for s in ("train", "test")
    )
    assert [turn.text for turn in train.turns] == ["Who?", "dog"]
    assert (train.references, train.rationales, train.id) == (("pup", "pup"), ("Fur.",), "x1")
    assert (test.is_answered, test.candidates) == (False, ("cat", "dog"))


def test_aokvqa_questions_in_the_layout_of_vqa_stay_vqa(tmp_path):
    asked = {"image_id": 9, "question_id": 1, "question": "Who?", "difficult_direct_answer": True}
    (tmp_path / "test_questions.json").write_text(json.dumps({"questions": [asked]}))
    assert validate(str(tmp_path))["annotations"]["test"]["records"] == {"vqa": 1}


def test_each_speaker_of_a_dialogue_is_the_assistant_in_turn(tmp_path):
    draw(tmp_path, "a.png")
    write(
        tmp_path / "train.jsonl",
        {"image": "a.png", "dialog": [["Shy", "A"], ["Witty", "B"], [None, "C"]]},
    )
    found = read(tmp_path)
    assert [(chat.style, chat.first_target, shown(chat)) for chat in found] == [
        ("Shy", 1, [("user", A), ("assistant", "A")]),
        ("Witty", 1, [("user", A, "A"), ("assistant", "B")]),
        ("", 3, [("user", A), ("assistant", "A"), ("user", "B"), ("assistant", "C")]),
    ]
    assert read(tmp_path / "train.jsonl") == found


def test_vqa_and_captions_are_chats():
    records = AnnotatedFolder("synthetic").read(["vqa"], "test")
    found = read("synthetic", "test", kinds=["vqa"])
    assert [(c.id, c.turns[0].text, c.turns[1].text) for c in found] == [
        (record["question_id"], record["text"], record["answer"]) for record in records
    ]
    caption = read("synthetic", "test", kinds=["captions"])[0]
    assert caption.turns[0].parts == (0,)
    assert caption.turns[1].text.endswith("background.")


@pytest.mark.parametrize("name", ["train.jsonl", "llava.json"])
def test_other_models_say_which_one_reads_chats(tmp_path, name):
    write(tmp_path / name, llava("A", "B"))
    with pytest.raises(UserError, match="vlm:small"):
        DialogueFolder(str(tmp_path))
    with pytest.raises(UserError, match="vlm:small"):
        AnnotatedFolder(str(tmp_path)).read(["vqa"], "train")


def test_chats_beside_dialogues_change_nothing_and_are_not_mixed_in(tmp_path):
    write(tmp_path / "train.jsonl", said("A", "B", dialog=[["Shy", "Hi"]], image="a.png"))
    before = validate(str(tmp_path))
    write(tmp_path / "raw.json", said("A", "B"))
    assert before["dialogues"] == 1
    assert validate(str(tmp_path)) == before
    with pytest.raises(UserError, match=r"both raw\.json and dialogues"):
        read(tmp_path)
