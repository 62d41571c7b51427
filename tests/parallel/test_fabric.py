"""Real runs on gloo, with nodes in network namespaces under bridges whose cables `tc` has slowed."""

import json
import os
import subprocess
import uuid

import pytest
import yaml

from tests.parallel.test_nodes import agents
from tests.support.cli import bench, wait_until

pytestmark = pytest.mark.slow

PORT_MBIT = 40  # low, so that the cables set the pace and two cores do not
PER_LEAF = 4
TIMING = {"warmup_min_s": 0.2, "warmup_max_s": 0.5, "min_s": 1, "max_s": 1, "timeout_s": 120}


class Cluster:
    """Nodes under leaves, which are bridges in one more namespace. Each leaf has one uplink to a spine."""

    def __init__(self, leaves):
        stem = f"bench{uuid.uuid4().hex[:8]}"
        self.switches, self.nodes = f"{stem}s", [f"{stem}n{n}" for n in range(leaves * PER_LEAF)]
        self.leaves = leaves

    def build(self):
        for name in (self.switches, *self.nodes):
            subprocess.run(["ip", "netns", "add", name], check=True, capture_output=True)
        for bridge in ("spine", *(f"leaf{leaf}" for leaf in range(self.leaves))):
            self.ip(self.switches, f"link add {bridge} up type bridge")
        for leaf in range(self.leaves):
            self.ip(self.switches, f"link add up{leaf} type veth peer name down{leaf}")
            self.ip(self.switches, f"link set up{leaf} master leaf{leaf} up")
            self.ip(self.switches, f"link set down{leaf} master spine up")
        for number, name in enumerate(self.nodes):
            self.ip(self.switches, f"link add port{number} type veth peer name cable netns {name}")
            self.ip(self.switches, f"link set port{number} master leaf{number // PER_LEAF} up")
            for words in (
                f"address add 10.9.0.{number + 1}/24 dev cable",
                "link set lo up",
                "link set cable up",
            ):
                self.ip(name, words)
            self.slow_node(number, PORT_MBIT)

    def ip(self, namespace, words):
        subprocess.run(["ip", "-n", namespace, *words.split()], check=True, capture_output=True)

    def limit(self, namespace, interface, mbit):
        words = f"qdisc replace dev {interface} root tbf rate {mbit}mbit burst 16kb latency 50ms"
        subprocess.run(["tc", "-n", namespace, *words.split()], check=True, capture_output=True)

    def slow_node(self, number, mbit):
        self.limit(self.nodes[number], "cable", mbit)

    def slow_uplink(self, leaf, mbit):
        for interface in (f"up{leaf}", f"down{leaf}"):
            self.limit(self.switches, interface, mbit)

    def start(self, folder, *rows):
        lines = [
            f"SwitchName=leaf{leaf} Nodes=host[{leaf * PER_LEAF}-{leaf * PER_LEAF + PER_LEAF - 1}]"
            for leaf in range(self.leaves)
        ]
        (folder / "topology.conf").write_text(
            "\n".join([*lines, f"SwitchName=spine Switches=leaf[0-{self.leaves - 1}]"])
        )
        tiny = {"params": {"size_bytes": 1 << 20}, "timing": TIMING}
        (folder / "config.yaml").write_text(
            yaml.safe_dump({"benchmarks": {"fabric-multinode": {"tiny": tiny}}})
        )
        flags = "--config", "config.yaml", "--select", ",".join(rows), "--topology", "topology.conf"
        prefixes = [("ip", "netns", "exec", name) for name in self.nodes]
        return agents(folder, *flags, count=len(self.nodes), host="10.9.0.1", prefixes=prefixes)


@pytest.fixture
def cluster(request):
    made = Cluster(getattr(request, "param", 2))
    try:
        try:
            made.build()
        except (OSError, subprocess.CalledProcessError) as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"network namespaces need root and iproute2: {error}")
        yield made
    finally:
        for name in (made.switches, *made.nodes):
            subprocess.run(["sh", "-c", 'ip netns delete "$0"', name], capture_output=True)


