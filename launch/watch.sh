# shellcheck shell=bash
# The `watch` action: at each poll, it does the one thing that brings the job nearer its end.
# Its steps are called as conditions, where `set -e` is off, so each one chains with &&.

watch() {
  pack
  if is_dry; then
    create && install && start "" "$@" && job_states
    [[ $DELETE_AT_END == no ]] || delete_machine
    return
  fi
  is_ours=no started=no restarts=0 setups=0 failures=0 last_report=""
  while true; do
    poll "$@" || failures=$((failures + 1))
    ((failures < MAX_FAILURES)) || finish 1 "Gave up after $failures failures with no job running."
    sleep "$POLL_SECONDS"
  done
}

report() {
  [[ $1 == "$last_report" ]] || say "$(date '+%F %T') $1"
  last_report=$1
}

poll() {
  local state
  state=$(machine_state) || return
  case $state in
    absent)
      report "Creating $NAME."
      is_ours=yes started=no restarts=0 setups=0
      create_machine
      ;;
    lost | stopped)
      [[ $is_ours == yes ]] || refuse_if_stopped "$state"
      report "$NAME was pre-empted or has failed, so it is deleted."
      delete_machine
      return 1 # A request that fails every time must not be repeated for ever.
      ;;
    ready) poll_job "$@" ;;
    queued*) report "$NAME is $state." ;;
    *) report "$NAME is $state." && return 1 ;; # It may be billed, so this wait has an end.
  esac
}

poll_job() {
  local states
  states=$(job_states) && [[ -n $states ]] || return
  if [[ $started == no && $states == *"running $(command_id "$@")-"* ]]; then
    started=yes # An earlier `watch` or `run` began this same command.
  fi
  if [[ $started == no ]]; then
    refuse_if_running "$states"
    ((setups <= MAX_RESTARTS)) || finish 1 "Setting up $NAME failed $setups times in a row."
    report "Setting up $NAME, and starting the job."
    setups=$((setups + 1))
    install && start "$states" "$@" && started=yes setups=0
  elif ! grep -qvx 'exited 0' <<<"$states"; then
    finish 0 "The job has finished."
  elif ((restarts > 0)) && grep -qx 'exited 2' <<<"$states"; then # Once may be an outage.
    finish 2 "The job stopped at a mistake that a restart would repeat."
  elif ! grep -qvxE 'running .*|exited 0' <<<"$states"; then
    report "The job is running."
    failures=0
  else
    ((restarts < MAX_RESTARTS)) || finish 1 "The job stopped again after $restarts restarts."
    report "The job stopped ($(sort -u <<<"$states" | paste -sd, -)), so it is restarted."
    stop && started=no restarts=$((restarts + 1))
  fi
}

finish() {
  on_all "tail -n 20 imagechat/job/log" || true
  say "$2"
  if [[ $DELETE_AT_END == yes ]] && delete_machine; then
    say "$NAME is deleted."
  else
    say "$NAME may still be billed. End that with the delete action."
  fi
  exit "$1"
}
