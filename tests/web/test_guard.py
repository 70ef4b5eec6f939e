"""Gradio's own routes give a visitor no file, no fetch and nothing of another visitor's."""

import base64
import http.client
import select
import socket
from pathlib import Path

import gradio.routes
import gradio.state_holder
import gradio.utils
import pytest

from imagechat_jax.web.middleware import MAX_REQUEST_BYTES

EVENT = "/gradio_api/run/predict"


@pytest.fixture
def look(chat_site):
    """Sends the event that the page sends for a new photo."""
    events = chat_site.get("/config").json()["dependencies"]
    (index,) = (event["id"] for event in events if event["targets"][0][1] == "upload")
    return lambda photo, **more: chat_site.post(
        EVENT, json={"fn_index": index, "data": [photo], **more}
    )


@pytest.fixture
def cached_file(tmp_path_factory):
    """A file where Gradio keeps uploads, which it would serve to anyone."""
    folder = Path(gradio.utils.get_upload_folder()) / tmp_path_factory.getbasetemp().name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "private.txt").write_text("not for visitors")
    yield folder / "private.txt"
    (folder / "private.txt").unlink()
    folder.rmdir()


def test_only_the_pages_own_routes_are_open(chat_site):
    with gradio.Blocks(analytics_enabled=False) as blocks:
        gradio.HTML()
    routes = gradio.routes.App.create_app(blocks).openapi()["paths"]
    assert len(routes) > 40
    reached = {
        path
        for path in routes
        for send in (chat_site.get, chat_site.post)
        if "There is nothing at" not in send(path.replace("{", "").replace("}", "")).text
    }
    static = {"/assets/{path}", "/static/{path}", "/svelte/{path}", "/theme.css", "/favicon.ico"}
    assert reached == {"/", "/config", "/manifest.json", *static}


def test_no_file_can_be_fetched(chat_site, cached_file):
    up = "../" * 12
    for path in (
        f"/gradio_api/file={cached_file}",
        f"/gradio_api/file/{cached_file}",
        f"/static/{up}{cached_file}",
        f"/assets/{up.replace('/', '%2F')}{cached_file}",
        f"/static/{cached_file}",
        f"/api/../gradio_api/file={cached_file}",
    ):
        assert chat_site.get(path).status_code == 404, path
    assert chat_site.get("/static/img/logo.svg").ok


def test_an_event_cannot_name_a_file_or_a_url(look, cached_file):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        for path in (str(cached_file), f"http://127.0.0.1:{decoy.getsockname()[1]}/photo.jpg"):
            named = {"path": path, "url": path, "meta": {"_type": "gradio.FileData"}}
            assert look(named).status_code == look([named]).status_code == 400
        assert not select.select([decoy], [], [], 0)[0]


def test_an_event_leaves_no_session(chat_site, look, photos, monkeypatch):
    sessions = []
    monkeypatch.setattr(gradio.state_holder.StateHolder, "update", lambda _, s: sessions.append(s))
    photo = base64.b64encode(photos[0].read_bytes()).decode()
    assert "Your photo" in look(photo, session_hash="anna").text
    assert not sessions
    for path in ("/", "/config", "/?deep_link=anna", "/config?session_hash=anna"):
        response = chat_site.get(path)
        assert response.ok and photo[-200:-100] not in response.text
        assert "Your photo" not in response.text


def test_an_oversized_request_is_refused_before_it_is_sent(chat_site):
    connection = http.client.HTTPConnection(chat_site.url.removeprefix("http://"), timeout=120)
    connection.request("POST", "/api/chat", headers={"Content-Length": str(10**11)})
    response = connection.getresponse()
    assert response.status == 413 and b"Shrink the photo to 25 MB" in response.read()
    connection.close()


def test_an_oversized_request_of_unstated_length_is_refused(chat_site):
    chunks = (bytes(MAX_REQUEST_BYTES // 40) for _ in range(41))
    assert chat_site.post(EVENT, data=chunks).status_code == 413


def test_only_this_machines_names_reach_a_local_server(chat_site):
    for host, status in (("localhost:8000", 405), ("[::1]:8000", 405), ("another.test", 400)):
        response = chat_site.post("/api/models", headers={"Host": host})
        assert response.status_code == status


def test_the_page_reports_to_no_one(chat_site):
    response = chat_site.get("/config")
    assert response.json()["analytics_enabled"] is False
    assert response.headers["content-security-policy"].startswith("default-src 'self' ")
