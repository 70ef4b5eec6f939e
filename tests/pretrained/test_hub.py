"""Finding pretrained files, against a small hub on the loopback interface."""

import hashlib
import http.server
import json
import threading
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from imagechat_jax import load_model
from imagechat_jax.core import manifest, storage
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, smolvlm_tiny

OLD, NEW = "a" * 40, "b" * 40
ONE, TWO = save({"x.one": np.ones(2, np.float16)}), save({"x.two": np.arange(3.0)})
INDEX = json.dumps({"weight_map": {"x.one": "1.safetensors", "x.two": "2.safetensors"}}).encode()
SHARDED = {hub.SHARDS: INDEX, "1.safetensors": ONE, "2.safetensors": TWO}
MODELS = {
    "own/net": {
        OLD: {hub.CONFIG: b'{"age": "old"}', hub.WEIGHTS: ONE},
        NEW: {hub.CONFIG: b'{"age": "new"}', **SHARDED},
    },
    "own/pickled": {NEW: {hub.CONFIG: b"{}", "pytorch_model.bin": b"."}},
}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name, rest = self.path[1:].split("/resolve/")
        wanted, filename = rest.split("/", 1)
        commit = {"main": NEW, "v1": OLD}.get(wanted, wanted)
        body = MODELS.get(name, {}).get(commit, {}).get(filename)
        faults = {
            "GatedRepo": name == "own/gated",
            "RepoNotFound": name not in MODELS,
            "RevisionNotFound": commit not in (OLD, NEW),
            "EntryNotFound": body is None,
        }
        fault = next((code for code, applies in faults.items() if applies), None)
        self.send_response(404 if fault else 200)
        self.send_header("X-Error-Code", fault or "")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def go_offline(tmp_path, monkeypatch):
    """Serves MODELS as the hub, and gives a function that cuts the connection."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)

    def cut():
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        hub._commit.cache_clear()

    yield cut
    cut()
    server.shutdown()
    server.server_close()


def test_a_revision_names_all_its_files_and_they_then_need_no_network(go_offline):
    for _ in range(2):
        assert [hub.revision(name) for name in ("own/net", "hf://own/net@v1")] == [NEW, OLD]
        assert hub.read_json("hf://own/net", hub.CONFIG) == {"age": "new"}
        assert hub.read_json(hub.at("own/net", OLD), hub.CONFIG) == {"age": "old"}
        assert hub.read_json("own/net", "modules.json", optional=True) == {}
        weights = hub.read_weights("own/net", "x.")
        assert {k: v.tolist() for k, v in weights.items()} == {"one": [1, 1], "two": [0, 1, 2]}
        assert hub.weights_digest("hf://own/net@v1") == hashlib.sha256(ONE).hexdigest()
        go_offline()
    with pytest.raises(UserError, match=r"Could not reach.*HF_HOME"):
        hub.find("own/net", "tokenizer.json")


@pytest.mark.parametrize(
    "source, told",
    [
        ("own/absent", "has no model own/absent"),
        ("own/gated", "is gated"),
        ("own/pickled", r"\.bin file"),
        ("hf://own/net@v9", "no revision v9"),
        ("net", "neither a folder nor a hub name"),
    ],
)
def test_each_failure_has_its_own_message(go_offline, source, told):
    with pytest.raises(UserError, match=told):
        hub.read_weights(source)


def test_a_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    hashed, file_digest = [], storage.file_digest
    monkeypatch.setattr(storage, "file_digest", lambda p: hashed.append(p) or file_digest(p))
    for content in (ONE, TWO):
        (tmp_path / hub.WEIGHTS).write_bytes(content)
        for _ in range(2):
            hub._digest_once.cache_clear()  # As in another process.
            assert hub.weights_digest(str(tmp_path)) == hashlib.sha256(content).hexdigest()
    assert len(hashed) == 2
    assert hub.revision(str(tmp_path)) is None


@pytest.mark.parametrize("index", [[], {"weight_map": {}}, {"weight_map": {"x": "../other"}}])
def test_a_bad_list_of_shards_is_refused(tmp_path, index):
    storage.write_json(tmp_path / hub.SHARDS, index)
    with pytest.raises(UserError, match="does not list shards"):
        hub.read_weights(str(tmp_path))


def test_a_hub_name_is_one_of_our_models_or_a_plain_smolvlm(go_offline, monkeypatch):
    folders = {"own/ours": manifest.STARTERS / "narrative", "own/plain": smolvlm_tiny.folder()}
    for name, folder in folders.items():
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        monkeypatch.setitem(MODELS, name, {NEW: files})
    with pytest.raises(UserError, match=r"own/net has no model\.json, and no task can use it"):
        load_model("hf://own/net")
    for _ in range(2):
        ours, plain = load_model("hf://own/ours"), load_model("hf://own/plain@main")
        assert ours.stored_part("answers").variables["params"]
        assert plain.stored_part("vlm").task.source == f"hf://own/plain@{NEW}"
        go_offline()
