import os
import subprocess
import sys

import jax
import pytest

from imagechat_jax import api
from imagechat_jax.errors import UserError

# The command lacks its flags, so it sets the process up and trains nothing.
PROGRAM = """
import logging, jax
from imagechat_jax.cli import main

logging.basicConfig()
logging.getLogger("imagechat_jax").setLevel(logging.INFO)
main.run(["train"])
jax.monitoring.register_event_listener(lambda event, **_: print(event))
jax.jit(lambda x: x * 2 + 1)(1.0)
"""


@pytest.mark.skipif(os.environ["JAX_PLATFORMS"] != "cpu", reason="needs a machine without one")
@pytest.mark.parametrize(
    ("asked", "remedy"), [("gpu", "[cuda]"), ("tpu", "[tpu]"), ("cuda", "Make it gpu, tpu")]
)
def test_a_job_that_asked_for_an_accelerator_stops(imagechat, monkeypatch, tmp_path, asked, remedy):
    monkeypatch.setenv("IMAGECHAT_ACCELERATOR", asked)
    assert remedy in imagechat("evaluate", "--model=absent", status=2)
    with pytest.raises(UserError, match="IMAGECHAT_ACCELERATOR"):
        api.train("retrieval:smoke", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_command_logs_its_devices_and_keeps_its_programs(tmp_path):
    env = {**os.environ, "IMAGECHAT_CACHE": str(tmp_path), "JAX_NUM_CPU_DEVICES": "2"}
    env |= {"JAX_PLATFORMS": "cpu", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    del env["JAX_COMPILATION_CACHE_DIR"]
    first, second = (
        subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
        for _ in range(2)
    )
    assert f"Devices: 2 x cpu (JAX {jax.__version__})" in first.stderr
    assert "cache_hits" not in first.stdout and "cache_hits" in second.stdout
    assert list((tmp_path / "compiled").iterdir())
