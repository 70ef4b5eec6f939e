"""Many photos at once, with a model that needs no weights."""

import json
import os
import threading
from pathlib import Path

import pytest
from PIL import Image

from imagechat_jax import Profile, Task, UserError, run_batch
from imagechat_jax.cli import main, model_flags
from imagechat_jax.conversation.results import Answer, Narrative, Sentence
from imagechat_jax.training.model_folder import ModelFolder

WHAT = "What is it?"
OUT = Path("out.jsonl")


class Model(ModelFolder):
    """It says how wide a photo is, and is its own served object."""

    task_class = Task

    def __init__(self, weights="a"):
        self.name, self.path, self.inference = "fake", Path("model"), {}
        self.manifest = {"config": {}, "parts": {"fake": {"sha256": weights}}}
        self.seen, self.before = [], lambda: None

    def serve(self, **options):
        return self

    def answers(self, photo, question):
        self.before()
        self.seen.append(photo.width)
        return [Answer(f"{photo.width} {question}", 0.5)]

    def replies(self, photo, style, history):
        if style == "Unknown":
            raise UserError("There is no style 'Unknown'.")
        return [f"{photo.width} {style} {len(history)}", "Another."]

    def narrate(self, photo, chosen):
        return Narrative((Sentence(f"{photo.width} {chosen}", "", "", (0, 0, 1, 1)),))

    def remember(self, photo, question, answer):
        raise AssertionError("A batch adds nothing to a profile.")

    def narrate_for(self, photo, profile):
        return self.narrate(photo, profile.topics)


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for width in (1, 2, 3):
        photo(f"photos/{width}.png", width)


def photo(name, width):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (width, 4)).save(name, "PNG")


def write(*lines, name="photos/in.jsonl"):
    texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    Path(name).write_text("\r\n".join(texts), encoding="utf-8-sig")
    return name


def results(command, source, **options):
    run_batch(command, source, (found := []).append, **{"model": Model(), **options})
    return found


def ask(source="photos", model=None, question=WHAT, **options):
    return run_batch("ask", source, OUT, model=model or Model(), question=question, **options)


def stored():
    return [json.loads(line) for line in OUT.read_text().splitlines()]


def test_a_folder_as_people_have_it(caplog):
    odd = ["trip/-a b\n.JPG", "trip/caf\udce9.jpeg", "trip/é.jsonl/x.png"]
    for name in [*odd, ".x.png", ".thumbs/x.png", "__MACOSX/x.png", "trip/@eaDir/x.png"]:
        photo(f"photos/{name}", 7)
    for name in ("1.png.xmp", "Thumbs.db", "empty.jpg"):
        Path("photos", name).touch()
    photo("elsewhere/y.png", 8)
    os.symlink("../elsewhere", "photos/linked")
    os.symlink("..", "photos/trip/loop")
    os.symlink("trip", "photos/again")
    os.symlink("gone.png", "photos/link.png")
    os.mkfifo("photos/pipe.png")
    assert ask() == {"lines": 10, "failed": 3, "resumed": 0}
    good = ["1.png", "2.png", "3.png", *odd, "linked/y.png"]
    assert [line["photo"] for line in stored() if "answer" in line] == good
    errors = {line["photo"]: line["error"] for line in stored() if "error" in line}
    assert errors.keys() == {"empty.jpg", "link.png", "pipe.png"}
    assert "not an image" in errors["empty.jpg"] and "1 .xmp, 1 .db" in caplog.text
    assert ask()["resumed"] == 7


