import base64
import http.server
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c
import pytest

from imagechat_jax import api

# A bag of words, which compiles quickly. Most tests here share its programs.
QUICK = {
    "model.encoder.layers": 0,
    "inputs.history": False,
    "index_replies": 0,
    "train.steps": 6,
    "train.schedule": "constant",
    "train.warmup": 0.0,
    "train.checkpoint_every": 2,
    "train.pace_checkpoints": False,
    "train.eval_every": 6,
}


@pytest.fixture
def train(smoke, tmp_path):
    def run(changes=(), workdir=tmp_path / "run"):
        return api.train(smoke("retrieval", QUICK | dict(changes)), workdir)

    return run


@pytest.fixture(scope="session")
def train_command():
    def command(changes=()):
        flags = [f"--config.{name}={value}" for name, value in (QUICK | dict(changes)).items()]
        return ["train", "--config=retrieval:smoke", *flags]

    return command


@pytest.fixture(scope="session")
def finished(smoke, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    api.train(smoke("retrieval", QUICK), folder)
    return folder


@pytest.fixture
def unfinished(finished, tmp_path):
    """A run that stopped just after its last checkpoint."""
    ignore = shutil.ignore_patterns("model.json", "*.safetensors")
    return shutil.copytree(finished, tmp_path / "run", ignore=ignore)


@pytest.fixture
def job(tmp_path):
    """Runs a command in real processes on loopback, each in its own folder with its own cache.

    `before` is Python that each process runs first, with its number in `me`.
    """

    def run(argv, processes=2, devices=1, before=""):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        started = []
        for me in range(processes):
            home = tmp_path / f"host{me}"
            home.mkdir(exist_ok=True)
            env = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
            flags = [str(word).format(me=me) for word in (*argv, "--json")]
            if processes > 1:
                env["IMAGECHAT_CACHE"] = str(home / "cache")
                flags += ["--distributed", f"--coordinator={address}"]
                flags += [f"--processes={processes}", f"--process_id={me}"]
            code = f"me = {me}\n{before}\nfrom imagechat_jax.cli import main\nmain.main()"
            with (home / "out").open("w") as out, (home / "err").open("w") as err:
                command = [sys.executable, "-c", code, *flags]
                process = subprocess.Popen(command, cwd=home, env=env, stdout=out, stderr=err)
            started.append((process, home))
        try:
            return [
                subprocess.CompletedProcess(
                    argv, process.wait(1500), (home / "out").read_text(), (home / "err").read_text()
                )
                for process, home in started
            ]
        finally:
            for process, _ in started:
                process.kill()

    return run


class _Storage(http.server.BaseHTTPRequestHandler):
    """The part of Cloud Storage's JSON API that the client uses, for one bucket in memory."""

    def log_message(self, *_):
        pass

    def _serve(self):
        url, objects = urlsplit(self.path), self.server.objects
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not (found := re.search(r"/b/stand-in/o(?:/(.+))?$", url.path)):
            return self._fail(404)
        name = unquote(found[1] or "")
        if query.get("uploadType") == "resumable":
            address = f"http://{self.headers['Host']}{url.path}/{json.loads(body)['name']}"
            return self._answer({}, Location=address)
        if query.get("uploadType") == "multipart":
            _, about, content, _ = body.split(body[: body.index(b"\r\n")])
            name = json.loads(about.partition(b"\r\n\r\n")[2])["name"]
            body = content.partition(b"\r\n\r\n")[2][:-2]
        if not name:
            return self._list(query.get("prefix", ""), query.get("delimiter"))
        generation = str(objects[name][1]) if name in objects else "0"
        if query.get("ifGenerationMatch", generation) != generation:
            return self._fail(412)
        if self.command in ("POST", "PUT"):
            if self.server.refuses(name):
                return self._fail(403)
            objects[name] = body, next(self.server.generations)
            return self._answer(self._describe(name))
        if name not in objects:
            return self._fail(404)
        if self.command == "DELETE":
            del objects[name]
            return self._answer({})
        headers = {"X-Goog-Hash": f"crc32c={self._describe(name)['crc32c']}"}
        return self._answer(objects[name][0], **headers, **{"X-Goog-Generation": generation})

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def _list(self, prefix, delimiter):
        names = [name for name in sorted(self.server.objects) if name.startswith(prefix)]
        deeper = {name for name in names if delimiter and delimiter in name[len(prefix) :]}
        prefixes = {name[: name.index(delimiter, len(prefix)) + 1] for name in deeper}
        items = [self._describe(name) for name in names if name not in deeper]
        self._answer({"items": items, "prefixes": sorted(prefixes)})

    def _describe(self, name):
        content, generation = self.server.objects[name]
        crc = base64.b64encode(google_crc32c.Checksum(content).digest()).decode()
        return {"name": name, "generation": str(generation), "size": len(content), "crc32c": crc}

    def _fail(self, status):
        self._answer({"error": {"code": status, "message": http.HTTPStatus(status).phrase}}, status)

    def _answer(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def bucket(monkeypatch):
    """Serves gs://stand-in on loopback, one request at a time. The client then seeks no login."""
    server = http.server.HTTPServer(("127.0.0.1", 0), _Storage)
    server.socket.listen(64)
    server.objects, server.generations, server.refuses = {}, itertools.count(1), lambda name: False
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
