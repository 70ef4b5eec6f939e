import concurrent.futures
import contextlib
import re
import signal
import socket
import subprocess
import sys
import threading

import pytest
import requests
from fastapi.testclient import TestClient

from imagechat_jax.studies import responses, server
from imagechat_jax.studies.store import Study

JSON = {"content-type": "application/json"}


@pytest.fixture
def client(create):
    app = server.make_app(Study(create("dialogues")), ("testserver",))
    with TestClient(app) as client:
        yield client


def _join(client):
    code = client.post("/api/join", json={"person": False}).json()["code"]
    return code, client.post("/api/screen", json={"code": code}).json()["screen"]


def test_only_the_page_and_the_studys_photos_are_served(client):
    page = client.get("/")
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    photo = client.get(f"/photos/{_join(client)[1]['photo']}")
    assert (photo.headers["content-type"], photo.content[:2]) == ("image/jpeg", b"\xff\xd8")
    for path in (
        "photos/holiday_1.jpg",
        "photos/..%2Fstore.py",
        "store.py",
        "docs",
        "openapi.json",
    ):
        assert client.get(f"/{path}").status_code == 404


def test_an_unknown_field_is_refused_with_the_nearest(client):
    code, screen = _join(client)
    for route, body, nearest in [
        ("join", {"persn": True}, "person"),
        ("screen", {"code": code, "Code": code}, "code"),
        ("answer", {"code": code, "screen": screen["id"], "answers": ["Hi"]}, "answer"),
    ]:
        response = client.post(f"/api/{route}", json=body)
        assert response.status_code == 400
        assert response.json()["message"].endswith(f"Nearest: {nearest!r}.")


def test_bad_requests_get_a_message_and_store_nothing(client):
    code, screen = _join(client)
    body = f'{{"code": "{code}", "screen": {screen["id"]}, "answer": [%s]}}'
    for status, content, headers in [
        (400, body % '"\\ud83d"', JSON),
        (400, body % "true", JSON),
        (400, body % "null", JSON),
        (400, body[:20], JSON),
        (400, body.replace(": 1,", f": {2**70},") % '"Hi"', JSON),
        (400, body % '"Hi"', JSON | {"host": "another.test"}),
        (403, body.replace(code, "guess") % '"Hi"', JSON),
        (411, iter([(body % '"Hi"').encode()]), JSON),
        (413, body % f'"{"x" * server.MAX_REQUEST_BYTES}"', JSON),
        (415, body % '"Hi"', {"content-type": "text/plain"}),
    ]:
        response = client.post("/api/answer", content=content, headers=headers)
        assert (response.status_code, list(response.json())) == (status, ["message"])
    assert client.post("/api/screen", json={"code": code}).json()["done"] == 0
    assert client.post("/api/answer", content=body % '"Hi"', headers=JSON).json()["done"] == 1


def test_an_answer_that_cannot_be_stored_is_not_acknowledged(client, tmp_path):
    code, screen = _join(client)
    (tmp_path / "dialogues.study").rename(tmp_path / "moved")
    response = client.post("/api/answer", json={"code": code, "screen": 1, "answer": ["Hi"]})
    assert (screen["id"], response.status_code) == (1, 503)
    assert "dialogues.study" not in response.text


def test_a_port_in_use_is_named(create, imagechat):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"--port={taken.getsockname()[1]}"
        assert "another --port" in imagechat("study", "serve", create("narratives"), port, status=2)


@contextlib.contextmanager
def _serving(path):
    command = [sys.executable, "-m", "imagechat_jax", "study", "serve", str(path), "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in process.stderr)
            yield process, next(filter(None, found))[0]
        finally:
            process.kill()


def _post(url, route, **body):
    with requests.Session() as session:
        session.trust_env = False
        response = session.post(f"{url}api/{route}", json=body, timeout=120)
    assert response.ok, response.text
    return response.json()


def test_a_kill_amid_answers_loses_none_that_was_acknowledged(create):
    path, acknowledged = create("narratives", "--raters=4", photos=10), []
    busy = threading.Event()

    def write(url, code):
        with contextlib.suppress(requests.RequestException):
            state = _post(url, "screen", code=code)
            while state["screen"]:
                text = f"{code} {state['done']}{' word' * 10}"
                state = _post(url, "answer", code=code, screen=state["screen"]["id"], answer=[text])
                acknowledged.append(text)
                if len(acknowledged) >= 10:
                    busy.set()

    with _serving(path) as (process, url), concurrent.futures.ThreadPoolExecutor(4) as pool:
        codes = [_post(url, "join", person=False)["code"] for _ in range(4)]
        writers = [pool.submit(write, url, code) for code in codes]
        assert busy.wait(300)
        process.send_signal(signal.SIGKILL)
        for writer in writers:
            writer.result()
    assert set(acknowledged) <= {row.value for row in responses.read(Study(path), automated=True)}
    with _serving(path) as (process, url):
        for code in codes:
            write(url, code)
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    stored = [row.value for row in responses.read(Study(path), automated=True)]
    assert len(stored) == len(set(stored)) == 40
