"""The one stopwatch, for both sides. It needs nothing outside the standard library."""

import math
import statistics
import time

_REST_SECONDS = 0.2  # A side's threads spin for a while after its call.

# The spans in which JAX traced or compiled, as (start, end). They may nest.
compiling = []


def call(work, number):
    """Times `work(number)`, which must finish its work. Time spent compiling is given apart."""
    compiling.clear()
    wall, cpu = time.perf_counter(), time.process_time()
    work(number)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"wall": wall - _covered(compiling), "cpu": cpu, "compiling": _covered(compiling)}


def in_turns(sides, repeats, seconds=math.inf):
    """Gives each side call 0 to warm up, then each call 1, and so on. A side returns a `call`.

    A shared machine's speed drifts within seconds, and this way all sides meet the same drift.
    After the warm-up and two timed turns, no turn starts once `seconds` have been spent.
    """
    calls, deadline = {name: [] for name in sides}, math.inf
    for number in range(1 + repeats):
        for name, side in sides.items():
            time.sleep(_REST_SECONDS)
            calls[name].append(side(number))
        if not number:
            deadline = time.monotonic() + seconds
        elif number >= 2 and time.monotonic() > deadline:
            break
    return {name: _summary(made) for name, made in calls.items()}


def _summary(calls):
    walls = [made["wall"] for made in calls[1:]]
    return {
        "seconds": statistics.median(walls),
        "each": walls,
        "busy_cores": statistics.median(
            made["cpu"] / (made["wall"] + made["compiling"]) for made in calls[1:]
        ),
        "compile_seconds": sum(made["compiling"] for made in calls),
    }


def _covered(spans):
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
