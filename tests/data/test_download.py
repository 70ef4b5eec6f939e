"""`download` against a loopback server that fails as a script tells it to."""

import collections
import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading
import time

import pytest
from PIL import Image

from imagechat_jax.cli import main
from imagechat_jax.data import download, fetching, yfcc
from imagechat_jax.data.dialogues import DialogueFolder
from imagechat_jax.errors import UserError

HASHES = {
    "train": [f"abc{number:03}ff" for number in range(6)],
    "valid": ["def000ff", "def001ff"],
    "test": ["fed000ff"],
}
ARCHIVE = "/data.tgz"
JPEG = io.BytesIO()
Image.radial_gradient("L").save(JPEG, "JPEG")
JPEG = JPEG.getvalue()
ATTEMPTS = 5
COMMAND = "download", "--accept_terms", "image_chat"
fetch = functools.partial(download.download, accept_terms=True)


def address(photo):
    return f"/photos/{photo[:3]}/{photo[3:6]}/{photo}.jpg"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests[self.path].append(start)
        step = server.script[self.path].pop(0) if server.script[self.path] else None
        if step == "hang up":
            return
        if step in ("ignore range", "stall"):
            start = 0
        body = b"<html>Sign in</html>" if step == "page" else server.files.get(self.path, b"")
        status = 404 if not body else 416 if start >= len(body) else 206 if start else 200
        body = body[start:]
        self.send_response(step if isinstance(step, int) else status)
        self.send_header("Content-Length", str(len(body)))
        if step == 429:
            self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        self.wfile.write(body[: len(body) // 3] if step in ("drop", "stall") else body)

    def log_message(self, *arguments):
        pass


def tar(files, *odd_members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for member in odd_members:
            archive.addfile(member)
    return packed.getvalue()


def split_files(record=lambda photo: {"image_hash": photo, "dialog": [["Shy", "Oh"]]}):
    return {f"{split}.json": json.dumps([*map(record, HASHES[split])]).encode() for split in HASHES}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for both hosts, in every test, so that the real ones are never asked."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.files = {address(photo): JPEG for photos in HASHES.values() for photo in photos}
    server.script, server.requests = collections.defaultdict(list), collections.defaultdict(list)
    server.retry_after = "0"

    def publish(archive):
        server.files[ARCHIVE] = archive
        entry = (server.url + ARCHIVE, hashlib.sha256(archive).hexdigest())
        monkeypatch.setattr(download, "ARCHIVES", dict.fromkeys(download.ARCHIVES, entry))

    server.publish = publish
    publish(tar(split_files()))
    monkeypatch.setattr(yfcc, "URL", f"{server.url}/photos")
    monkeypatch.setattr(fetching, "RETRY", fetching.RETRY.new(backoff_factor=0, backoff_jitter=0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def counts(result):
    return [result[name] for name in ("photos", "fetched", "present", "dead", "failed")]


def test_passing_failures_are_retried_and_dead_photos_recorded(server, tmp_path, imagechat):
    *troubled, dead = HASHES["train"]
    scripts = [["drop"], ["hang up"], [429, 429], [500, 503], ["drop", 500, 429, "hang up"]]
    server.script.update(zip(map(address, troubled), scripts, strict=True))
    del server.files[address(dead)]
    result = imagechat(*COMMAND, tmp_path)
    assert counts(result) == [9, 8, 8, 1, 0]
    assert result["splits"]["train"]["coverage"] == pytest.approx(100 * 5 / 6)
    assert [file.read_bytes() for file in (tmp_path / "yfcc_images").iterdir()] == [JPEG] * 8
    assert json.loads((tmp_path / "dead_photos.json").read_text())["photos"] == [dead]
    assert len(server.requests[address(dead)]) == 1
    assert imagechat("validate", tmp_path)["missing_images"] == 1

    server.requests.clear()
    assert counts(imagechat(*COMMAND, tmp_path)) == [9, 0, 8, 1, 0]
    assert not server.requests

    server.files[address(dead).replace("photos", "mirror")] = JPEG
    mirrored = imagechat(*COMMAND, tmp_path, f"--photo_url={server.url}/mirror/")
    assert counts(mirrored) == [9, 1, 9, 0, 0]


def test_failed_photos_are_not_saved_and_come_with_the_next_run(server, tmp_path, imagechat):
    scripts = [[500] * ATTEMPTS, ["page"], [403]]
    server.script.update(zip(map(address, HASHES["train"]), scripts, strict=False))
    assert counts(imagechat(*COMMAND, tmp_path, status=1)) == [9, 6, 6, 0, 3]
    assert len(list((tmp_path / "yfcc_images").iterdir())) == 6
    assert counts(imagechat(*COMMAND, tmp_path)) == [9, 3, 9, 0, 0]


def test_retry_after_is_obeyed(server, tmp_path):
    server.script[ARCHIVE], server.retry_after = [429], "1"
    start = time.monotonic()
    fetch("image_chat", tmp_path, max_photos=0)
    assert time.monotonic() - start >= 1


def test_a_host_that_is_down_ends_the_run_early(server, tmp_path, monkeypatch):
    monkeypatch.setattr(yfcc, "FAILURES_IN_A_ROW", 2)
    monkeypatch.setattr(fetching.RETRY, "backoff_factor", 0.01)
    server.script.update({path: [503] * 9 for path in server.files if path != ARCHIVE})
    assert counts(fetch("image_chat", tmp_path, workers=1)) == [9, 0, 0, 0, 9]
    assert address(HASHES["test"][0]) not in server.requests


def test_a_subset_can_be_widened(server, tmp_path, imagechat):
    command = [*COMMAND, tmp_path / "data", f"--images={tmp_path / 'album'}"]
    assert counts(imagechat(*command, "--splits=train,test", "--max_photos=2")) == [3, 3, 3, 0, 0]
    names = sorted(file.stem for file in (tmp_path / "album").iterdir())
    assert names == [*HASHES["train"][:2], *HASHES["test"]]
    assert counts(imagechat(*command)) == [9, 6, 9, 0, 0]
    assert {len(starts) for starts in server.requests.values()} == {1}


def test_personality_captions_in_a_folder_of_their_own(server, tmp_path):
    files = split_files(lambda photo: {"image_hash": photo, "personality": "Shy", "comment": "Oh"})
    files["val.json"] = files.pop("valid.json")
    server.publish(tar({f"./captions/{name}": content for name, content in files.items()}))
    assert counts(fetch("personality_captions", tmp_path)) == [9, 9, 9, 0, 0]
    with pytest.raises(UserError, match="holds personality_captions"):
        fetch("image_chat", tmp_path)


def test_the_archive_resumes_within_a_run_and_across_runs(server, tmp_path):
    server.script[ARCHIVE] = ["drop"] * 6 + [500] * ATTEMPTS
    with pytest.raises(UserError, match=r"HTTP 500.*Repeat the command"):
        fetch("image_chat", tmp_path, max_photos=0)
    fetch("image_chat", tmp_path, max_photos=0)
    starts = server.requests[ARCHIVE]
    assert starts[:7] == sorted(set(starts))
    assert starts[-1] == starts[6]
    assert DialogueFolder(str(tmp_path)).splits == ("train", "valid", "test")
    assert not list(tmp_path.glob("*.part"))


def test_a_server_without_ranges_starts_the_archive_again(server, tmp_path):
    server.script[ARCHIVE] = ["drop", "ignore range"]
    fetch("image_chat", tmp_path, max_photos=0)
    assert (tmp_path / "test.json").read_bytes() == split_files()["test.json"]


@pytest.mark.parametrize("stale", [b"", b"x" * 20, b"x" * 9999], ids=len)
def test_a_wrong_checksum_unpacks_nothing_and_the_next_run_is_clean(server, tmp_path, stale):
    (tmp_path / "image_chat.tgz.part").write_bytes(stale)
    server.script[ARCHIVE] = [] if stale else ["page"]
    with pytest.raises(UserError, match="checksum"):
        fetch("image_chat", tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert fetch("image_chat", tmp_path)["coverage"] == 100


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../../escaped", tarfile.REGTYPE),
        ("{tmp}/escaped", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
        ("again/train.json", tarfile.REGTYPE),
    ],
)
def test_an_unsafe_archive_is_refused_whole(server, tmp_path, name, kind):
    member = tarfile.TarInfo(name.format(tmp=tmp_path))
    member.type, member.linkname = kind, str(tmp_path)
    server.publish(tar(split_files(), member))
    with pytest.raises(UserError, match="Nothing was unpacked"):
        fetch("image_chat", tmp_path / "data")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["image_chat.tgz.part"]


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "train.json").write_text("[]")
    with pytest.raises(UserError, match=r"holds train\.json.*--overwrite"):
        fetch("image_chat", tmp_path)
    assert (tmp_path / "train.json").read_text() == "[]"


def test_only_hashes_become_addresses(server, tmp_path):
    for name in split_files():
        (tmp_path / name).write_text('[{"image": "a/b?c.jpg", "dialog": [[null, "Hi"]]}]')
    assert counts(fetch("image_chat", tmp_path)) == [1, 0, 0, 0, 1]
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "flag", "cause"),
    [
        ("imagechat", "--workers=1", "Choose from image_chat"),
        ("image_chat", "--splits=dev", "no split 'dev'"),
        ("image_chat", "--max_photos=-1", "0 or more"),
        ("image_chat", "--workers=0", "1 to 128"),
        ("image_chat", "--archive_url=data.tgz", "not a web address"),
    ],
)
def test_mistakes_are_refused_before_any_request(server, tmp_path, imagechat, name, flag, cause):
    assert cause in imagechat("download", name, tmp_path / "data", flag, status=2)
    assert not server.requests
    assert not (tmp_path / "data").exists()


def test_a_body_that_never_gets_further_is_given_up(server, tmp_path):
    server.script[ARCHIVE] = ["stall"] * 9
    with pytest.raises(UserError, match="the connection failed"):
        fetch("image_chat", tmp_path)
    assert len(server.requests[ARCHIVE]) == ATTEMPTS


def test_an_oversized_photo_is_refused(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(yfcc, "_MAX_PHOTO_BYTES", 100)
    assert counts(fetch("image_chat", tmp_path, splits=["test"])) == [1, 0, 0, 0, 1]
    assert "over 100 bytes" in caplog.text


def test_only_the_text_comes_without_accepting_the_terms(server, tmp_path, imagechat):
    with pytest.raises(UserError, match=r"(?s)Creative Commons.*accept_terms=True"):
        download.download("image_chat", tmp_path)
    assert "--accept_terms" in imagechat("download", "image_chat", tmp_path, status=2)
    assert not server.requests
    imagechat("download", "image_chat", tmp_path, "--max_photos=0")
    assert list(server.requests) == [ARCHIVE]


@pytest.mark.parametrize(("typed", "status"), [("Yes\n", 0), ("\n", 2), ("no\n", 2), ("", 2)])
def test_a_person_at_a_terminal_is_asked(server, tmp_path, monkeypatch, capsys, typed, status):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    assert main.run(["download", "image_chat", str(tmp_path), "--json"]) == status
    assert f"{yfcc.TERMS}\nDo you have permission" in capsys.readouterr().err
    assert bool(server.requests) == (status == 0)
