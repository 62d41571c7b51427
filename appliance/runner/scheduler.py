"""Reads a node's place in a run from the flags, or else from Slurm's or Kubernetes' variables."""

import re
from collections.abc import Mapping

from appliance.errors import UsageError
from appliance.runner.options import Nodes

# Ports for Slurm jobs, below the range that the kernel hands out.
FIRST_PORT, PORTS = 20000, 10000


def find_nodes(
    count: int | None, rank: int | None, rendezvous: str | None, env: Mapping[str, str]
) -> Nodes | None:
    """None for a run on one node."""
    given = rank is not None or rendezvous is not None
    # A batch script itself runs on one node, however many its job has; `srun` starts a step on all.
    in_step = "SLURM_STEP_NUM_NODES" in env or ("SLURM_NODEID" in env and env.get("ENVIRONMENT") != "BATCH")
    if count is None and in_step:
        count = _number(env, "SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES")
    if count is None and given:
        raise UsageError("--node-rank and --rendezvous need --nodes.")
    if count is None or (count == 1 and not rank):
        return None
    if rank is None:
        rank = _number(env, "JOB_COMPLETION_INDEX", "SLURM_NODEID")
        if _number(env, "SLURM_LOCALID"):
            raise UsageError(
                "bench starts its own ranks: run it once on each node, with --ntasks-per-node=1."
            )
    job = None
    if rendezvous is None and (hosts := env.get("SLURM_STEP_NODELIST") or env.get("SLURM_JOB_NODELIST")):
        rendezvous = f"{first_host(hosts)}:{FIRST_PORT + (_number(env, 'SLURM_JOB_ID') or 0) % PORTS}"
        job = env.get("SLURM_JOB_ID")
    if rank is None or rendezvous is None:
        raise UsageError("--nodes needs --node-rank R and --rendezvous HOST:PORT, where HOST is node 0.")
    if rank >= count:
        raise UsageError(f"--node-rank counts from 0, so with --nodes {count} it cannot be {rank}.")
    match = re.fullmatch(
        r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*\.?)):([0-9]{1,5})",
        rendezvous,
    )
    if not match or not 0 < int(match[3]) < 65536:
        raise UsageError(f"--rendezvous takes HOST:PORT, such as node0:29500, not {rendezvous!r}.")
    return Nodes(count, rank, match[1] or match[2], int(match[3]), job)


def first_host(hosts: str) -> str:
    """Of a Slurm host list, such as `gpu[08-11,13],login2`."""
    return re.sub(r"\[([0-9]+)[^\]]*\]", r"\1", hosts).partition(",")[0]


def _number(env: Mapping[str, str], *names: str) -> int | None:
    for name in names:
        if value := env.get(name):
            if not re.fullmatch("[0-9]{1,10}", value):
                raise UsageError(f"{name} must be a whole number, not {value!r}.")
            return int(value)
    return None
