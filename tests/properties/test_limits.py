"""Input far past a limit is refused in little memory, and below the limits work is linear."""

import gzip
import io
import json
import struct
import subprocess
import sys
import time
import tracemalloc
import zlib

import pytest
from PIL import Image

from imagechat_jax.data import corpus, photo_files
from imagechat_jax.data.dialogues import read_dialogue_file
from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.data.replies import read_replies
from imagechat_jax.data.validation import validate
from imagechat_jax.metrics import captions, replies
from imagechat_jax.text.offensive import is_offensive
from imagechat_jax.text.vocabulary import Tokenizer, Vocabulary, detokenize

# Reads each file with 200 MB more than the imports took, and prints the refusal and its CPU time.
CAPPED = """
import json, resource, sys, time
from pathlib import Path
from imagechat_jax.data.photos import open_photo
from imagechat_jax.data.replies import read_replies
from imagechat_jax.errors import UserError

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        (open_photo if path.endswith(".png") else read_replies)(path)
    except UserError as error:
        print(json.dumps([str(error), time.process_time() - start]))
"""


def gigabyte(start, piece):
    """A gzip file may have many members, so a thousand megabytes take no time to make."""
    return gzip.compress(start) + gzip.compress(piece * (10**6 // len(piece))) * 1000


def png(width, height):
    """Its header alone tells the size."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "PNG")
    small = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


@pytest.mark.skipif(sys.platform != "linux", reason="The cap needs Linux.")
def test_huge_input_is_refused_quickly_under_a_memory_cap(tmp_path):
    files = {
        "text.json.gz": (gigabyte(b'[{"dialog": [[null, "', b"x"), "8,000,000 characters"),
        "text.jsonl.gz": (gigabyte(b'{"dialog": [[null, "', b"x"), "8,000,000 characters"),
        "turns.json.gz": (gigabyte(b'[{"dialog": [', b'[null, "%s"],' % (b"x" * 90)), "8,000,000"),
        "deep.json.gz": (gigabyte(b"", b"["), "nested over 32"),
        "line.txt.gz": (gigabyte(b"", b"x"), "8,000,000 characters"),
        "quote.csv.gz": (gigabyte(b'text\n"', b"x\n"), "not valid CSV"),
        "cells.csv.gz": (gigabyte(b"text,turn\n", b","), "8,000,000 characters"),
        "square.png": (png(11_000, 11_000), "120,000,000 pixels"),
        "strip.png": (png(1, 100_000_000), "100,000 on a side"),
        "allowed.png": (png(10_000, 10_000), "free memory"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", CAPPED, *(str(tmp_path / name) for name in files)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    for line, (name, (_, cause)) in zip(done.stdout.splitlines(), files.items(), strict=True):
        message, seconds = json.loads(line)
        assert name in message and cause in message
        assert seconds < 3, name


def dialogue_file(folder, size, name="train.json"):
    records = (
        {"image_hash": f"p{n}", "dialog": [["Witty", f"Look at {n}!"], [f"Own {n}", f"No, {n}."]]}
        for n in range(size)
    )
    (folder / name).write_text("\n".join(map(json.dumps, records)))
    return folder / name


def dialogues(folder, size):
    path = dialogue_file(folder, size, "train.jsonl")
    return lambda: corpus.from_dialogues(read_dialogue_file(path), 2)


def validation(folder, size):
    dialogue_file(folder, size)
    return lambda: validate(str(folder))


def table(folder, size):
    (folder / "a.csv").write_text("text,turn\n" + "".join(f'"Oh, {n}",1\n' for n in range(size)))
    return lambda: read_replies(folder / "a.csv")


def photo_names(folder, size):
    for n in range(size):
        (folder / f"{n}.jpg").touch()
    return lambda: photo_files.find_photos([str(2 * n) for n in range(size)], [folder])


def pixels(folder, size):
    side = round((1000 * size) ** 0.5)
    Image.linear_gradient("L").resize((side, side)).convert("RGB").save(folder / "a.jpg")
    return lambda: View("crop", 224).pixels(open_photo(folder / "a.jpg"))


def long_texts(folder, size):
    """Runs of one piece are what a regular expression is slow on."""
    texts = [piece * size for piece in ("1", "1.", "a'", "a.", '" ', "a-", " ", "a b ")]

    def work():
        for text in texts:
            detokenize(Tokenizer()(text))
            captions.tokenise(text)
            is_offensive(text)

    return work


def scores(folder, size):
    texts = [f"reply number {n} of {n % 7} kinds" for n in range(size)]

    def work():
        Vocabulary.build(Tokenizer(), texts).encode(texts, 16)
        replies.summary(texts, [[text] for text in texts[::-1]])
        replies.best_constant_reply(texts)

    return work


def cost(work):
    work()  # Imports and caches.
    seconds = []
    for _ in range(3):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


@pytest.mark.slow
@pytest.mark.parametrize(
    "job", [dialogues, validation, table, photo_names, pixels, long_texts, scores]
)
def test_ten_times_the_input_costs_about_ten_times_as_much(tmp_path_factory, job):
    small, large = (cost(job(tmp_path_factory.mktemp("job"), size)) for size in (500, 5000))
    growth = [after / before for before, after in zip(small, large, strict=True)]
    print(f"{job.__name__}: time x{growth[0]:.1f}, memory x{growth[1]:.1f}")
    assert max(growth) < 30  # Quadratic work would give 100.
