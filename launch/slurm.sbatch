#!/usr/bin/env bash
# Runs `imagechat ARGS...` on GPUs, and requeues it until it is done. With the venv active:
#
#   sbatch launch/slurm.sbatch train --config=... --workdir=...
#   sbatch --nodes=2 --ntasks-per-node=4 --gres=gpu:4 launch/slurm.sbatch train ...
#   sbatch --array=0-20 launch/slurm.sbatch sweep run --config=... --workdir=...
#   SLURM_NTASKS=8 bash launch/slurm.sbatch --dry-run train ...
#
# JAX gives each task the GPU numbered as its rank on the node. So ask for as many GPUs as tasks
# with --gres, and not with --gpus-per-task, which would hide the others from it.
#
#SBATCH --job-name=imagechat
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
set -euo pipefail

TERMINATED=143

die() {
  echo "slurm.sbatch: $*" >&2
  exit 2
}

dry_run=no
if [[ ${1:-} == --dry-run ]]; then dry_run=yes && shift; fi
(($#)) || die "Give the arguments of imagechat, such as: train --config=... --workdir=..."
# Some releases of Slurm 23.02 do not derive SLURM_NTASKS from --ntasks-per-node.
tasks=${SLURM_NTASKS:-$((${SLURM_JOB_NUM_NODES:-1} * ${SLURM_NTASKS_PER_NODE:-1}))}
[[ $tasks == 1 ]] || set -- "$@" --distributed

job=${SLURM_JOB_ID:-}
if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  [[ $1 == sweep ]] || die "A job array is for 'sweep run', whose --index it sets."
  set -- "$@" "--index=$SLURM_ARRAY_TASK_ID"
  job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID # One task's plain id names the whole array.
fi

# The first task to exit must not kill the one that is still writing the checkpoint.
step=(srun --kill-on-bad-exit=0 --wait=120 "--cpus-per-task=${SLURM_CPUS_PER_TASK:-8}" imagechat "$@")
if [[ $dry_run == yes ]]; then
  case $1 in
    train | sweep | evaluate | index) imagechat "$1" --dry-run "--devices=$tasks" "${@:2}" >&2 ;;
    *) imagechat "$1" --help >/dev/null ;;
  esac
  printf '%q ' "${step[@]}" && echo
  exit
fi
[[ -n $job ]] || die "Submit this script with sbatch, or give --dry-run first."

export IMAGECHAT_ACCELERATOR=${IMAGECHAT_ACCELERATOR-gpu}

# The notice of the time limit, or of a pre-emption with a GraceTime, reaches the tasks alone.
# scancel signals this shell too, and then it is for Slurm to say whether the job comes back.
ended_by_slurm=no
trap 'ended_by_slurm=yes' TERM
status=0
"${step[@]}" || status=$?
if [[ $status == "$TERMINATED" && $ended_by_slurm == no ]]; then
  echo "The time limit or a pre-emption is near, so job $job is requeued." >&2
  scontrol requeue "$job"
fi
exit "$status"
