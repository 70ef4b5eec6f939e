import csv
import gzip
import io
import json
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imagechat_jax.data.csv_records import read_csv_records
from imagechat_jax.data.dialogue_formats import parse_file
from imagechat_jax.data.text_files import read_json_records

RECORDS = [{"a": ["café 😀", 1, 2.5, None, True]}, {"b": {"c": "x\u2028y"}}]
ARRAY = json.dumps(RECORDS, indent=1, ensure_ascii=False)
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def read(path, content, reader=read_json_records, **options):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    problems = []
    return list(reader(path, report=problems.append, **options)), problems


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", ARRAY),
        ("a.json", "\ufeff" + ARRAY.replace("\n", "\r\n")),
        ("a.json", LINES),
        ("a.JSON.gz", gzip.compress(ARRAY.encode(), mtime=0)),
        ("a.jsonl", LINES.rstrip()),
        ("a.jsonl", "\ufeff\r\n" + LINES.replace("\n", "\r\n \r\n")),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
    ],
    ids=range(7),
)
def test_json_as_people_save_it(tmp_path, name, content):
    found, problems = read(tmp_path / name, content)
    assert ([record for _, record in found], problems) == (RECORDS, [])


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.recursive(
            st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text(),
            lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
            max_leaves=8,
        ),
        max_size=4,
    )
)
def test_json_agrees_with_the_standard_library(tmp_path_factory, records):
    found, problems = read(tmp_path_factory.getbasetemp() / "any.json", json.dumps(records))
    assert ([record for _, record in found], problems) == (records, [])


def test_a_named_list_is_found_among_other_members(tmp_path):
    content = json.dumps({"info": {"wanted": [0]}, "other": [[1]], "wanted": RECORDS})
    found, problems = read(tmp_path / "a.json", content, key="wanted")
    assert (found, problems) == ([("record 1", RECORDS[0]), ("record 2", RECORDS[1])], [])
    for other in (content, "[]", "{}"):
        found, (problem,) = read(tmp_path / "a.json", other, key="absent")
        assert 'a list named "absent"' in problem.message


def test_broken_lines_are_reported_and_the_rest_is_read(tmp_path):
    found, problems = read(tmp_path / "a.jsonl", '1\n{"a": oops}\n\n2\n3 4\n[\n5')
    assert found == [("line 1", 1), ("line 4", 2), ("line 7", 5)]
    assert [problem.record for problem in problems] == ["line 2", "line 5", "line 6"]
    assert "oops" in problems[0].message


def test_a_broken_array_names_the_record(tmp_path):
    found, (problem,) = read(tmp_path / "a.json", '[{"a": 1}, {"a": 2}, {"a": oops}, {"a": 4}]')
    assert (len(found), problem.record) == (2, "record 3")
    assert "oops" in problem.message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", ARRAY.encode("utf-16"), "Save it as UTF-8"),
        ("a.jsonl", '"café"'.encode("cp1252"), "Save it as UTF-8"),
        ("a.json", ARRAY[:-9], "not valid JSON"),
        ("a.jsonl", '"\\ude00"', "half of a character"),
        ("a.json", '["\\ude00"]', "half of a character"),
        ("a.jsonl", '{"a": 1, "a": 2}', "'a' occurs twice"),
        ("a.jsonl", "1\n".encode("utf-16-le"), "Save the file as UTF-8"),
        ("a.jsonl", ARRAY, "Rename it to .json"),
        ("a.json.gz", ARRAY, "gzip"),
        ("a.json.gz", gzip.compress(ARRAY.encode())[:-12], "gzip"),
        ("a.json", "[" * 1_000_000, "nested over 32"),
        ("a.jsonl", '{"a":' * 100_000, "nested over 32"),
        ("a.jsonl", '"' + "x" * 8_100_000 + '"', "8,000,000 characters"),
        ("a.json", '["' + "x" * 8_200_000 + '"]', "8,000,000 characters"),
    ],
    ids=range(14),
)
def test_unreadable_json_names_the_cause(tmp_path, name, content, cause):
    _, (problem,) = read(tmp_path / name, content)
    assert cause in problem.message


def test_a_large_array_is_streamed(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps([["x" * 1000] * 10] * 1000))  # More than one record may hold.
    tracemalloc.start()
    count = sum(1 for _ in read_json_records(path, pytest.fail))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000
    assert peak < path.stat().st_size / 10


ROWS = [{"id": "1", "my_text": 'Olé, "you"; 😀\nnext'}, {"id": "2", "my_text": ""}]


def table(header=("id", "my_text"), before=(), between=(), **dialect):
    file = io.StringIO()
    first, second = (list(row.values()) for row in ROWS)
    csv.writer(file, **dialect).writerows([*before, header, first, *between, second])
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        table(),
        "\ufeff" + table(delimiter=";", quoting=csv.QUOTE_ALL),
        table(delimiter="\t", lineterminator="\r\n"),
        table(header=(" ID", "My Text ", "")),
        table(before=[["Export of 2020"], []], between=[[], ["", ""], ["id", "my_text"]]),
        "sep=;\n" + table(delimiter=";"),
    ],
    ids=range(6),
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    found, problems = read(tmp_path / "a.csv", content, read_csv_records, columns=["id", "my_text"])
    assert [row for _, row in found] == ROWS
    has_title = content.startswith(("Export", "sep="))
    assert [problem.severity for problem in problems] == ["warning"] * has_title


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("id,words\n1,a\n", 1, "names the columns text"),
        ("id,text\n1,a\n2", 3, "1 cells"),
        ("id,text,Text\n1,a,b\n", 1, "Two columns"),
        ('id,text\n1,"a\nb"\n2,one, two\n', 4, "3 cells"),
        ('id,text\n1,a\n2,"unclosed\n3,c\n', 3, "quotation marks"),
    ],
)
def test_a_faulty_table_names_the_line(tmp_path, content, line, cause):
    _, (problem,) = read(tmp_path / "a.csv", content, read_csv_records, columns=["id", "text"])
    assert problem.record == f"line {line}"
    assert cause in problem.message


DIALOGUE = '{"image":"a","dialog":[["A","b"],[null,"c"]],"candidates":[{"100":["b"]},["c"]]}'
CAPTION = '{"image_hash":1,"comment":"a","candidates":["a"],"additional_comments":["b"]}'


@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("a.json", f"[{DIALOGUE},{CAPTION}]"),
        ("a.jsonl", f"{DIALOGUE}\n{CAPTION}\n"),
        ("a.csv", 'id,context,question,response\n1,"a, b",c,d\n2,e,f,g\n'),
    ],
    ids=["json", "jsonl", "csv"],
)
def test_mangled_files_give_dialogues_or_problems_and_never_crash(tmp_path, name, clean):
    rng = random.Random(0)
    pieces = [*'[]{}",:\\\n\r\0\x0c', "", "null", "[]", "{}", "1e999", "9" * 30, "\\ud800"]
    for _ in range(250):
        start = rng.randrange(len(clean))
        mangled = clean[:start] + rng.choice(pieces) + clean[start + rng.randrange(8) :]
        found, problems = read(tmp_path / name, mangled, parse_file)
        assert found or problems, mangled
