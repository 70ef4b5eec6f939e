"""A stand-in for gcloud. Its workers are folders, in which a real shell runs the commands.

$FAKE_CLOUD holds a file for each resource, whose lines are the states that it will report in
turn, and calls.jsonl. A line of `outages` names a command that fails once.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

MACHINE = "machine-type! image-family image-project maintenance-policy boot-disk-size scopes "
MACHINE += "provisioning-model instance-termination-action service-account"
TPU = "zone! accelerator-type! spot service-account"
# Flags as Google's reference and TPU guides give them; ! marks those that we cannot do without.
COMMANDS = {
    "tpus tpu-vm create": f"{TPU} version!",
    "tpus tpu-vm delete": "zone!",
    "tpus tpu-vm list": "zone! format!",
    "tpus tpu-vm ssh": "zone! worker! command! ssh-flag",
    "tpus tpu-vm scp": "zone! worker!",
    "tpus queued-resources create": f"{TPU} node-id! runtime-version!",
    "tpus queued-resources delete": "zone! force!",
    "tpus queued-resources list": "zone! format!",
    "instances create": f"zone! {MACHINE}",
    "instances delete": "zone!",
    "instances list": "zones! format!",
    "ssh": "zone! command! ssh-flag",
    "scp": "zone!",
    "instance-templates create": MACHINE,
    "instance-templates delete": "",
    "instance-templates list": "format!",
    "resource-policies create workload-policy": "region! type! accelerator-topology!",
    "resource-policies delete": "region!",
    "resource-policies list": "filter format!",
    "instance-groups managed create": "zone! size! template! target-size-policy-mode! "
    "default-action-on-vm-failure! workload-policy!",
    "instance-groups managed delete": "zone!",
    "instance-groups managed list": "zones! format!",
    "instance-groups managed list-instances": "zone! format!",
}
NEW_STATES = {
    "tpus tpu-vm": "READY",
    "tpus queued-resources": "WAITING_FOR_RESOURCES\nPROVISIONING\nACTIVE",
    "instances": "STAGING\nRUNNING",
    "instance-groups managed": "PENDING\nRUNNING",
}
CLOUD = Path(os.environ["FAKE_CLOUD"])
WORKERS = int(os.environ["FAKE_WORKERS"])


def parse(argv):
    words = [word for word in argv if not word.startswith("--")]
    flags = dict(word[2:].partition("=")[::2] for word in argv if word.startswith("--"))
    line = " ".join(words) + " "
    command = next(name for name in COMMANDS if line.startswith(f"compute {name} "))
    known = [*COMMANDS[command].split(), "project!", "quiet!"]
    assert flags.keys() <= {name.rstrip("!") for name in known}, flags
    assert flags.keys() >= {name[:-1] for name in known if name.endswith("!")}, flags
    return command, words[1 + len(command.split()) :], flags


def next_state(resource):
    state, *later = resource.read_text().split()
    if later:
        resource.write_text("\n".join(later))
    return state


def homes(target, flags):
    if not (CLOUD / "workers").exists():
        sys.exit("ERROR: the machine was not found")
    worker = flags.get("worker") or target.partition("-")[2] or "0"
    return [CLOUD / "workers" / str(n) for n in range(WORKERS) if worker in ("all", str(n))]


def ssh(target, flags):
    """gcloud runs a command again if its connection drops, which `twice` stands for."""
    status = 0
    for home in homes(target, flags) * (2 if (CLOUD / "twice").exists() else 1):
        print("Using ssh batch size of 1.", flush=True)
        environment = {**os.environ, "HOME": str(home)}
        status |= subprocess.call(["sh", "-c", flags["command"]], cwd=home, env=environment)
    return status


def manage(command, flags):
    kind, _, verb = command.removesuffix(" workload-policy").rpartition(" ")
    resource = CLOUD / kind
    if verb == "list":
        print("pod-of-a-colleague\tPREEMPTED")
        if resource.exists():
            print("pod", "pod" if "managed" in kind else next_state(resource), sep="\t")
    elif resource.exists() == (verb == "create"):
        sys.exit(f"ERROR: cannot {verb} {kind}")
    elif verb == "create":
        resource.write_text(NEW_STATES.get(kind, "pod"))
        for number in range(WORKERS if kind in NEW_STATES else 0):
            (CLOUD / "workers" / str(number)).mkdir(parents=True)
    elif verb == "delete":
        resource.unlink()
        if kind in NEW_STATES:
            shutil.rmtree(CLOUD / "workers")
    elif "instanceStatus" in flags["format"]:
        print(next_state(resource), *["RUNNING"] * (WORKERS - 1), sep="\n")
    else:
        print(*(f"pod-{number}" for number in range(WORKERS)), sep="\n")


def list_objects(url):
    if url.split("/")[2] not in ("bucket", "empty"):
        sys.exit(f"ERROR: (gcloud.storage.ls) {url} not found: 404.")
    if url not in ("gs://bucket", "gs://bucket/my data/"):
        sys.exit("ERROR: (gcloud.storage.ls) One or more URLs matched no objects.")


def main(argv):
    if argv[:3] == ["storage", "rsync", "--recursive"]:
        Path(argv[4]).write_text(argv[3])
        return 0
    if argv[:2] == ["storage", "ls"]:
        return list_objects(argv[2])
    command, names, flags = parse(argv)
    with (CLOUD / "calls.jsonl").open("a") as file:
        file.write(json.dumps([command, flags]) + "\n")
    outages = (CLOUD / "outages").read_text().splitlines()
    if command in outages:
        outages.remove(command)
        (CLOUD / "outages").write_text("\n".join(outages))
        if command == "instances list":  # It only warns, and lists nothing.
            return print("WARNING: Some requests did not succeed.\n - Try later", file=sys.stderr)
        sys.exit("ERROR: try again later")
    if command.endswith("ssh"):
        return ssh(names[0], flags)
    if command.endswith("scp"):
        for home in homes(names[1].removesuffix(":"), flags):
            shutil.copy(names[0], home)
        return 0
    return manage(command, flags)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