def verdict_on(folder, runs, **spec):
    (folder / "spec.yaml").write_text(
        yaml.safe_dump({"rows": ["fabric-multinode"], "accept_trial": True} | spec)
    )
    return json.loads(bench(folder, "qualify", runs, "--spec", "spec.yaml", "--json").out)


def failures(verdict):
    return [
        (one["node"], one["component"], one.get("switch"))
        for one in verdict["findings"]
        if one["status"] == "FAIL"
    ]


def test_the_run_goes_on_without_a_node_that_is_killed(tmp_path):
    """On loopback. The rounds last long enough to kill a node between two."""
    tiny = {"params": {"size_bytes": 1 << 16}, "timing": TIMING}
    (tmp_path / "config.yaml").write_text(
        yaml.safe_dump({"benchmarks": {"fabric-multinode": {"tiny": tiny}}})
    )
    flags = "--config", "config.yaml", "--select", "fabric-multinode,all-reduce-multinode"
    *others, last = agents(tmp_path, *flags, count=3)
    wait_until(lambda: list(last.folder.glob("logs/fabric-multinode.*")) or last.process.poll())
    last.process.kill()
    first, second, _ = (agent.finish() for agent in (*others, last))
    assert (first.code, second.code) == (1, 1), first.err
    for row in first.rows.values():
        assert (row["status"], row["device_count"]) == ("ok", 2)
        assert "nodes-missing: node 2 dropped out" in " ".join(row["warnings"])
    outcomes = {node["name"]: node["verdict"] for node in verdict_on(tmp_path, first.folder)["nodes"]}
    assert (len(outcomes), outcomes["host2"] != "PASS") == (3, True)


@pytest.mark.nightly
def test_a_slow_cable_is_named_and_the_run_goes_on_without_a_node_that_is_killed(tmp_path, cluster):
    cluster.slow_node(2, PORT_MBIT // 2)
    started = cluster.start(tmp_path, "fabric-multinode", "all-reduce-multinode")
    wait_until(
        lambda: list(started[7].folder.glob("logs/fabric-multinode.a1.r2.*")) or started[7].process.poll()
    )
    started[7].process.kill()
    first, *others, _ = (agent.finish() for agent in started)
    assert [done.code for done in (first, *others)] == [1] * 7, first.err
    for row in first.rows.values():
        assert (row["status"], row["device_count"]) == ("ok", 7)
        assert "nodes-missing: node 7 dropped out" in " ".join(row["warnings"])
    assert "Node 7 (host7) dropped out" in first.out
    links = first.rows["fabric-multinode"]["links"]
    assert max(link["round"] for link in links) <= 12
    assert all(link["latency_us"] > 0 for link in links)
    assert all(link["gb_s"] < PORT_MBIT / 8000 for link in links)
    for runs in (first.folder, first.folder.parent):  # node 0's folder, and every node's own
        verdict = verdict_on(tmp_path, runs)
        outcomes = {node["name"]: node["verdict"] for node in verdict["nodes"]}
        assert ("host2", "network", None) in failures(verdict)
        assert (len(outcomes), outcomes["host7"] != "PASS") == (8, True)


@pytest.mark.nightly
def test_a_slow_cable_is_all_that_is_named(tmp_path, cluster):
    """Other tests' load would slow sound links too, so this is run by itself."""
    cluster.slow_node(2, PORT_MBIT // 2)
    first, *_ = [agent.finish() for agent in cluster.start(tmp_path, "fabric-multinode")]
    assert failures(verdict_on(tmp_path, first.folder)) == [("host2", "network", None)]


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("cluster", "switch"), [(2, "the uplinks between leaf0 and leaf1"), (3, "leaf1")], indirect=["cluster"]
)
def test_a_slow_uplink_is_named_and_its_nodes_pass(tmp_path, cluster, switch):
    cluster.slow_uplink(1, PER_LEAF * PORT_MBIT // 2)
    first, *_ = [agent.finish() for agent in cluster.start(tmp_path, "fabric-multinode")]
    verdict = verdict_on(tmp_path, first.folder, max_oversubscription=1)
    assert (verdict["verdict"], failures(verdict)) == ("FAIL", [(None, "switch", switch)])
    assert {node["verdict"] for node in verdict["nodes"]} == {"PASS"}
