"""Times the HTTP API with one visitor, then with eight at once, and checks their answers.

    python benchmarks/visitors.py [--model=DIR]... [--photos=DIR] [--rounds=1] [--chat_only]

Each visitor has a photo of their own, and sends a request as soon as the last is answered. A chat
has three turns. A narrative is asked for once with no answer and once with one. Without --photos,
the photos are crops of the sample. The models are loaded again for each pass, so that the second
gains nothing from what they remember of the first.
"""

import argparse
import functools
import io
import os
import pathlib
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import requests
from PIL import Image

from imagechat_jax.core import network
from imagechat_jax.web import server
from imagechat_jax.web.service import SAMPLE_PHOTO, Service

VISITORS = 8
Post = Callable[..., Any]


def chat(model: str, style: str | None, post: Post) -> None:
    history: list[str] = []
    for said in ("What do you like about it?", "Would you go there?", "Thank you."):
        history += [post("chat", model=model, style=style, history=history)["reply"], said]


def narrate(post: Post) -> None:
    post("narrate")
    asked = post("question")
    post("narrate", question=asked["question"], answer=[*asked["choices"], "the sky"][0])


def visit(url: str, script: Callable[[Post], None], photo: bytes) -> tuple[list[Any], list[float]]:
    """Returns a visitor's answers, and the seconds that each took."""
    answers, seconds = [], []

    def post(route: str, **fields: Any) -> Any:
        start = time.perf_counter()
        response = client.post(f"{url}/api/{route}", fields, files={"photo": photo})
        seconds.append(time.perf_counter() - start)
        if not response.ok:
            sys.exit(response.text)
        answers.append(response.json())
        return answers[-1]

    with requests.Session() as client:
        client.trust_env = False  # No proxy.
        script(post)
    return answers, seconds


def photos(folder: pathlib.Path | None, count: int) -> list[bytes]:
    if folder:
        paths = sorted(folder.glob("*.jpg"))[:count]
        if len(paths) < count:
            sys.exit(f"{folder} needs {count} .jpg files.")
        return [path.read_bytes() for path in paths]
    files = [io.BytesIO() for _ in range(count)]
    with Image.open(SAMPLE_PHOTO) as sample:
        for n, file in enumerate(files):
            sample.crop((n * sample.width // (2 * count), 0, *sample.size)).save(file, "JPEG")
    return [file.getvalue() for file in files]


def timed_pass(args: argparse.Namespace, at_once: int) -> dict[str, tuple[Any, Any, float]]:
    """Returns each script's answers, the seconds that each took, and the requests a second."""
    files, service = photos(args.photos, VISITORS * args.rounds), Service(args.model)
    service.warm_up()
    scripts: dict[str, Callable[[Post], None]] = {
        f"Chat, {name}": functools.partial(chat, name, next(iter(bot.styles), None))
        for name, bot in service.chatbots.items()
    }
    if service.narrates and not args.chat_only:
        scripts["Narrate"] = narrate
    found = {}
    with server.running(service, network.listen()) as url, ThreadPoolExecutor(at_once) as pool:
        for name, script in scripts.items():
            one = functools.partial(visit, url, script)
            one(SAMPLE_PHOTO.read_bytes())  # Compiles what warming up did not.
            start = time.perf_counter()
            answers, seconds = zip(*pool.map(one, files), strict=True)
            found[name] = answers, seconds, np.size(seconds) / (time.perf_counter() - start)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--photos", type=pathlib.Path)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--chat_only", action="store_true")
    args = parser.parse_args()
    alone, together = timed_pass(args, 1), timed_pass(args, VISITORS)
    print(f"One visitor / eight at once, on {os.cpu_count()} cores.\n")
    print("| | Same answers | Median seconds | 95th percentile | Requests a second |")
    print("|---|---|---|---|---|")
    for name in alone:
        answers, seconds, rates = zip(alone[name], together[name], strict=True)
        same = f"{sum(a == b for a, b in zip(*answers, strict=True))} of {len(answers[0])} visits"
        pairs = *np.percentile(seconds, [50, 95], axis=(1, 2)), rates
        print(f"| {name} | {same} | {' | '.join(f'{a:.2f} / {b:.2f}' for a, b in pairs)} |")
    if any(alone[name][0] != together[name][0] for name in alone):
        sys.exit("An answer differs from the one that the visitor got alone.")


if __name__ == "__main__":
    main()
