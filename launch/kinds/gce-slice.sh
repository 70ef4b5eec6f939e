# shellcheck shell=bash
# A slice of several Compute Engine hosts: a template, a workload policy and a managed group.

# shellcheck source=launch/kinds/gce.sh
source "$HERE/kinds/gce.sh"

[[ ${TOPOLOGY:-} =~ ^[1-9][0-9]*(x[1-9][0-9]*)+$ && ${HOSTS:-} =~ ^[1-9][0-9]*$ ]] ||
  die "KIND=gce-slice needs TOPOLOGY and HOSTS, such as 4x4 and 4."
((${TOPOLOGY//x/*} == chips * HOSTS)) ||
  die "TOPOLOGY=$TOPOLOGY has $((${TOPOLOGY//x/*})) chips, and $HOSTS hosts have $((chips * HOSTS)). Make them agree."
devices=$((devices * HOSTS))
region=${ZONE%-*}

create_machine() {
  # An earlier try may have made the first two parts, perhaps with other settings.
  delete_parts &&
    compute instance-templates create "$NAME" "${machine_flags[@]}" &&
    compute resource-policies create workload-policy "$NAME" "--region=$region" \
      --type=high-throughput "--accelerator-topology=$TOPOLOGY" &&
    compute instance-groups managed create "$NAME" "--zone=$ZONE" "--size=$HOSTS" \
      "--template=$NAME" --target-size-policy-mode=bulk --default-action-on-vm-failure=do-nothing \
      "--workload-policy=projects/$PROJECT/regions/$region/resourcePolicies/$NAME"
}

group() { state_in_list name instance-groups managed list "--zones=$ZONE"; }

template() { state_in_list name instance-templates list; }

policy() { state_in_list name resource-policies list "--filter=region:$region"; }

# delete_if LOOKUP DELETE_COMMAND...
delete_if() {
  local found
  found=$("$1") || return
  shift
  if [[ -n $found ]] || is_dry; then compute "$@"; fi
}

delete_parts() {
  delete_if policy resource-policies delete "$NAME" "--region=$region" &&
    delete_if template instance-templates delete "$NAME"
}

delete_machine() {
  delete_if group instance-groups managed delete "$NAME" "--zone=$ZONE" && delete_parts
}

members() {
  compute instance-groups managed list-instances "$NAME" "--zone=$ZONE" "--format=value($1)"
}

machine_state() {
  local found states running
  found=$(group) || return
  if [[ -z $found ]]; then
    echo absent
    return
  fi
  states=$(members instanceStatus) || return
  running=$(grep -c '^RUNNING$' <<<"$states" || true)
  if [[ $states =~ (STOPPED|TERMINATED|SUSPENDED) ]]; then
    halted "$states"
  elif ((running == HOSTS)); then
    echo ready
  elif ! grep -qvxE '(PENDING)?' <<<"$states"; then
    echo "queued (0 of $HOSTS hosts)"
  else
    echo "waiting ($running of $HOSTS hosts)"
  fi
}

instances() {
  members 'instance.basename()' | sort || return
  if is_dry; then echo "$NAME-EACH-HOST"; fi
}

instance_of_worker() {
  local host
  host=$(instances | sed -n "$(($1 + 1))p") || return
  # A dry run cannot list the hosts.
  if is_dry && (($1 < HOSTS)); then host=$NAME-HOST-$1; fi
  echo "$host"
}
