"""The one stopwatch, for both sides. It needs nothing outside the standard library."""

import statistics
import time

# The spans in which JAX traced or compiled, as (start, end). They may nest.
compiling = []


def measure(work, repeats):
    """Calls `work(0)` to warm up, then `work(1)` and so on. Each call must finish its work.

    Time spent compiling is taken out of whichever call it fell in, and is given as a total.
    """
    walls, cpus, compiled = [], [], 0.0
    for number in range(1 + repeats):
        compiling.clear()
        wall, cpu = time.perf_counter(), time.process_time()
        work(number)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        walls.append(wall - _covered(compiling))
        cpus.append(cpu)
        compiled += _covered(compiling)
    return {
        "seconds": statistics.median(walls[1:]),
        "each": walls[1:],
        "cpu_seconds": statistics.median(cpus[1:]),
        "compile_seconds": compiled,
    }


def _covered(spans):
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
