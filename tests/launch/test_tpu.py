import os
import shlex
import signal
import subprocess

import pytest

KINDS = ["tpu-vm", "queued", "gce", "gce-slice"]
TRAIN = ("train", "--workdir=gs://bucket/run")
# It runs until it is told to stop, or until its worker or its test is gone.
UNTIL_STOPPED = """trap 'echo saved; exit 143' TERM
echo training on $HOME
for _ in $(seq 3000); do [ -e arguments ] && [ ! -e "$FAKE_CLOUD/end" ] || break; sleep 0.1; done"""


def wait_for_job(pod):
    for worker in range(pod.workers):
        subprocess.run(["flock", pod.file(worker, "job/lock"), "true"], check=True, timeout=300)


def leftovers(pod):
    return {path.name for path in pod.path.iterdir()} - {"calls.jsonl", "outages", "starts"}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind != "queued")) for kind in KINDS]
)
def test_a_machine_from_creation_to_deletion(cloud, kind, awkward):
    pod = cloud(kind, "SPOT=yes DATA='gs://bucket/my data' CREATE_FLAGS=('--service-account=a b')")
    pod("create")
    asked = pod.calls("create")[0]
    assert "spot" in asked or asked["provisioning-model"] == "SPOT"
    assert asked["service-account"] == "a b"
    assert "setup action" in pod("run", *TRAIN, status=2)
    pod("setup")
    pod.job("echo $IMAGECHAT_ACCELERATOR > asked")
    pod("run", *TRAIN, *awkward)
    wait_for_job(pod)
    for worker in range(pod.workers):
        given = pod.file(worker, "arguments").read_text().split("\0")[:-1]
        assert given == [*TRAIN, *awkward, *["--distributed"] * (pod.workers > 1)]
        assert pod.file(worker, "data").read_text() == "gs://bucket/my data"
        assert pod.file(worker, "asked").read_text() == "tpu\n"
        assert not pod.file(worker, "secret.env").exists()
    assert pod("status") == "pod is ready.\n" + "exited 0\n" * pod.workers
    pod("delete")
    assert not leftovers(pod)


@pytest.mark.parametrize("kind", KINDS)
def test_a_dry_run_prints_commands_and_runs_none(cloud, kind, awkward):
    pod = cloud(kind, "DELETE_AT_END=yes")
    for action in ("create", "setup", "status", "logs", "stop", "delete"):
        assert pod(action, dry=True).startswith("gcloud compute ")
    assert "ssh" in pod("logs", str(pod.workers - 1), dry=True)
    for action in ("run", "watch"):
        words = shlex.split(pod(action, *TRAIN, *awkward, dry=True))
        (command,) = (word for word in words if "worker.sh start" in word)
        assert shlex.split(command)[4:] == [*TRAIN, *awkward]
    assert {"create", "scp", "delete"} <= set(words)
    assert not pod.calls()


@pytest.mark.parametrize(
    ("kind", "settings", "resource", "state"),
    [
        ("gce", "", "instances", "TERMINATED"),
        ("gce", "SPOT=yes", "instances", "SUSPENDED"),
        ("gce-slice", "", "instance-groups managed", "STOPPED"),
        ("tpu-vm", "SPOT=yes", "tpus tpu-vm", "STOPPED"),
    ],
)
def test_a_machine_that_its_owner_stopped_is_not_deleted(cloud, kind, settings, resource, state):
    pod = cloud(kind, settings)
    (pod.path / resource).write_text(state)
    for action in (["create"], ["watch", *TRAIN]):
        assert "may hold your files" in pod(*action, status=2)
    assert not pod.calls("delete")


def test_a_dry_run_names_a_single_instance_whatever_hosts_says(cloud):
    assert "ssh pod " in cloud("gce", "HOSTS=4")("logs", dry=True)


