#!/usr/bin/env bash
# Runs on each worker, for tpu.sh. The code, venv/, data/ and job/ lie in ~/imagechat.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p job

# The job holds a lock, which the system frees however it ends, so no stale pid is ever trusted.
is_running() { ! flock --shared --nonblock job/lock true; }

install() {
  local data=$1
  rm -f job/installed job/exit
  export PATH=$PATH:$PWD/uv
  # The images' own Python is too old for JAX, so uv brings one.
  command -v uv >/dev/null ||
    curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=$PWD/uv sh
  uv venv --quiet --allow-existing --python=3.12 venv
  uv pip install --quiet --python=venv/bin/python --constraint=constraints.txt --editable='.[gcs,tpu]'
  [[ -z $data ]] || gcloud storage rsync --recursive "$data" data
  touch job/installed
}

start() {
  local id=$1
  shift
  # gcloud repeats a command whose connection dropped, and that must not start a second job.
  [[ $(cat job/id 2>/dev/null) != "$id" ]] || return 0
  exec 9>job/lock
  flock --wait 5 9 || {
    echo "A job is running on $HOSTNAME. Stop it first." >&2
    exit 2
  }
  rm -f job/exit job/pid
  echo "$id" >job/id
  echo "== $(date -u +%FT%TZ) imagechat $*" >>job/log
  setsid bash launch/worker.sh supervise "$@" >>job/log 2>&1 </dev/null &
  until [[ -s job/pid ]]; do sleep 0.05; done
}

supervise() {
  local code=0
  PYTHONUNBUFFERED=1 IMAGECHAT_ACCELERATOR=tpu venv/bin/imagechat "$@" &
  echo "$!" >job/pid
  wait "$!" || code=$?
  echo "== exit status $code"
  echo "$code" >job/exit
}

# SIGTERM makes training save and exit. A job that waits for a lost host never does.
stop() {
  is_running || return 0
  kill -TERM "$(cat job/pid)" || true
  flock --wait 180 job/lock true && return
  kill -KILL "$(cat job/pid)"
  flock --wait 30 job/lock true
}

status() {
  if is_running; then
    echo "job: running $(cat job/id)"
  elif [[ ! -f job/installed ]]; then
    echo "job: not set up"
  elif [[ -f job/exit ]]; then
    echo "job: exited $(cat job/exit)"
  else
    echo "job: none"
  fi
}

"$@"
