import importlib.util
import json
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from unittest import mock

import pytest

from imagechat_jax.core import manifest
from imagechat_jax.pretrained import smolvlm_tiny
from imagechat_jax.web import service


def test_without_fastapi_the_extra_is_named(imagechat, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[web]"' in imagechat("serve", status=2)


def test_a_busy_port_is_named_before_any_model_is_read(imagechat):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = imagechat("serve", "--model=absent", f"--port={port}", status=2)
    assert f"port {port}: Address already in use" in message


def test_mistaken_models_are_named(imagechat, narrative_model, tmp_path):
    assert str(tmp_path) in imagechat("serve", f"--model={tmp_path}", "--port=0", status=2)
    twice = [f"--model={narrative_model}"] * 2
    assert "Two narrative models" in imagechat("serve", *twice, "--port=0", status=2)


def test_the_retrieval_starter_is_loaded_only_when_named(
    serve, retriever, photos, tmp_path, monkeypatch
):
    for name in ("companion", "retrieval"):
        (tmp_path / name).symlink_to(retriever)
    monkeypatch.setattr(manifest, "STARTERS", tmp_path)
    for default in ("DEFAULT_CHAT", "DEFAULT_NARRATOR"):
        monkeypatch.setattr(manifest, default, "starter:companion")
    site, files = serve(), {"photo": photos[0].read_bytes()}
    bot = site.service.chatbot(None)
    monkeypatch.setattr(service, "load_model", load := mock.Mock(wraps=service.load_model))
    listed = {"styles": list(bot.styles)}
    assert site.get("/api/models").json()["chat"] == {"companion": listed, "retrieval": listed}
    assert not load.called
    for _ in range(2):
        named = site.post("/api/chat", files=files, data={"style": "Witty", "model": "retrieval"})
        assert named.json()["reply"] == bot.reply(photos[0], "Witty").text
    load.assert_called_once_with("starter:retrieval")


@pytest.mark.slow
def test_the_command_serves_on_loopback_until_interrupted(retriever):
    command = [sys.executable, "-m", "imagechat_jax", "serve", f"--model={retriever}", "--port=0"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background jobs ignore Ctrl-C, and their children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            (url,) = re.findall(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"{url}/api/models") as response:
                assert list(json.load(response)["chat"]) == ["retrieval"]
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=120) == 0
        finally:
            process.kill()


def test_an_untuned_smolvlm_chats_and_answers(serve, photos):
    site, files = serve(smolvlm_tiny.folder()), {"photo": photos[0].read_bytes()}
    assert site.post("/api/chat", files=files, data={"style": "like a pirate"}).json()["reply"]
    assert site.post("/api/ask", files=files, data={"question": "What?"}).json()["answer"]