def test_lines_override_the_defaults_and_keep_their_other_fields():
    source = write(
        {"id": 7, "photo": "1.png", "answer": "mine", "input_answer": "too"},
        {"image": "2.png", "question": "Is it red?"},
        "",
        '{"file_name": "1.png", "question": NaN}',
        json.dumps(str(Path("photos/3.png").absolute())),
    )
    found = results("ask", source, question=WHAT, model=(model := Model()))
    answers = [f"1 {WHAT}", "2 Is it red?", f"1 {WHAT}", f"3 {WHAT}"]
    assert [line["answer"] for line in found] == answers
    carried = {"id": 7, "photo": "1.png", "input_input_answer": "mine", "input_answer": "too"}
    assert found[0] == {**carried, "question": WHAT, "answer": answers[0], "probability": 0.5}
    assert model.seen == [1, 1, 2, 3]  # A photo's lines run in a row.
    ask(source)
    assert [line["answer"] for line in stored()] == answers


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('{"photo": ', "line 2: This is not valid JSON"),
        ("[" * 100_000, "line 2: This is not valid JSON"),
        ({"photo": 5}, "line 2: Give a local file's path"),
        ({"photo": "http://127.0.0.1/a.png"}, "line 2: Give a local file's path"),
        ({"photo": "4.png"}, "There is no file"),
        ({"photo": "a\0" + "a" * 5000}, "There is no file"),
        ({"photo": "a" * 5000}, "There is no file"),
        ({"photo": "1.png", "question": "What religion is this man?"}, "does not guess"),
        ({"photo": "1.png", "question": "?"}, "is empty"),
        ({"photo": "1.png", "question": ["a"]}, "Give it as text"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_reported_and_passed_over(line, told):
    source = write({"photo": "1.png"}, line, {"photo": "2.png"})
    for resumed in (0, 2):
        assert ask(source) == {"lines": 3, "failed": 1, "resumed": resumed}
        first, bad, last = stored()
        assert told in bad["error"] and "answer" not in bad
        assert (first["answer"][0], last["answer"][0]) == ("1", "2")


@pytest.mark.parametrize(
    ("content", "told"),
    [(b"", "holds no photo"), (b'[{"photo": "1.png"}]', "array"), ("{}".encode("utf-16"), "UTF-8")],
)
def test_a_bad_file_is_refused_whole(content, told):
    Path("in.jsonl").write_bytes(content)
    with pytest.raises(UserError, match=told):
        ask("in.jsonl")
    assert not OUT.exists()


def test_chat_and_narrate_read_their_own_fields():
    own = {"photo": "2.png", "style": "Sweet", "history": ["Hi.", "A dog."]}
    source = write({"photo": "1.png"}, own, {"photo": "3.png", "style": "Unknown"})
    first, second, third = results("chat", source, style="Witty")
    assert (first["reply"], first["alternatives"]) == ("1 Witty 0", ["Another."])
    assert second["reply"] == "2 Sweet 2" and "no style" in third["error"]
    source = write({"photo": "1.png"}, {"photo": "2.png", "question": WHAT, "answer": "a dog"})
    found = results("narrate", source, profile=Profile(interests=("cars",)))
    assert [line["text"] for line in found] == ["1 ('cars',)", f"2 {WHAT, 'a dog'}"]


def test_a_fault_of_the_flags_or_the_model_stops_the_run_and_loses_nothing():
    ask()
    before = OUT.read_bytes()
    with pytest.raises(UserError, match="no style"):
        run_batch("chat", "photos", OUT, model=Model(), style="Unknown", overwrite=True)
    with pytest.raises(UserError, match="--question is needed"):
        ask(question=None, overwrite=True)
    assert OUT.read_bytes() == before


def test_a_file_cut_anywhere_is_resumed():
    source = write({"photo": "1.png"}, {"photo": "1.png"})
    ask(source)
    whole = OUT.read_bytes()
    starts = 0, whole.index(b"\n") + 1, len(whole)
    cuts = {start + step for start in starts for step in (-2, -1, 0, 1, 9, 30, 90)}
    for length in cuts & set(range(len(whole) + 1)):
        OUT.write_bytes(whole[:length])
        ask(source, model := Model())
        assert OUT.read_bytes() == whole
        assert len(model.seen) == 2 - whole[: length + 1].count(b"\n")


def test_mended_and_added_photos_take_their_places():
    Path("photos/2.png").write_bytes(b"cut")
    assert ask()["failed"] == 1
    photo("photos/2.png", 2)
    photo("photos/0.png", 9)
    assert ask(model=(model := Model())) == {"lines": 4, "failed": 0, "resumed": 2}
    assert model.seen == [9, 2] and [line["answer"][0] for line in stored()] == list("9123")


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda: {"model": Model("b")}, "line 1 comes from another model"),
        (lambda: {"question": "Is it red?"}, "line 1 comes from another command, question"),
        (lambda: photo("photos/2.png", 5), r"line 2 is about photos.2\.png, which has changed"),
        (lambda: os.remove("photos/3.png"), "line 3 is for no line or photo"),
        (lambda: OUT.write_text(OUT.read_text() + "My note") and None, "line 4 is not as"),
        (lambda: OUT.write_text('{"photo": "mine"}') and None, "not a batch file"),
    ],
)
def test_another_run_is_never_mixed_in(change, told):
    ask()
    options, before = change() or {}, OUT.read_bytes()
    with pytest.raises(UserError, match=told):
        ask(**options)
    assert OUT.read_bytes() == before
    count = len(os.listdir("photos"))
    assert ask(**options, overwrite=True) == {"lines": count, "failed": 0, "resumed": 0}
    assert ask(**options, overwrite=True)["resumed"] == len(stored()) == count


def test_an_input_is_never_replaced():
    source = write({"photo": "1.png"})
    for output in (source, "photos/1.png"):
        with pytest.raises(UserError, match="inputs"):
            run_batch("ask", source, output, model=Model(), question=WHAT, overwrite=True)


def test_a_second_run_on_one_file_is_refused():
    model, has_begun, may_go_on = Model(), threading.Event(), threading.Event()
    model.before = lambda: (has_begun.set(), may_go_on.wait(30))
    (first := threading.Thread(target=ask, args=("photos", model))).start()
    has_begun.wait(30)
    with pytest.raises(UserError, match="Another run is writing"):
        ask(overwrite=True)
    may_go_on.set()
    first.join()
    assert len(stored()) == 3


def test_the_command_prints_lines_and_counts_the_failed(imagechat, capsys, monkeypatch):
    monkeypatch.setattr(model_flags, "load", lambda *_: Model())
    argv = ["ask", "photos", f"--question={WHAT}"]
    assert imagechat(*argv, f"--output={OUT}")["lines"] == 3
    Path("photos/4.png").touch()
    assert main.run(argv) == 1
    out, err = capsys.readouterr()
    assert [json.loads(line) for line in out.splitlines()] == imagechat(*argv, status=1)["results"]
    assert len(out.splitlines()) == 4 and "3 of 4 lines done. 1 failed" in err.splitlines()[-1]
    assert "--talk is for one photo" in imagechat("chat", "photos", "--talk=a.json", status=2)
