# shellcheck shell=bash disable=SC2153,SC2154
# Mistakes that can be found before a machine is billed.

# flag_value NAME ARGS...: prints the last value that ARGS give to --NAME.
flag_value() {
  local flag=--$1 word before="" value=""
  shift
  for word in "$@"; do
    [[ $word != "$flag="* ]] || value=${word#*=}
    [[ $before != "$flag" ]] || value=$word
    before=$word
  done
  printf '%s' "$value"
}

# Runs imagechat's own dry run, in a folder that holds what a worker's will, less the data.
check_command() {
  [[ $CHECK == yes ]] || return 0
  local name command=$1 folder=$SCRATCH/worker check PATH=$PATH:$HERE/../.venv/bin
  command -v imagechat >/dev/null ||
    die "imagechat is not in PATH, so the job cannot be checked. Install it here, or set CHECK=no."
  [[ $(flag_value config "$@") != "$HOME"/* ]] ||
    die "Workers get only this checkout's configs/. Keep the config there, as --config=configs/FILE."
  mkdir "$folder"
  for name in "${SHIPPED[@]}"; do ln -s "$HERE/../$name" "$folder"; done
  shift
  case $command in
    # These flags come first, where a last flag that lacks its value cannot swallow them.
    train | sweep | evaluate | index) check=(--dry-run "--devices=$devices" "$@") ;;
    *) check=(--help) ;;
  esac
  (cd "$folder" && PYTHONPATH=$folder imagechat "$command" "${check[@]}" >output) ||
    die "The job failed its check, so nothing was started. Workers get ${SHIPPED[*]}."
  [[ ${check[0]} == --help ]] || cat "$folder/output" >&2
}

# A machine that `watch` makes has only the data that DATA brings.
check_source() {
  local source
  source=$(flag_value config.data.source "$@")
  case ${source#./} in
    "" | synthetic | /* | configs/*) ;;
    data | data/*) [[ -n $DATA ]] || die "Nothing would be in $source. Set DATA to gs://BUCKET/DIR." ;;
    *) die "A worker has no $source. Set DATA, and give --config.data.source=data." ;;
  esac
}

check_ssh_key() {
  is_dry && return
  local key=$HOME/.ssh/google_compute_engine fingerprint="no key" held
  held=$(ssh-add -l 2>/dev/null) || held=""
  [[ ! -f $key ]] || fingerprint=$(ssh-keygen -lf "$key" | cut -d' ' -f2) ||
    die "$key is not an ssh key. Restore it, or move it away."
  [[ $held != *"$fingerprint"* ]] || return 0
  [[ ! -f $key ]] || ssh-keygen -y -P '' -f "$key" >/dev/null 2>&1 ||
    die "$key has a passphrase, at which gcloud would stall. Run: ssh-add $key"
  # gcloud makes a missing key, but will not copy to a slice if the agent holds only other keys.
  [[ -n $held && $is_tpu_api_slice == yes ]] || return 0
  [[ -f $key ]] || die "gcloud has no ssh key yet. Run: ssh-keygen -t rsa -f $key && ssh-add $key"
  die "The ssh agent lacks gcloud's key. Run: ssh-add $key"
}

# Prints gcloud's complaint, if it has one.
listing_error() { { gcloud storage ls "$1" "--project=$PROJECT" </dev/null >/dev/null; } 2>&1; }

check_data() {
  local error
  is_dry || [[ -z $DATA ]] || error=$(listing_error "${DATA%/}/") ||
    die "Cannot list $DATA: $error"$'\n'"Mend DATA, or copy your data there with gcloud storage rsync."
}

check_bucket() {
  local bucket error
  bucket=$(flag_value workdir "$@")
  [[ $bucket == gs://* ]] && ! is_dry || return 0
  bucket=${bucket#gs://} && bucket=gs://${bucket%%/*}
  error=$(listing_error "$bucket") || [[ $error == *"matched no objects"* ]] ||
    die "Cannot list $bucket: $error"$'\n'"Mend --workdir, log in, or run: gcloud storage buckets create $bucket"
}

# preflight ACTION ARGS...: a dry run does the checks that need no account.
preflight() {
  local action=$1
  shift
  case $action in
    watch)
      [[ $(flag_value workdir "$@") == gs://[a-z0-9]* ]] ||
        die "watch needs --workdir=gs://BUCKET/DIR, since a pre-emption takes the disks with it."
      check_command "$@"
      check_source "$@"
      check_ssh_key
      check_data
      check_bucket "$@"
      ;;
    run)
      check_command "$@"
      check_bucket "$@"
      ;;
    create | setup)
      check_ssh_key
      check_data
      ;;
  esac
}
