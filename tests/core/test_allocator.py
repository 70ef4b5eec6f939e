import os
import platform
import subprocess
import sys

import pytest

# Prints the page faults of a warmed-up call that needs over 100 MB of temporaries.
PROGRAM = """
import resource, sys
import jax, jax.numpy as jnp
from imagechat_jax.cli import main

if sys.argv[1:]:
    main.run(sys.argv[1:])
work, x = jax.jit(lambda x: (jnp.tanh(x @ x.T) @ x).sum()), jnp.ones((6000, 64))
for _ in range(4):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    work(x).block_until_ready()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def page_faults(*command):
    env = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "LD_PRELOAD": ""}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *command], env=env)
    return int(printed.split()[-1])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_a_command_keeps_a_calls_memory_for_the_next():
    if (untuned := page_faults()) < 2000:
        pytest.skip("this system's huge pages leave few faults to save")
    assert page_faults("train") < untuned / 10  # It lacks its flags, so it trains nothing.
