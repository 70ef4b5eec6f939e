"""Times the retrieval and narrative starters from a cold start, with the backbones already fetched.

    python benchmarks/first_minute.py PHOTO PHOTO...

Each job runs in a fresh process with an empty cache. It exits with 1 if a target is missed.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

SAID = ["I took it last summer.", "Would you like to go there?", "Why do you say that?"]
# For each job: the most seconds to the first result, and for each one after it.
TARGETS = {"chat": (20, 0.5), "narrate": (None, 5)}
MOST_GIGABYTES = 3


def chat(photos):
    import imagechat_jax

    bot = imagechat_jax.Chatbot("starter:retrieval")
    for photo in photos:
        history = []
        for said in SAID:
            history += [bot.reply(photo, "Witty", history).text, said]
            yield


def narrate(photos):
    import imagechat_jax

    narrator = imagechat_jax.Narrator("starter:narrative")
    for photo in photos:
        yield narrator.narrate(photo)


def run_job(job, photos):
    moments = [time.time() for _ in {"chat": chat, "narrate": narrate}[job](photos)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([moments, peak * (1 if sys.platform == "darwin" else 1024) / 1e9]))


def main(photos):
    missed = False
    print("| Job | First result | Each next: median | slowest | Peak memory |\n" + "|---" * 5 + "|")
    for job, (first_target, next_target) in TARGETS.items():
        with tempfile.TemporaryDirectory() as cache:
            command, start = [sys.executable, __file__, f"--job={job}", *photos], time.time()
            output = subprocess.check_output(command, env={**os.environ, "IMAGECHAT_CACHE": cache})
        moments, peak = json.loads(output)
        first, *rest = (b - a for a, b in zip([start, *moments], moments, strict=False))
        print(
            f"| `{job}` | {first:.1f} s | {statistics.median(rest):.2f} s | {max(rest):.2f} s "
            f"| {peak:.1f} GB |"
        )
        missed |= first > (first_target or first) or max(rest) > next_target
        missed |= peak > MOST_GIGABYTES
    return int(missed)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    if sys.argv[1].startswith("--job="):
        run_job(sys.argv[1].removeprefix("--job="), sys.argv[2:])
    else:
        sys.exit(main(sys.argv[1:]))
