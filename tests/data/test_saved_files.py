"""Every reader of text files, on its file as editors and spreadsheets save it."""

import json
import unicodedata

import pytest

from imagechat_jax.data.annotations import formats
from imagechat_jax.data.dialogue_formats import Dialogue
from imagechat_jax.data.dialogues import read_dialogue_file
from imagechat_jax.data.problems import refuse
from imagechat_jax.data.replies import Candidate, read_replies
from imagechat_jax.data.style_lists import read_styles
from imagechat_jax.errors import UserError

TEXT = "Olé, café 😀?"
ASKED = {"photo": "12", "text": TEXT}
VQA = {"questions": [{"image_id": 12, "question": TEXT, "question_id": 1}]}
DIALOGUE = {"image_hash": "12", "dialog": [["Shy", TEXT]]}

# Each file's name, with its reader, its content (rows for a table) and what it holds.
FILES = {
    "train.jsonl": (read_dialogue_file, DIALOGUE, Dialogue("12", ("Shy",), (TEXT,))),
    "train.json": (read_dialogue_file, [DIALOGUE], Dialogue("12", ("Shy",), (TEXT,))),
    "replies.txt": (read_replies, TEXT, Candidate(TEXT)),
    "personalities.txt": (lambda path: read_styles(path, refuse), TEXT, TEXT),
    "personalities.json": (lambda path: read_styles(path, refuse), {"ours": [TEXT]}, TEXT),
    "train_questions.json": (
        lambda path: formats.vqa(refuse, path),
        VQA,
        ASKED | {"question_id": 1, "answer": "", "answers": [], "answer_type": ""},
    ),
    "replies.csv": (read_replies, ["text|turn|style", f'"{TEXT}"|12|'], Candidate(TEXT, 12)),
    "IGC_crowd_test.csv": (
        read_dialogue_file,
        ["id|context|question|response", f'12|a|b|"{TEXT}"'],
        Dialogue("12", ("",) * 3, ("a", "b", TEXT), first_target=2),
    ),
    "coco_train_all.csv": (
        lambda path: formats.vqg(refuse, path),
        ["image_id|questions", f'12|"{TEXT}"'],
        ASKED,
    ),
    "choices_train.csv": (
        lambda path: formats.choices(refuse, path),
        ["user|photo|question|answer", f'Zoë|12|"{TEXT}"|yes'],
        ASKED | {"user": "Zoë", "answer": "yes", "choices": []},
    ),
}
EDITORS = {
    "as it is": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no last line end": str.rstrip,
    "separate accents": lambda text: unicodedata.normalize("NFD", text),
}
SPREADSHEETS = {
    "semicolons": lambda header, row: f"{header}\n{row}\n".replace("|", ";"),
    "tabs": lambda header, row: f"{header}\n{row}\n".replace("|", "\t"),
    "header case": lambda header, row: f"{header.title().replace('_', ' ')}\n{row}\n",
    "title": lambda header, row: f"Export, May|\n||\n{header}\n{row}\n",
    "empty cells": lambda header, row: f"{header}||\n|||\n{row}||\n",
    "index column": lambda header, row: f"|{header}\n0|{row}\n",
    "12.0": lambda header, row: f"{header}\n{row.replace('12', '12.0')}\n",
}


def clean(name):
    content = FILES[name][1]
    if name.endswith(".csv"):
        return "\n".join(content).replace("|", ",") + "\n"
    return (content if name.endswith(".txt") else json.dumps(content, ensure_ascii=False)) + "\n"


def read(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding, "replace"))
    return list(FILES[name][0](folder / name))


@pytest.mark.parametrize("name", FILES)
def test_an_editors_habits_change_nothing(tmp_path, name):
    for habit, save in EDITORS.items():
        assert read(tmp_path, name, save(clean(name))) == [FILES[name][2]], habit


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".csv")])
def test_a_spreadsheets_habits_change_nothing(tmp_path, name):
    _, rows, expected = FILES[name]
    for habit, save in SPREADSHEETS.items():
        assert read(tmp_path, name, save(*rows).replace("|", ",")) == [expected], habit


@pytest.mark.parametrize("name", FILES)
def test_another_encoding_is_named(tmp_path, name):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        with pytest.raises(UserError, match=rf"{name}.* as UTF-8"):
            read(tmp_path, name, clean(name), encoding)


@pytest.mark.parametrize("name", ["IGC_crowd_test.csv", "coco_train_all.csv", "choices_train.csv"])
def test_an_id_that_a_spreadsheet_rounded_is_refused(tmp_path, name):
    with pytest.raises(UserError, match=r"line 2: The id 7.31E\+17 was rounded"):
        read(tmp_path, name, clean(name).replace("12", "7.31E+17"))


def test_one_column_keeps_its_commas_and_all_its_rows(tmp_path):
    found = read(tmp_path, "replies.csv", 'Text\nNice, very nice\n"Yes, ""sir"""\ntext\n')
    assert [reply.text for reply in found] == ["Nice, very nice", 'Yes, "sir"', "text"]


def test_rows_sorted_above_the_header_are_pointed_out(tmp_path, caplog):
    assert read(tmp_path, "replies.csv", "Ah,1\ntext,turn\nWow,2\n") == [Candidate("Wow", 2)]
    assert "line 2: This is the header, so the lines above it are not read" in caplog.text


def test_a_title_and_a_header_alone_are_no_dialogues(tmp_path):
    with pytest.raises(UserError, match="holds no dialogues"):
        read(tmp_path, "IGC_crowd_test.csv", "Title\nid,context,question,response\n")


def test_only_headings_are_left_out_of_a_list_of_styles(tmp_path):
    assert read(tmp_path, "personalities.txt", "NEGATIVE TRAITS:\nTraitorous\n") == ["Traitorous"]


@pytest.mark.parametrize("name", FILES)
def test_an_overlong_text_is_refused(tmp_path, name):
    with pytest.raises(UserError, match=r"over 10?,000 characters"):
        read(tmp_path, name, clean(name).replace(TEXT, "x" * 10_001))
