#!/usr/bin/env bash
set -euo pipefail

USAGE='Usage: launch/tpu.sh [--dry-run] SETTINGS ACTION

  watch ARGS...  create, setup and run; do so again after each pre-emption, until the job ends
  create         ask for the machine, and wait until it is ready
  setup          install this checkout on every worker, and copy DATA there
  run ARGS...    start imagechat with ARGS on every worker, and return
  status         show the state of the machine and of each worker
  logs [WORKER]  follow the output of a worker (0 by default)
  stop           have the job save and exit
  delete         delete the machine, with its disks

SETTINGS is a copy of launch/example.env. --dry-run checks the job and prints the gcloud
commands, with no cloud account and no data.'

HERE=$(cd "$(dirname "$0")" && pwd)
WORKER=imagechat/launch/worker.sh
SHIPPED=(imagechat_jax configs launch setup.cfg pyproject.toml README.md constraints.txt)
MAX_RESTARTS=3 # On one machine. A job that keeps crashing there will not mend itself.

# shellcheck source=launch/common.sh
source "$HERE/common.sh"
exec 3>&1

read_settings() {
  local setting
  [[ -f $1 ]] || die "$1 is not a file. Copy launch/example.env, edit it and name the copy."
  # Names this common may be in the environment for other reasons, so only the file sets them.
  NAME="" PROJECT="" ZONE="" KIND="" ACCELERATOR="" RUNTIME="" DATA="" TOPOLOGY="" HOSTS=""
  SPOT=no DELETE_AT_END=no CHECK=yes POLL_SECONDS=60 MAX_FAILURES=60 CREATE_FLAGS=()
  # shellcheck source=/dev/null
  source "$(dirname "$1")/$(basename "$1")" # A bare name would be looked up in PATH.
  for setting in NAME PROJECT ZONE KIND ACCELERATOR; do
    [[ ${!setting} =~ ^[a-z][a-z0-9.:-]*$ ]] ||
      die "$1: $setting is $(printf %q "${!setting}"). Use lower-case letters, digits and hyphens."
  done
  for setting in SPOT DELETE_AT_END CHECK; do
    [[ ${!setting} =~ ^(yes|no)$ ]] || die "$1: make $setting yes or no."
  done
  [[ $POLL_SECONDS =~ ^[0-9.]+$ && $MAX_FAILURES =~ ^[1-9][0-9]*$ ]] ||
    die "$1: make POLL_SECONDS and MAX_FAILURES numbers."
  [[ -z $DATA || $DATA == gs://?* ]] || die "$1: make DATA a folder in a bucket, as gs://BUCKET/DIR."
  [[ -f $HERE/kinds/$KIND.sh ]] || die "$1: make KIND one of tpu-vm, queued, gce or gce-slice."
  # shellcheck source=launch/kinds/gce-slice.sh
  source "$HERE/kinds/$KIND.sh"
}

# It is packed once, so that a restart runs the same code even if the checkout has changed.
pack() {
  is_dry || tar -C "$HERE/.." --exclude=__pycache__ -czf "$SCRATCH/imagechat.tgz" "${SHIPPED[@]}"
}

# Prints a line for each worker. gcloud adds lines of its own, which are dropped.
job_states() {
  on_all "if [ -f $WORKER ]; then bash $WORKER status; else echo 'job: not set up'; fi" |
    sed -n 's/^job: //p'
}

install() {
  local unpack="mkdir -p imagechat && cd imagechat && rm -rf ${SHIPPED[*]} && tar -xzf ../imagechat.tgz"
  copy_to_all "$SCRATCH/imagechat.tgz" &&
    on_all "$unpack && $(quoted bash launch/worker.sh install "$DATA")"
}

command_id() { quoted "$@" | cksum | cut -d' ' -f1; }

# start STATES ARGS...: several workers, which is several lines of states, must run as one job.
start() {
  local states=$1 id
  shift
  id=$(command_id "$@")-$(date +%s)-$RANDOM
  [[ $states != *$'\n'* ]] || set -- "$@" --distributed
  on_all "$(quoted bash "$WORKER" start "$id" "$@")"
}

stop() { on_all "if [ -f $WORKER ]; then bash $WORKER stop; fi"; }

refuse_if_running() { [[ $1 != *running* ]] || die "Another job is running on $NAME. Stop it first."; }

refuse_if_stopped() {
  [[ $1 != stopped ]] ||
    die "$NAME is stopped, and may hold your files. Start it, or run the delete action."
}

create() {
  local state polls=0
  state=$(machine_state)
  refuse_if_stopped "$state"
  [[ $state != lost ]] || delete_machine
  [[ $state != lost && $state != absent ]] || create_machine
  is_dry && return
  while state=$(machine_state) && [[ $state =~ ^(queued|waiting) ]] && ((polls < MAX_FAILURES)); do
    [[ $state == queued* ]] || polls=$((polls + 1))
    say "$NAME is $state."
    sleep "$POLL_SECONDS"
  done
  [[ $state == ready ]] ||
    die "$NAME did not become ready, and may be billed. Try again, or run the delete action."
}

setup() {
  local states
  states=$(job_states)
  refuse_if_running "$states"
  pack
  install
}

run() {
  local states
  states=$(job_states)
  refuse_if_running "$states"
  [[ $states != *"not set up"* ]] || die "$NAME is not set up. Run the setup action first."
  start "$states" "$@"
}

status() {
  local state
  state=$(machine_state)
  is_dry || echo "$NAME is $state."
  if [[ $state == ready ]] || is_dry; then job_states; fi
}

logs() {
  [[ ${1:-0} =~ ^(0|[1-9][0-9]*)$ ]] || die "Name a worker by its number, from 0."
  on_worker "${1:-0}" "tail -n 50 -F imagechat/job/log"
}

# shellcheck source=launch/watch.sh
source "$HERE/watch.sh"
# shellcheck source=launch/checks.sh
source "$HERE/checks.sh"

main() {
  DRY_RUN=no
  if [[ ${1:-} == --dry-run ]]; then DRY_RUN=yes && shift; fi
  if [[ ${1:---help} == --help ]]; then echo "$USAGE" && return; fi
  (($# >= 2)) || die "An action is missing. See --help."
  local settings=$1 action=$2
  shift 2
  [[ " $* " != *" --dry-run "* ]] || die "Put --dry-run first. Nothing was run."
  read_settings "$settings"
  is_dry || command -v gcloud >/dev/null || die "gcloud is not in PATH. Install the Google Cloud CLI."
  case $action:$# in
    create:0 | setup:0 | status:0 | stop:0 | logs:[01] | run:[1-9]* | watch:[1-9]*) ;;
    delete:0) action=delete_machine ;;
    *) die "There is no action '$action' with $# arguments. See --help." ;;
  esac
  SCRATCH=$(mktemp -d)
  trap 'rm -r "$SCRATCH"' EXIT
  preflight "$action" "$@"
  "$action" "$@"
}

main "$@"
