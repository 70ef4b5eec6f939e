# shellcheck shell=bash
# One Compute Engine instance with TPU chips.

if [[ -z ${RUNTIME:-} ]]; then
  case $ACCELERATOR in
    ct5* | ct6e-*) RUNTIME=ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e ;;
    tpu7x-*) RUNTIME=ubuntu-accel-2404-amd64-tpu-tpu7x ;;
    *) die "No image is known for $ACCELERATOR. Name a type such as ct6e-standard-4t, or set RUNTIME." ;;
  esac
fi

chips=1
[[ ! $ACCELERATOR =~ -([1-9][0-9]*)t(-tpu)?$ ]] || chips=${BASH_REMATCH[1]}
# shellcheck disable=SC2034
devices=$chips is_tpu_api_slice=no
[[ $ACCELERATOR != tpu7x-* ]] || devices=$((2 * chips)) # JAX sees each chiplet as a device.

machine_flags=(
  "--machine-type=$ACCELERATOR"
  "--image-family=$RUNTIME"
  --image-project=ubuntu-os-accelerator-images
  --maintenance-policy=TERMINATE
  --boot-disk-size=200GB
  --scopes=cloud-platform # The default scopes cannot write to a bucket.
)
[[ $SPOT == no ]] || machine_flags+=(--provisioning-model=SPOT --instance-termination-action=STOP)
machine_flags+=(${CREATE_FLAGS[@]+"${CREATE_FLAGS[@]}"})

create_machine() { compute instances create "$NAME" "--zone=$ZONE" "${machine_flags[@]}"; }

delete_machine() { compute instances delete "$NAME" "--zone=$ZONE"; }

# A pre-empted instance is reported as stopped, but only a spot one can be pre-empted.
halted() { if [[ $SPOT == yes && $1 != *SUSPENDED* ]]; then echo lost; else echo stopped; fi; }

machine_state() {
  local state
  state=$(state_in_list status instances list "--zones=$ZONE") || return
  case $state in
    "") echo absent ;;
    RUNNING) echo ready ;;
    STOPPED | TERMINATED | SUSPENDED) halted "$state" ;;
    PENDING) echo "queued ($state)" ;;
    *) echo "waiting ($state)" ;;
  esac
}

instances() { echo "$NAME"; }

instance_of_worker() { [[ $1 != 0 ]] || echo "$NAME"; }

ssh_to() { compute ssh "$1" "--zone=$ZONE" "$KEEP_ALIVE" "--command=$2"; }

scp_to() { compute scp "$2" "$1:" "--zone=$ZONE"; }

# Calls a function with each instance's name, all at once, and fails if any call does.
for_each_instance() {
  local names host job jobs=() failed=0
  names=$(instances) && [[ -n $names ]] || return
  for host in $names; do
    "$1" "$host" "$2" &
    jobs+=("$!")
  done
  for job in "${jobs[@]}"; do wait "$job" || failed=1; done
  return "$failed"
}

on_worker() {
  local host
  host=$(instance_of_worker "$1")
  [[ -n $host ]] || die "$NAME has no worker $1."
  ssh_to "$host" "$2"
}

on_all() { for_each_instance ssh_to "$1"; }

copy_to_all() { for_each_instance scp_to "$1"; }
