"""Checkpoints of arrays that are split over real processes."""

import json
import shutil

import jax
import numpy as np
import pytest

from imagechat_jax.core import folders, sharding
from imagechat_jax.errors import UserError
from imagechat_jax.training.checkpoints import Checkpoints

# Four devices cut `wide` by columns and three by rows. Three cannot cut `square` or `half`.
STATE = """
import jax.numpy as jnp, numpy as np

def state(step):
    shapes = {"wide": (12, 400), "square": (8, 8), "half": (4, 2), "odd": (5, 3), "bias": (7,)}
    random = np.random.RandomState(step)
    arrays = {name: random.normal(size=shape).astype("f") for name, shape in shapes.items()}
    return arrays | {"half": arrays["half"].astype(jnp.bfloat16)}
"""

HOST = """
import json, sys, threading, time, jax
flags = dict(word.split("=") for word in sys.argv if "=" in word)
hosts = int(flags["--processes"])
jax.distributed.initialize(
    flags["--coordinator"], hosts, me, coordinator_bind_address=flags["--coordinator"],
    cluster_detection_method="deactivate",
)
from imagechat_jax.core import folders, sharding
from imagechat_jax.errors import UserError
from imagechat_jax.training import checkpoint_shards as shards
from imagechat_jax.training.checkpoints import Checkpoints

sharding.wait_for_hosts("joined")
placed = sharding.for_state(state(0), sharding.make_mesh(), True)
target = jax.eval_shape(lambda: state(0))
target = {name: shape.update(sharding=placed[name]) for name, shape in target.items()}
shards._FILE_BYTES, report = 1000, {}

def restored(saver):
    arrays, progress = saver.restore(target)
    for name, expected in state(progress["step"]).items():
        assert arrays[name].sharding == placed[name]
        for shard in arrays[name].addressable_shards:
            np.testing.assert_array_equal(shard.data, expected[shard.index], strict=True)
    return progress["step"]

def save(saver, step):
    saver.save(sharding.to_devices(state(step), placed), {"step": step})

def watched(name, note):
    def method(self, *arguments, method=getattr(shards.Shards, name)):
        note(*arguments)
        return method(self, *arguments)
    setattr(shards.Shards, name, method)
"""

SAVING = """
def write(name, contents):
    if "/shards-" in name:
        assert not is_held or released.wait(120)
        written.append(name.split("/")[-2])
    if "/3/" in name and me == 1:
        raise OSError("worn out")

watched("_write", write)
for place in ("../shared", "own", "gs://stand-in/run"):
    saver, written = Checkpoints(folders.open_folder(place, writing=True), "p"), []
    released, is_held = threading.Event(), place != "own" and me == 1
    save(saver, 1)
    for _ in range(5 * (place != "own")):
        assert not saver.is_ready() and not saver.saved_step
    released.set()
    while not saver.saved_step:
        saver.poll()
    save(saver, 2)
    saver.wait()
    report[place] = {"wrote for": sorted(set(written)), "restored": restored(saver)}
    if place == "../shared":
        try:
            save(saver, 3)
            saver.wait()
        except UserError as error:
            report["failure"] = str(error)
"""

RESTORING = """
for place in ("../shared", "own", "gs://stand-in/run"):
    saver = Checkpoints(folders.open_folder(place, writing=True), "p")
    report[place] = restored(saver)
    save(saver, 5)
    assert restored(saver) == 5
"""

ENDING = """
with open("report.json", "w") as file:
    json.dump(report, file)
sharding.wait_for_hosts("finished")
sys.exit()
"""


@pytest.mark.slow
def test_each_host_stores_its_own_shards_and_other_hosts_restore_them(job, bucket, tmp_path):
    def run(script, processes, devices):
        hosts = job([], processes, devices, before=STATE + HOST + script + ENDING)
        assert not any(host.returncode for host in hosts), "\n".join(h.stderr for h in hosts)
        homes = (tmp_path / f"host{me}" for me in range(processes))
        return [json.loads((home / "report.json").read_text()) for home in homes], hosts[0].stderr

    reports, log = run(SAVING, processes=2, devices=2)
    for me, report in enumerate(reports):
        assert report.pop("failure").startswith("Process 1: worn out")
        assert report == {
            "../shared": {"wrote for": [str(me)], "restored": 2},
            "gs://stand-in/run": {"wrote for": [str(me)], "restored": 2},
            "own": {"wrote for": [] if me else ["0", "1"], "restored": 2},
        }
    assert log.count("Some hosts cannot reach") == 1 and not (tmp_path / "host1/own").exists()
    assert not list(tmp_path.glob("host*/cache/**/shards-*/*/*"))

    exec(STATE, defined := {})
    expected, place = defined["state"](2), sharding.replicated(sharding.make_mesh())
    target = {
        k: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place) for k, x in expected.items()
    }
    for workdir in (tmp_path / "shared", tmp_path / "host0/own", "gs://stand-in/run"):
        alone = Checkpoints(folders.open_folder(workdir), "p")
        np.testing.assert_equal(jax.device_get(alone.restore(target)), (expected, {"step": 2}))
    with pytest.raises(UserError, match="shapes differ at wide"):
        alone.restore(target | {"wide": target["square"]})

    shutil.rmtree(next(tmp_path.glob("host0/own/checkpoints/p/2/shards-*/1")))
    name = max(name for name in bucket.objects if "/2/shards-" in name)
    bucket.objects[name] = bucket.objects[name][0][::-1], 0
    reports, log = run(RESTORING, processes=3, devices=1)
    assert reports == [{"../shared": 2, "own": 1, "gs://stand-in/run": 1}] * 3
    assert log.count("is damaged (shards-") == 2 and "shared/checkpoints/p/3 is damaged" in log
    assert sorted(path.name for path in tmp_path.glob("shared/checkpoints/p/*")) == ["1", "2", "5"]
    assert {name.split("/")[3] for name in bucket.objects} == {"1", "5"}
