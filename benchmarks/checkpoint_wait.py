"""How long the training loop waits for checkpoints, at an accelerator's pace and a slow bucket.

    python benchmarks/checkpoint_wait.py

The loop, the checkpoint code and Google's client are the real ones, and the state has the arrays
of `retrieval:paper`, filled at random. The rest is simulated: a step sleeps, the arrays lie on
the CPU, and the bucket is a process on loopback that limits the rate and keeps only checksums.
The baseline makes each checkpoint that is due and waits until it is whole.

A row times one cycle, from the start of a checkpoint to the start of the next. The script exits
with 1 if the loop waits for 3% of it. It needs 5 GB of memory.
"""

import argparse
import base64
import contextlib
import functools
import http.server
import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c
import jax
import numpy as np

import imagechat_jax
from imagechat_jax.core import allocator
from imagechat_jax.core.folders.bucket import BucketFolder
from imagechat_jax.systems.retrieval.task import Retrieval
from imagechat_jax.training import loop, step

WORDS, TARGET = 46_371, 0.03
QUIET_SECONDS = 1  # Of steps before the first checkpoint, which give the undisturbed rate.
LONGEST_SECONDS = 32  # A longer cycle is cut short, which overstates its share of waiting.


class SlowBucket(http.server.BaseHTTPRequestHandler):
    """Cloud Storage's uploads, listing and deletion. All uploads share one link."""

    def log_message(self, *_):
        pass

    def serve(self):
        server, url = self.server, urlsplit(self.path)
        query, name = dict(parse_qsl(url.query)), unquote(url.path.partition("/o/")[2])
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(server.latency)
        with server.link:
            server.hurry.wait(len(body) / server.rate)
        if query.get("uploadType") == "resumable":
            name = json.loads(body)["name"]
            server.begun[name] = google_crc32c.Checksum(), 0
            self.answer({}, Location=f"http://{self.headers['Host']}{url.path}/{name}")
        elif query.get("uploadType") == "multipart":
            _, about, content, _ = body.split(body[: body.index(b"\r\n")])
            name = json.loads(about.partition(b"\r\n\r\n")[2])["name"]
            content = content.partition(b"\r\n\r\n")[2][:-2]
            self.store(name, google_crc32c.Checksum(content), len(content))
        elif self.command == "PUT":
            checksum, size = server.begun[name]
            checksum.update(body)
            server.begun[name] = checksum, (size := size + len(body))
            if size < int(self.headers["Content-Range"].partition("/")[2]):
                self.answer({}, 308, Range=f"bytes=0-{size - 1}")
            else:
                self.store(name, checksum, size)
        elif self.command == "DELETE":
            self.answer(server.objects.pop(name))
        else:
            self.list(query.get("prefix", ""), query.get("delimiter"))

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def store(self, name, checksum, size):
        crc = base64.b64encode(checksum.digest()).decode()
        self.server.objects[name] = {"name": name, "size": size, "crc32c": crc}
        self.answer(self.server.objects[name])

    def list(self, prefix, delimiter):
        names = [name for name in sorted(self.server.objects) if name.startswith(prefix)]
        deeper = {name for name in names if delimiter and delimiter in name[len(prefix) :]}
        prefixes = {name[: name.index(delimiter, len(prefix)) + 1] for name in deeper}
        items = [self.server.objects[name] for name in names if name not in deeper]
        self.answer({"items": items, "prefixes": sorted(prefixes)})

    def answer(self, body, status=200, **headers):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)


def start_bucket(options):
    """Returns an event that lifts the limit. The server's own process spares the loop's GIL."""
    context = multiprocessing.get_context("fork")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), SlowBucket)
    server.socket.listen(64)
    server.objects, server.begun, server.link = {}, {}, threading.Lock()
    server.rate, server.latency = options.megabytes_a_second * 1e6, options.latency_ms / 1e3
    server.hurry = context.Event()
    context.Process(target=server.serve_forever, daemon=True).start()
    os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{server.server_port}"
    os.environ["no_proxy"] = "127.0.0.1"
    return server.hurry


class CycleEnded(Exception):
    pass


