import importlib.util
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest

from imagechat_jax.core import manifest
from imagechat_jax.pretrained import smolvlm_tiny


def test_without_gradio_the_extra_is_named(imagechat, monkeypatch):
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


@pytest.mark.slow
def test_the_default_is_all_the_starters(serve, retriever, generator, tmp_path, monkeypatch):
    shutil.copytree(generator, tmp_path / "generative")
    shutil.copytree(retriever, tmp_path / "retrieval")
    monkeypatch.setattr(manifest, "STARTERS", tmp_path)
    assert list(serve().service.chatbots) == ["retrieval", "generative"]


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
