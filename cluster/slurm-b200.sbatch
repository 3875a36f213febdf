#!/usr/bin/env bash
# One command on a Ray cluster that lasts as long as it does. Never deployed; see docs/checks.md.
# With the project's environment active, and on a disk that the nodes share:
#   sbatch --partition=YOURS cluster/slurm-b200.sbatch launch model=llama70b
#SBATCH --job-name=pain-cluster
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --signal=B:TERM@120
set -euo pipefail

job=${1:?"Name the command, as in: sbatch cluster/slurm-b200.sbatch launch model=llama70b"}
shift

export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export VLLM_NO_USAGE_STATS=1 HF_HUB_DISABLE_TELEMETRY=1
# Others can reach these ports. The token is this job's own unless you exported one, which the dashboard then takes.
export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=${RAY_AUTH_TOKEN:-$(python -c 'import secrets; print(secrets.token_hex(32))')}
export RAY_AUTH_TOKEN

# Slurm runs this script on the first node, which is therefore the head. The nodes end with the allocation.
head=$SLURMD_NODENAME
address=$head:6379
start=(ray start --block --metrics-export-port=8080)
step=(srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" --no-kill --kill-on-bad-exit=0)

"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" \
    "${start[@]}" --head --port=6379 --disable-usage-stats --dashboard-host=127.0.0.1 &
head_step=$!
until ray health-check --address="$address" > /dev/null 2>&1; do
    if ! kill -0 "$head_step" 2> /dev/null || ((SECONDS > 600)); then
        echo "Ray's head didn't start on $head." >&2
        exit 1
    fi
    sleep 2
done

# The run doesn't wait for these: a node gets work when it joins.
others=$((SLURM_JOB_NUM_NODES - 1))
if ((others > 0)); then
    "${step[@]}" --nodes="$others" --ntasks="$others" --exclude="$head" "${start[@]}" --address="$address" &
fi

# In this shell's place, so that the signal before the time limit has it save what has finished.
exec python -m "jobs.$job" cluster=existing cluster.address="$address" cluster.device=cuda "$@"
