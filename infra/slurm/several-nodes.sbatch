#!/usr/bin/env bash
# In a workspace that every node sees: sbatch several-nodes.sbatch [what `sdc run` takes]
# Add --gpus-per-node=N for GPUs. As in Ray's guide to Slurm, each node's Ray is a step of the job,
# so it ends with the job. `ray symmetric-run` would end with `ray stop`, which spares no other job.
#SBATCH --job-name=sdc
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

# Other users can reach the nodes, and a Ray without a token runs anybody's code.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
head_ip=$(hostname --ip-address | tr ' ' '\n' | grep -m1 -vE '^127\.|:')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_ADDRESS=$head_ip:6379 RAY_USAGE_STATS_ENABLED=0

step=(srun --overlap --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --object-store-memory=1000000000)
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" \
  "${node[@]}" --head --node-ip-address="$head_ip" --port=6379 --include-dashboard=false &
timeout 300 bash -c "until (: > /dev/tcp/$head_ip/6379) 2> /dev/null; do sleep 1; done"
others=$((SLURM_JOB_NUM_NODES - 1))
"${step[@]}" --nodes=$others --ntasks=$others --exclude="$SLURMD_NODENAME" \
  "${node[@]}" --address="$RAY_ADDRESS" &

timeout 300 python - <<'END'
import os, time, ray
ray.init()
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
END
sdc run --yes --set compute.address=auto --set compute.store=.sdc/store "$@"
