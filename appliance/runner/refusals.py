"""What both sides say when node 0 turns a node away."""

from appliance.cluster_key import KEY_VARIABLE, ClusterKey
from appliance.protocol import Refusal, RefusalCause, RunIdentity
from appliance.runner.options import Nodes

SEEN_FROM_NODE_0: dict[RefusalCause, str] = {
    "other-key": f"it does not have this run's key ({KEY_VARIABLE})",
    "other-job": "it belongs to another Slurm job",
    "other-name": "it has another --run-name",
    "other-count": "it has another number of --nodes",
    "rank-taken": "another node has its --node-rank",
}
OWN_PORT = "If these are two runs, give each its own port in --rendezvous."


def refusal_message(refusal: Refusal, nodes: Nodes, run: RunIdentity, key: ClusterKey) -> str:
    """For the node that was turned away."""
    first, theirs = f"Node 0 at {nodes.rendezvous}", refusal.run or run
    cause = {
        "other-key": (
            f"{first} has another key than this node, whose key comes from {key.source}. "
            f"Set {KEY_VARIABLE} to the same value on every node, or copy node 0's key file here."
        ),
        "other-job": f"{first} belongs to the Slurm job {theirs.job}, and this node to {run.job}.",
        "other-name": (
            f"{first} has --run-name {theirs.name}, and this node has {run.name}. "
            "Give every node the same name."
        ),
        "other-count": f"The nodes differ in --nodes: {run.nodes} here, {theirs.nodes} on node 0.",
        "rank-taken": f"{first} already has a node with --node-rank {nodes.rank}.",
    }[refusal.cause]
    return f"{cause} {OWN_PORT}"
