# shellcheck shell=bash
# What every kind of machine shares. It keeps to bash 3.2, which macOS ships.
#
# A kind sets `devices` and `is_tpu_api_slice`. Its machine_state prints absent, ready, lost,
# stopped (perhaps by its owner), "queued (...)" while it costs nothing, or else "waiting (...)".

say() { printf '%s\n' "$*" >&2; }

die() {
  say "tpu.sh: $*"
  exit 2
}

# Prints its arguments as one line, from which any POSIX shell gets the same words back.
quoted() {
  local word line="" mark="'" escaped="'\"'\"'" plain='^[A-Za-z0-9_./:@,+-][A-Za-z0-9_./:@,+=-]*$'
  for word in "$@"; do
    [[ $word =~ $plain ]] || word="'${word//$mark/$escaped}'"
    line+=" $word"
  done
  printf '%s' "${line# }"
}

is_dry() { [[ $DRY_RUN == yes ]]; }

# Descriptor 3 is the script's own output, so a dry run also shows the calls that $(...) reads.
compute() {
  local call=(gcloud compute "$@" "--project=$PROJECT" --quiet)
  if is_dry; then
    printf '%s\n' "$(quoted "${call[@]}")" >&3
  else
    "${call[@]}" </dev/null 3>&-
  fi
}

# state_in_list FIELD LIST_COMMAND...: prints that field of $NAME, or nothing if it is not listed.
# `describe` would fail alike for an absent machine and for a dropped connection.
state_in_list() {
  local field=$1 listed
  shift
  # Compute Engine's lists only warn of a request that failed.
  if ! listed=$(compute "$@" "--format=value(name.basename(),$field)" 2>&1) ||
    [[ $listed == *"Some requests did not succeed"* ]]; then
    say "$listed"
    return 1
  fi
  awk -v name="$NAME" '$1 == name { print $2 }' <<<"$listed"
}

# Without it, ssh to a worker that has just been pre-empted may hang for hours.
# shellcheck disable=SC2034
KEEP_ALIVE=--ssh-flag=-oServerAliveInterval=30
