#!/bin/bash
# One run over all the nodes of a Slurm job, in Apptainer. The arguments go to `bench run`:
#
#   sbatch --nodes=4 --gpus-per-node=8 compose/slurm.sbatch --suite classic
#
# BENCH_SIF names the image, BENCH_RESULTS the output folder, and BENCH_GPU_FLAG is --rocm for AMD.
# bench reads the number of nodes, each node's rank and node 0's name from Slurm's variables.
#SBATCH --job-name=bench
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=02:00:00
#SBATCH --signal=TERM@120
set -euo pipefail

image=${BENCH_SIF:-bench.sif}
results=${BENCH_RESULTS:-$PWD/results}
[ -e "$image" ] || { echo "There is no image $image. Set BENCH_SIF; docs/images.md shows how to make one." >&2; exit 2; }

# The nodes prove this key to each other. It is new for each job, and travels only in the environment.
BENCH_CLUSTER_KEY=${BENCH_CLUSTER_KEY:-$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')}
export BENCH_CLUSTER_KEY

# Each node makes the folder, since it need not be on a shared file system.
srun mkdir -p "$results"
# A node whose rows fail must not end the others, which may still be measuring.
exec srun --export=ALL --kill-on-bad-exit=0 --wait=0 --cpu-bind=none --label \
    apptainer run "${BENCH_GPU_FLAG:---nv}" --no-eval --bind "$results:/results" "$image" \
    run --run-name "slurm-$SLURM_JOB_ID" "$@"
