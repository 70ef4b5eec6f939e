"""A sweep as it runs on a slice: two real processes on loopback, and a stand-in bucket."""

import json
import runpy
from pathlib import Path

import pytest

_TRAINING = runpy.run_path(str(Path(__file__).parents[1] / "training" / "conftest.py"))
bucket, job = _TRAINING["bucket"], _TRAINING["job"]

ROWS = """from imagechat_jax import load_config
def get_config():
    return load_config("retrieval:smoke")
def sweep(config):
    yield {"init.model": "absent"}
    yield {}
"""


@pytest.mark.slow
def test_two_hosts_sweep_into_a_bucket_and_pass_a_failed_run(job, bucket, imagechat, tmp_path):
    (tmp_path / "rows.py").write_text(ROWS)
    quick = {**_TRAINING["QUICK"], "inputs.photo": False}
    flags = [f"--config.{name}={value}" for name, value in quick.items()]
    workdir = "--workdir=gs://stand-in/sweep"
    lead, other = job(["sweep", "run", f"--config={tmp_path}/rows.py", workdir, *flags])
    assert (lead.returncode, other.returncode, other.stdout) == (2, 2, ""), lead.stderr
    result = json.loads(lead.stdout)
    assert result["failed"] == [0]
    assert [row["seeds"] for row in result["rows"]] == [0, 1]
    assert {"sweep/tables.md", "sweep/plot.png"} <= bucket.objects.keys()
    assert imagechat("sweep", "collect", workdir)["rows"] == result["rows"]