@pytest.mark.slow
def test_a_job_starts_once_and_can_be_followed_and_stopped(cloud):
    pod = cloud()
    pod.job(UNTIL_STOPPED)
    pod("create")
    pod("setup")
    (pod.path / "twice").touch()
    pod("run", *TRAIN)
    (pod.path / "twice").unlink()
    for action in (["run", *TRAIN], ["setup"], ["watch", *TRAIN, "--other"]):
        assert "Stop it first" in pod(*action, status=2)
    with pod.start("pod.env", "logs", "1") as follower:
        line = next(line for line in follower.stdout if line.startswith("training on"))
        os.killpg(follower.pid, signal.SIGTERM)
    assert line.endswith("workers/1\n")
    pod("stop")
    assert pod("status").count("exited 143") == pod.starts == 2
    assert "saved" in pod.file(0, "job/log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "resource", "state"),
    [
        ("tpu-vm", "tpus tpu-vm", "PREEMPTED"),
        ("queued", "tpus queued-resources", "SUSPENDING SUSPENDED"),
        ("gce", "instances", "STOPPING TERMINATED"),
        ("gce-slice", "instance-groups managed", "TERMINATED"),
    ],
)
def test_watch_restarts_the_same_code_after_a_preemption(cloud, kind, resource, state):
    pod = cloud(kind, "SPOT=yes DELETE_AT_END=yes")
    pod.job(f"""[ -s setup.cfg ] && exit 2
        mkdir "$FAKE_CLOUD/../first-life-of-${{HOME##*/}}" || exit 0
        {UNTIL_STOPPED}""")
    with pod.start("pod.env", "watch", *TRAIN) as watcher:
        next(line for line in watcher.stdout if "is running" in line)
        (pod.checkout / "setup.cfg").write_text("edited since")
        (pod.path / "next").write_text(state)
        (pod.path / "next").replace(pod.path / resource)
        output = watcher.stdout.read()
    assert watcher.returncode == 0, output
    assert "pre-empted" in output
    assert len(pod.calls(f"{resource} create")) == 2
    assert pod.starts == 2 * pod.workers
    assert not leftovers(pod)


@pytest.mark.slow
def test_watch_outlasts_failures_of_gcloud_and_deletes_nothing(cloud):
    pod = cloud()
    pod.fail(*(f"tpus tpu-vm {verb}" for verb in ("list", "create", "create", "ssh", "scp")))
    assert "may still be billed" in pod("watch", *TRAIN)
    assert pod.starts == 2
    assert not pod.calls("delete")


@pytest.mark.slow
def test_watch_takes_over_a_running_job_of_the_same_command(cloud):
    pod = cloud("gce")
    pod.job(UNTIL_STOPPED)
    for action in (["create"], ["setup"], ["run", *TRAIN]):
        pod(*action)
    with pod.start("pod.env", "watch", *TRAIN) as watcher:
        assert "is running" in watcher.stdout.readline()
        (pod.path / "end").touch()
        assert "has finished" in watcher.stdout.read()
    assert pod.starts == 1


@pytest.mark.slow
def test_watch_stops_the_other_workers_before_it_restarts_a_crashed_one(cloud):
    pod = cloud()
    pod.job(f"""mkdir once || exit 0
        [ "${{HOME##*/}}" = 1 ] && exit 134
        {UNTIL_STOPPED}""")
    assert "exited 134" in pod("watch", *TRAIN)
    assert "exit status 143" in pod.file(0, "job/log").read_text()
    assert pod.starts == 4


@pytest.mark.slow
@pytest.mark.parametrize(("status", "starts"), [(2, 2), (1, 4)])
def test_watch_ends_at_a_mistake_or_at_repeated_crashes(cloud, status, starts):
    pod = cloud("gce", "DELETE_AT_END=yes")
    pod.job(f"echo the cause; exit {status}")
    assert "the cause" in pod("watch", *TRAIN, status=status)
    assert pod.starts == starts
    assert not leftovers(pod)


