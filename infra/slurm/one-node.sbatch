#!/usr/bin/env bash
# In a workspace, with the environment active: sbatch one-node.sbatch [what `sdc run` takes]
# Add --gpus=N for GPUs. A job that runs out of time resumes when you submit it again.
#SBATCH --job-name=sdc
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

exec sdc run --yes --set compute.address=null --set "compute.cpus=$SLURM_CPUS_PER_TASK" "$@"
