"""The rows of the plan `nodes`, as two nodes on loopback that share one card.

NCCL refuses two ranks of one host on the same GPU, and tells hosts apart by NCCL_HOSTID. With one each, the
ranks meet through NCCL's real network transport. The rates say nothing about any network.
"""

import socket

from appliance.catalog.load import load_catalog
from appliance.catalog.select import select
from appliance.cluster_key import KEY_VARIABLE, new_key
from appliance.results.store import node_folder
from appliance.runner.memory import memory_need_mib
from scripts.gpu_check.first import brief_flags
from scripts.gpu_check.table import show_rows
from scripts.gpu_check.workspace import Command, Workspace

NODES = 2
USABLE_SHARE = 0.8  # of the card, for both nodes' weights and optimizer state
TIMEOUT_S = 150  # the nodes take turns on the card, and a gigabyte crosses a socket in every step
ON_LOOPBACK = {
    "NCCL_NET": "Socket",
    "NCCL_SOCKET_IFNAME": "=lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_MNNVL_ENABLE": "0",
}


def node_rows(memory_mib: int | None, wanted: str | None) -> tuple[list[str], list[str]]:
    """The rows that fit twice on one card, and those that do not."""
    catalog, fitting, too_large = load_catalog(), [], []
    for name in select(catalog, include=[wanted or "*"]).weights:
        benchmark = catalog.benchmark(name, "full")
        if benchmark.plan == "nodes":
            device_mib, host_mib = memory_need_mib(benchmark, NODES)
            if host_mib and not wanted:  # each node would count on all of the one host's memory
                continue
            need_mib = NODES * device_mib
            (too_large if memory_mib and need_mib > USABLE_SHARE * memory_mib else fitting).append(name)
    return fitting, too_large


def nodes_part(space: Workspace) -> bool:
    card = next(iter(space.gpus()), None)
    names, too_large = node_rows(card and card.memory_mib, space.select)
    if too_large:
        print(f"Left out, as two nodes do not fit on one card: {', '.join(too_large)}")
    if not names:
        print("No row of the plan `nodes` is left to run.")
        return True
    flags = [*space.bench_run("nodes"), *brief_flags(space, names, timeout_s=TIMEOUT_S)]
    flags += ["--nodes", str(NODES), "--rendezvous", f"127.0.0.1:{_free_port()}"]
    if not space.rehearsal:
        flags += ["--gpus", str(card.index if card else 0)]
    logs = [node_folder("nodes", rank) for rank in range(NODES)]
    shared = ON_LOOPBACK | {KEY_VARIABLE: new_key()}
    codes = space.run(
        *(
            Command(log, [*flags, "--node-rank", str(rank)], shared | {"NCCL_HOSTID": f"bench-node-{rank}"})
            for rank, log in enumerate(logs)
        )
    )
    result, *_ = [space.result(log) for log in logs]
    passed = show_rows([result] if result else [], names)
    used = sorted({name for row in result.rows for name in row.transports}) if result else []
    print(f"\nTransports: {', '.join(used) or 'none'}. These rates say nothing about any network.")
    return passed and codes == [0] * NODES and used == ["gloo" if space.rehearsal else "NET/Socket"]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
