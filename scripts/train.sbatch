#!/usr/bin/env bash
# sbatch [OPTIONS] scripts/train.sbatch CONFIG --out DIR [TROUPE'S OPTIONS]
#
# Trains on the whole allocation, from DIR's last checkpoint if it has one. Two minutes before the
# time limit, and on pre-emption, it saves and goes back into the queue. After scancel it saves and
# ends. There is one rank for each task; if no tasks were asked for, one for each GPU, or else node.
# Ask for GPUs with --gpus-per-node, as --gpus may leave some idle. TROUPE may name the program.
#
#SBATCH --job-name=troupe
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@120
set -uo pipefail

readonly stopped=75
export SLURM_OVERLAP=1 # The steps below share the allocation.
# Slurm sends SIGTERM to Open MPI's daemons too, which would kill their ranks before they had saved.
export OMPI_MCA_orte_launch_agent='env --block-signal=TERM orted'
export PRTE_MCA_prte_launch_agent='env --block-signal=TERM prted' # Open MPI 5

# shellcheck disable=SC2016 # Each task expands it.
slots='${SLURM_GPUS_ON_NODE:-1}'
[[ -z ${SLURM_NTASKS:-}${SLURM_NTASKS_PER_NODE:-} ]] || slots=1
hosts=$(srun sh -c "echo \$SLURMD_NODENAME:$slots" | sort -V | paste -sd,) || exit

echo "job $SLURM_JOB_ID, start $((${SLURM_RESTART_COUNT:-0} + 1)), on $hosts"
"${TROUPE:-troupe}" train --hosts "$hosts" --resume "$@" &
launcher=$!
trap 'kill -TERM $launcher 2>/dev/null' TERM
trap 'kill -USR1 $launcher 2>/dev/null' USR1

# Only job steps are told that a grace time has begun, so this one listens for the launcher.
srun --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" --gres=none --job-name=listener \
  sh -c "trap 'kill $launcher; exit' TERM; while kill -0 $launcher; do sleep 1; done" &>/dev/null &

while kill -0 $launcher 2>/dev/null; do wait $launcher; done # A trap cuts a wait short.
wait $launcher
status=$?

# A job that is neither running nor pre-empted was cancelled, or Slurm has requeued it already.
if ((status == stopped)) &&
  [[ $(scontrol show job "$SLURM_JOB_ID") =~ JobState=RUNNING|PreemptTime=[^N] ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
