# shellcheck shell=bash
# A queued resource: a request that waits for capacity, and then becomes a TPU VM of the same name.

# shellcheck source=launch/kinds/tpu-vm.sh
source "$HERE/kinds/tpu-vm.sh"

create_machine() {
  compute tpus queued-resources create "$NAME" "--node-id=$NAME" "--runtime-version=$RUNTIME" \
    "${machine_flags[@]}"
}

delete_machine() { compute tpus queued-resources delete "$NAME" "--zone=$ZONE" --force; }

machine_state() {
  local state
  state=$(state_in_list state.state tpus queued-resources list "--zone=$ZONE") || return
  case $state in
    "") echo absent ;;
    ACTIVE) echo ready ;;
    SUSPENDED | FAILED) echo lost ;;
    CREATING | ACCEPTED | WAITING_FOR_RESOURCES | PROVISIONING) echo "queued ($state)" ;;
    *) echo "waiting ($state)" ;;
  esac
}
