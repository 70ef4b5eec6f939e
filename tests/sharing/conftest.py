"""A stand-in for the hub on the loopback interface, which huggingface_hub's own client reads."""

import hashlib
import http.server
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants

from imagechat_jax.pretrained import hub as our_hub


class Hub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.revisions, self.tokens, self.sent = {}, {}, []

    def upload(self, name, folder, tag=None, token=None):
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        known = self.revisions.setdefault(name, {})
        known |= dict.fromkeys(("main", commit, tag), (commit, files))
        self.tokens[name] = token and f"Bearer {token}"
        return commit


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name, rest = self.path[1:].split("/resolve/")
        wanted, self.filename = rest.split("/", 1)
        commit, files = self.server.revisions.get(name, {}).get(wanted, ("", {}))
        body = files.get(self.filename)
        # The hub answers alike for a repository that is absent and one that is private.
        if self.server.tokens.get(name, "absent") not in (None, self.headers["Authorization"]):
            status, fault = 401, "RepoNotFound"
        elif body is None:
            status, fault = 404, "EntryNotFound" if commit else "RevisionNotFound"
        else:
            status, fault = 200, ""
        self.send_response(status)
        self.send_header("X-Error-Code", fault)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("Content-Length", str(0 if fault else len(body)))
        self.end_headers()
        return b"" if fault else body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())
        self.server.sent.append(self.filename)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Its `go_offline()` leaves the client with its cache alone."""
    server = Hub()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_TOKEN_PATH": str(tmp_path / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("HF_TOKEN", "hf_stranger")
    monkeypatch.chdir(tmp_path)

    def go_offline():
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        our_hub._commit.cache_clear()

    server.go_offline = go_offline
    yield server
    go_offline()
    server.shutdown()
    server.server_close()
