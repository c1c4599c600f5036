#!/bin/sh
# Usage: sbatch docker/slurm.sbatch RUN DATA [OPTIONS]
# One run on four GPUs in two nodes. Submitted again or requeued, it carries on from its checkpoint.
# lazygnn, built with --features mpi, and train-or-resume must be on the PATH, and every node must see RUN and DATA.
#SBATCH --job-name=lazygnn
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=2:00:00
#SBATCH --requeue
# Two minutes before the time is up, the ranks are asked to write a checkpoint and stop.
#SBATCH --signal=TERM@120
set -eu

# Without --kill-on-bad-exit, the others could wait for ever for a rank that has died.
exec srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" train-or-resume "$@"
