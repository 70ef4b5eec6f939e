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

size=${ACCELERATOR##*-}
[[ $size =~ ^[1-9][0-9]*$ ]] || die "ACCELERATOR is $ACCELERATOR. End it with a size, as in v6e-8."
# shellcheck disable=SC2034
{
  devices=$size is_tpu_api_slice=no
  ((size <= 8)) || is_tpu_api_slice=yes
  case $ACCELERATOR in
    v4-* | v5p-*) devices=$(((size + 1) / 2)) ;; # Named by cores, of which JAX joins each pair.
    v5litepod-* | v6e-*)
      [[ " 1 4 8 16 32 64 128 256 " == *" $size "* ]] ||
        die "There is no $ACCELERATOR. Its sizes are 1, 4, 8, 16, 32, 64, 128 and 256."
      ;;
  esac
}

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
    PREEMPTED | TERMINATED | HIDDEN | UNKNOWN) echo lost ;; # The last follows a failed repair.
    STOPPED) echo stopped ;;
    *) echo "waiting ($state)" ;;
  esac
}

on_worker() {
  compute tpus tpu-vm ssh "$NAME" "--zone=$ZONE" "--worker=$1" "$KEEP_ALIVE" "--command=$2"
}

on_all() { on_worker all "$1"; }

copy_to_all() { compute tpus tpu-vm scp "$1" "$NAME:" "--zone=$ZONE" --worker=all; }
