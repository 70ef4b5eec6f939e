import pytest

from imagechat_jax.data.replies import Candidate, read_replies
from imagechat_jax.errors import UserError


def read(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    return read_replies(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        'text\tturn\tstyle\r\n"Well, well"\t1\tSweet\r\n\r\n',
        "My replies\t\t\n\nStyle\tTurn\tText\nSweet\t1\tWell, well\n",
        'text,turn,style,my notes\n"Well, well",1,Sweet,\n',
    ],
)
def test_a_table_saved_as_text_is_a_table(tmp_path, content):
    assert read(tmp_path, "a.txt", content) == [Candidate("Well, well", 1, "Sweet")]


def test_lines_that_hold_the_word_text_are_lines(tmp_path):
    lines = ["If you need me, text", "Text", "Call, text, write"]
    assert read(tmp_path, "a.txt", "\n".join(lines)) == list(map(Candidate, lines))


@pytest.mark.parametrize(
    "texts",
    [
        ['"Wow" is all I can say'],
        ['"Wow, he said', "Nice view", 'A nail of 6"'],
        ["Nice view", '"Never closed', "Fine", '"Nor" this', 'Say "hi"'],
    ],
)
def test_a_stray_quotation_mark_between_tabs_is_text(tmp_path, texts):
    for header, row in (("text\tstyle", "{}\tSweet"), ("style\ttext", "Sweet\t{}")):
        content = "\n".join([header, *map(row.format, texts)])
        assert read(tmp_path, "a.tsv", content) == [Candidate(x, 0, "Sweet") for x in texts]


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.tsv", 'text\tstyle\n"Say ""hi""\nnow"\tSweet\n', 'Say "hi"\nnow'),
        ("a.csv", 'text,style\n"Well, well", Sweet\n', "Well, well"),
        ("a.csv", 'text,style\n"Oh, my\nWell, well",Sweet\n', "Oh, my\nWell, well"),
        ("a.csv", "text,id,style\nRoute 66,123,Sweet\n", "Route 66"),
        ("a.csv", "text, style\nWell, Sweet\n", "Well"),
        ("a.csv", "style,text\nSweet, Well\n", "Well"),
    ],
)
def test_quoting_and_spacing_that_leave_no_doubt_are_read(tmp_path, name, content, text):
    assert read(tmp_path, name, content) == [Candidate(text, 0, "Sweet")]


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.csv", "text,style\nWell, well\nNice,Sweet\n", "line 2: The comma in 'Well, well'"),
        ("a.csv", "turn;text;style\n1;Ah;Shy\n1;Go; see\n", "line 3: The semicolon"),
        ("a.csv", 'text,style\n"Wow,Sweet\nNice,Witty\nOf 6",Shy\n', "line 2: .* joins 3 lines"),
        ("a.csv", 'text,style\n"Oh, wow,Sweet\nNice,Witty\nOf 6",Shy\n', "joins 3 lines"),
        ("a.csv", "text,style\nAh,Shy\nIt costs 1,000 dollars\n", "line 3: the comma in 1,000"),
        ("a.csv", "text,turn\nI ran 2,500\n", "line 2: the comma in 2,500"),
        ("a.txt", "reply,style\nNice,Sweet\n", "No header names the columns text"),
        ("a.tsv", 'text\n"Wow\nNice\nOf 6"\n', "line 2: .* joins 3 lines"),
        ("a.tsv", 'text\tturn\n"Wow\t1\nNice\t1\nOf 6"\tx\n', "line 4: the turn"),
        ("a.txt", "What a view\t1\tSweet\n", "line 1: tabs .* Add a header"),
    ],
)
def test_a_doubtful_row_is_named(tmp_path, name, content, told):
    with pytest.raises(UserError, match=told):
        read(tmp_path, name, content)


def test_a_column_that_is_not_read_is_named(tmp_path, caplog):
    assert read(tmp_path, "a.csv", "text,sytle\nHi,Sweet\n") == [Candidate("Hi")]
    assert "the column sytle is not read" in caplog.text
