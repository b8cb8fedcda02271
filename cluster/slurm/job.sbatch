#!/usr/bin/env bash
# A whole run on one node. Before its time limit it saves its progress, and queues itself again.
# Submit it with the package's environment active:
#
#   sbatch cluster/slurm/job.sbatch susy --out results/susy.zarr
#
#SBATCH --job-name=pipeline
#SBATCH --nodes=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@90
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=pipeline-%j.log
set -u
workers=${SLURM_CPUS_PER_TASK:-1}
memory=${SLURM_MEM_PER_NODE:+--memory-limit=$((SLURM_MEM_PER_NODE / workers))MiB}

# The job keeps its number when it is queued again. An --out among the arguments overrides this.
python -m pipeline.run --out "results/job-$SLURM_JOB_ID.zarr" --workers "$workers" $memory "$@" &
run=$!
trap 'out_of_time=1; kill -TERM $run' USR1
wait $run
status=$?

if [ -n "${out_of_time:-}" ]; then
    wait $run
    status=$?
    # Without a bound, a piece of work that is longer than the time limit would come back for ever.
    if [ $status = 1 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt 20 ]; then
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit $status