class TimedTrainer(loop.Trainer):
    """Runs from one checkpoint to the next, and adds up the time in the loop's calls for them."""

    def measure(self, initial, options, is_blocking, hurry):
        self.is_blocking, self.hurry = is_blocking, hurry
        self.steps, self.began, self.whole, self.waited = [], None, None, 0.0

        def sleeping_step(state, frozen, batch):
            if not self.steps:  # Adam's moments begin as zeros, which would compress to nothing.
                state = jax.device_put(filled(state))
                step.is_finite(state).block_until_ready()  # Compiling is left out.
            self.steps.append(time.monotonic())
            if self._checkpoints.saved_step and not self.whole:
                self.whole = self.steps[-1] - self.began
            time.sleep(options.step_ms / 1e3)
            return state, {"loss": np.float32(1)}

        hurry.clear()
        patched = mock.patch.object(step, "make_step", lambda *_: sleeping_step)
        with patched, contextlib.suppress(CycleEnded):
            self.run(initial)
        before = sum(moment < self.began for moment in self.steps)
        cycle = self.steps[-1] - self.began
        return self.waited / cycle, {
            "Waiting": f"{self.waited:.2f} s, {self.waited / cycle:.1%}",
            "Whole after": f"{self.whole:.0f} s" if self.whole else "later",
            "Timed for": f"{cycle:.0f} s",
            "Steps a second": f"{(len(self.steps) - before) / cycle:.0f}",
            "With no checkpoint": f"{before / (self.began - self.steps[0]):.0f}",
        }

    def timed(self, call, *arguments):
        began, before = time.monotonic(), self.waited  # Calls may nest.
        result = call(*arguments)
        if self.began:
            self.waited = before + time.monotonic() - began
        return result

    def _start(self, variables):
        super()._start(variables)
        self._checkpoints.poll = functools.partial(self.timed, self._checkpoints.poll)

    def _may_save(self):
        if not self.began:
            return time.monotonic() > self.steps[0] + QUIET_SECONDS
        is_late = not self.is_blocking and time.monotonic() > self.began + LONGEST_SECONDS
        if self.timed(super()._may_save) or is_late:
            self.hurry.set()
            raise CycleEnded
        return False

    def _save(self, curves):
        self.began = time.monotonic()
        self.timed(super()._save, curves)
        if self.is_blocking:
            self.timed(self._checkpoints.wait)


@functools.cache
def noise():
    return np.random.default_rng(0).standard_normal(1 << 24, np.float32)


def filled(tree):
    return jax.tree.map(lambda x: np.asarray(noise()[: x.size], x.dtype).reshape(x.shape), tree)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--step_ms", type=float, default=2, help="2 is 250,000 examples a second.")
    parser.add_argument("--megabytes_a_second", type=float, default=50, help="Of all uploads.")
    parser.add_argument("--latency_ms", type=float, default=50, help="Of each request.")
    options = parser.parse_args()
    hurry = start_bucket(options)  # Before JAX starts its threads, which a fork would break.
    allocator.reuse_freed_memory()  # As `imagechat train` does.

    config = imagechat_jax.load_config("retrieval:paper")
    config.train.steps = 10**7
    task = Retrieval.for_compiling(config, WORDS)
    shapes = jax.eval_shape(task.module.init, jax.random.key(0), task.blank_batch(2))
    examples = imagechat_jax.Examples({"nothing": np.zeros(356_000, np.int8)})
    rows = {}
    for name, is_blocking in {"Blocking": True, "In the background": False}.items():
        task.config.train.pace_checkpoints = not is_blocking
        with tempfile.TemporaryDirectory() as copy:
            workdir = BucketFolder(f"gs://stand-in/{len(rows)}", Path(copy))
            trainer = TimedTrainer(task, examples, None, workdir, "retrieval")
            share, rows[name] = trainer.measure(lambda: filled(shapes), options, is_blocking, hurry)
    size = sum(leaf.nbytes for leaf in jax.tree.leaves((trainer._state, trainer._best)))
    print(f"A checkpoint of {size / 1e6:.0f} MB is due each {config.train.checkpoint_every} steps.")
    columns = ["Saving", *rows["Blocking"]]
    lines = [[name, *row.values()] for name, row in rows.items()]
    for line in (columns, ["---"] * len(columns), *lines):
        print(f"| {' | '.join(line)} |")
    return int(share >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
