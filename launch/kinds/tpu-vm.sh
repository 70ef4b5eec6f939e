# shellcheck shell=bash
# A TPU VM or slice from the Cloud TPU API, which grants it at once or refuses.

if [[ -z ${RUNTIME:-} ]]; then
  case $ACCELERATOR in
    v[234]-*) RUNTIME=tpu-ubuntu2204-base ;;
    v5litepod-*) RUNTIME=v2-alpha-tpuv5-lite ;;
    v5p-*) RUNTIME=v2-alpha-tpuv5 ;;
    v6e-*) RUNTIME=v2-alpha-tpuv6e ;;
    *) die "No runtime is known for $ACCELERATOR. Set RUNTIME. (A v5e is named v5litepod-N.)" ;;
  esac
fi

machine_flags=("--zone=$ZONE" "--accelerator-type=$ACCELERATOR")
[[ $SPOT == no ]] || machine_flags+=(--spot)
machine_flags+=(${CREATE_FLAGS[@]+"${CREATE_FLAGS[@]}"})

create_machine() { compute tpus tpu-vm create "$NAME" "--version=$RUNTIME" "${machine_flags[@]}"; }

delete_machine() { compute tpus tpu-vm delete "$NAME" "--zone=$ZONE"; }

machine_state() {
  local state
  state=$(state_in_list state tpus tpu-vm list "--zone=$ZONE") || return
  case $state in
    "") echo absent ;;
    READY) echo ready ;;
    PREEMPTED | TERMINATED) echo lost ;;
    *) echo "waiting ($state)" ;;
  esac
}

on_worker() {
  compute tpus tpu-vm ssh "$NAME" "--zone=$ZONE" "--worker=$1" "$KEEP_ALIVE" "--command=$2"
}

on_all() { on_worker all "$1"; }

copy_to_all() { compute tpus tpu-vm scp "$1" "$NAME:" "--zone=$ZONE" --worker=all; }