@pytest.mark.parametrize(
    ("kind", "resource", "state"),
    [
        ("tpu-vm", "tpus tpu-vm", "UNKNOWN"),
        ("tpu-vm", "tpus tpu-vm", "REPAIRING"),
        ("queued", "tpus queued-resources", "SUSPENDING"),
        ("gce", "instances", "A_STATE_OF_A_LATER_RELEASE"),
        ("gce-slice", "instance-groups managed", "STAGING"),
    ],
)
def test_watch_leaves_a_state_that_lasts(cloud, kind, resource, state):
    pod = cloud(kind, f"MAX_FAILURES=1 DELETE_AT_END={'no' if state == 'UNKNOWN' else 'yes'}")
    (pod.path / resource).write_text(state)
    (pod.path / "workers").mkdir()
    assert "Gave up" in pod("watch", *TRAIN, status=1)
    assert not leftovers(pod)


def test_create_waits_in_a_queue_without_limit_and_elsewhere_not(cloud):
    pod = cloud("queued", "MAX_FAILURES=1")
    resource = pod.path / "tpus queued-resources"
    resource.write_text("ACCEPTED " + "WAITING_FOR_RESOURCES " * 3 + "ACTIVE")
    pod("create")
    resource.write_text("DELETING")
    assert "may be billed" in pod("create", status=2)


def test_a_list_that_only_warns_is_not_taken_for_an_absent_machine(cloud):
    pod = cloud("gce")
    pod.fail("instances list")
    assert "Try later" in pod("create", status=1)
    assert not pod.calls("create")


@pytest.mark.slow
def test_watch_gives_up_on_an_installation_that_keeps_failing(cloud, program):
    pod = cloud("gce", "DELETE_AT_END=yes")
    program("uv", "echo no such package; exit 1")
    output = pod("watch", *TRAIN, status=1)
    assert output.count("no such package") == 4 and "failed 4 times" in output
    assert not leftovers(pod)


def test_watch_gives_up_on_a_machine_that_never_comes(cloud):
    pod = cloud("gce-slice", "MAX_FAILURES=2 DELETE_AT_END=yes")
    pod.fail(*["instance-groups managed create"] * 3)
    assert "Gave up after 2 failures" in pod("watch", *TRAIN, status=1)
    assert len(pod.calls("managed create")) == 2
    assert not leftovers(pod)


@pytest.mark.parametrize(
    ("settings", "argv", "message"),
    [
        ("NAME=", ["create"], "NAME is ''"),
        ("NAME=$'pod\\r'", ["create"], "NAME is $'pod\\r'"),
        ("KIND=gpu", ["create"], "make KIND one of"),
        ("SPOT=true", ["create"], "make SPOT yes or no"),
        ("DATA=/home/me/data", ["setup"], "gs://BUCKET/DIR"),
        ("ACCELERATOR=v5e-8", ["create"], "v5litepod-N"),
        ("KIND=gce-slice ACCELERATOR=ct6e-standard-4t", ["create"], "TOPOLOGY and HOSTS"),
        ("ACCELERATOR=v6e-12", ["create"], "Its sizes are"),
        ("KIND=gce-slice ACCELERATOR=ct6e-standard-4t TOPOLOGY=4x4 HOSTS=2", ["create"], "agree"),
        ("", ["run"], "no action 'run' with 0 arguments"),
        ("", ["logs", "all"], "by its number"),
        ("", ["delete", "--dry-run"], "Put --dry-run first"),
        ("", ["watch", "train", "--workdir=runs/a"], "--workdir=gs://"),
    ],
)
def test_mistakes_are_named_before_any_call(cloud, settings, argv, message):
    pod = cloud("tpu-vm", settings)
    assert message in pod(*argv, status=2)
    assert not pod.calls()


def test_the_example_settings_are_valid(cloud):
    with cloud().start("--dry-run", "launch/example.env", "create") as process:
        assert "--runtime-version=v2-alpha-tpuv5-lite" in process.stdout.read()
    assert process.returncode == 0
