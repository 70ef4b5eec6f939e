"""Times a starter from a cold start, with its pretrained weights already fetched.

    python benchmarks/first_minute.py PHOTO [--model=MODEL]
    python benchmarks/first_minute.py PHOTO PHOTO... --job=chat|narrate

The first times the companion, and the second the retrieval or the narrative starter. The job runs
in a fresh process with empty caches. It exits with 1 if a target is missed.
"""

import argparse
import collections
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import imagechat_jax

SAID = ["I took it last summer.", "Would you like to go there?", "Why do you say that?"]
FIRST, LATER, STORY = "First words after starting", "First words of a later reply", "A narrative"


# Each job yields the name of the step that it has just finished, or "" for one that is not timed.
def companion(photos, model):
    talk = imagechat_jax.Conversation(photos[0], "Witty", model=model)
    # A reply to sad news is shown a sentence at a time, so it is the slowest.
    for said in [None, "What is in the background?", *SAID, "My dog died last week."]:
        pieces = talk.stream(said)
        next(piece for piece in pieces if piece.strip())
        yield LATER if said else FIRST
        list(pieces)
        yield ""
    talk.narrate()
    yield STORY


def chat(photos, model):
    bot, step = imagechat_jax.Chatbot(model), FIRST
    for photo in photos:
        history = []
        for said in SAID:
            history += [bot.reply(photo, "Witty", history).text, said]
            yield step
            step = LATER


def narrate(photos, model):
    narrator = imagechat_jax.Narrator(model)
    for number, photo in enumerate(photos):
        narrator.narrate(photo)
        yield STORY if number else FIRST


# Each job's model, the most seconds for each step, and the most gigabytes.
JOBS = {
    "companion": (companion, "starter:companion", {FIRST: 20, LATER: 2, STORY: 10}, 3.5),
    "chat": (chat, "starter:retrieval", {FIRST: 20, LATER: 0.5}, 3),
    "narrate": (narrate, "starter:narrative", {STORY: 5}, 3),
}


def measure(steps, start):
    """Returns the seconds that each step took each time, and the peak memory in gigabytes."""
    seconds = collections.defaultdict(list)
    for step in steps:
        seconds[step].append(time.time() - start)
        start = time.time()
    seconds.pop("", None)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def report(seconds, peak, targets, most_gigabytes):
    """Prints the table, and returns whether a target was missed."""
    print("| What | Median | Worst | Target |\n|---|---|---|---|")
    for step, own in seconds.items():
        target = f"{targets[step]} s" if step in targets else ""
        print(f"| {step} | {statistics.median(own):.2f} s | {max(own):.2f} s | {target} |")
    print(f"| Peak memory | | {peak:.2f} GB | {most_gigabytes} GB |")
    is_slow = any(took > most for step, most in targets.items() for took in seconds.get(step, ()))
    return is_slow or peak > most_gigabytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", nargs="+")
    parser.add_argument("--job", choices=JOBS, default="companion")
    parser.add_argument("--model", help="in place of the job's starter")
    parser.add_argument("--cache", help="a folder to keep the caches in, to time a second start")
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    job, starter, *limits = JOBS[arguments.job]
    if arguments.started:
        steps = job(arguments.photos, arguments.model or starter)
        print(json.dumps(measure(steps, arguments.started)))
        sys.exit()
    with tempfile.TemporaryDirectory() as empty:
        env = {**os.environ, "IMAGECHAT_CACHE": arguments.cache or empty}
        env.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [sys.executable, *sys.argv, f"--started={time.time()}"]
        output = subprocess.check_output(command, env=env)
    sys.exit(int(report(*json.loads(output), *limits)))
