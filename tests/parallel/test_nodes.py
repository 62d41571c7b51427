"""Runs over several nodes: agents on loopback, and in network namespaces of their own."""

import os
import socket
import subprocess
import uuid

import pytest

from appliance.catalog.load import load_catalog
from appliance.results.trace import Traces
from tests.support.cli import run, start_run, wait_until, write_config

pytestmark = pytest.mark.slow
# test_storage.py and test_fabric.py have the others.
MULTINODE = [
    name
    for name, entry in load_catalog().entries.items()
    if entry.plan == "nodes" and not (entry.storage or entry.links)
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def agents(folder, *arguments, count=2, host="127.0.0.1", prefixes=None, each=None):
    """They share a working directory, as nodes on one file system do."""
    where = ("--nodes", count, "--rendezvous", f"{host}:{free_port()}")
    started = []
    for rank in range(count):
        own = (*arguments, *where, "--node-rank", rank, *(each[rank] if each else ()))
        started.append(
            start_run(
                folder, *own, env={"BENCH_HOSTNAME": f"host{rank}"}, prefix=prefixes[rank] if prefixes else ()
            )
        )
        if rank:
            started[-1].folder = started[-1].folder.with_name(f"run-node{rank}")
    return started


@pytest.fixture
def namespaces():
    """Two network namespaces joined by a cable, and the command prefix of each."""
    names = [f"bench{uuid.uuid4().hex[:8]}" for _ in range(2)]

    def ip(*words):
        subprocess.run(["ip", *words], check=True, capture_output=True)

    try:
        try:
            for name in names:
                ip("netns", "add", name)
            ip(
                "-n",
                names[0],
                "link",
                "add",
                "cable",
                "type",
                "veth",
                "peer",
                "name",
                "cable",
                "netns",
                names[1],
            )
        except (OSError, subprocess.CalledProcessError) as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"network namespaces need root and iproute2: {error}")
        for number, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"10.9.0.{number}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", name, "link", "set", link, "up")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["sh", "-c", 'ip netns delete "$0"', name], capture_output=True)


@pytest.mark.parametrize(
    "names",
    [
        ["all-reduce-multinode", "pairs-multinode", "opt-1_3b-multinode"],
        pytest.param(MULTINODE, marks=pytest.mark.nightly),
    ],
    ids=["some", "all"],
)
def test_two_nodes_complete_the_multinode_rows_and_node_0_holds_everything(tmp_path, namespaces, names):
    chosen = ("--select", ",".join(["fp32", *names]))
    started = agents(tmp_path, *chosen, host="10.9.0.1", prefixes=namespaces)
    first, second = (agent.finish() for agent in started)
    assert (first.code, second.code) == (0, 0), first.out + first.err
    assert set(first.rows) == {"fp32", *names}
    for name, row in first.rows.items():
        assert row["status"] == "ok"
        if name != "fp32":
            assert [(worker["node"], worker["rank"]) for worker in row["devices"]] == [(0, 0), (1, 1)]
            assert (row["n"], row["device_count"], row["perf"]) == (1, 2, second.rows[name]["perf"])
    nodes = first.result["nodes"]
    assert [(node["machine"]["hostname"], node["status"]) for node in nodes] == [
        ("host0", "complete"),
        ("host1", "complete"),
    ]
    [theirs] = nodes[1]["rows"]
    assert theirs["perf"] == second.rows["fp32"]["perf"] != first.rows["fp32"]["perf"]
    assert Traces.model_validate_json((first.folder / theirs["samples_file"]).read_text()).workers
    assert "host1" in first.out


def stuck_config(folder):
    (folder / "journal").mkdir()
    endless = {
        "plan": "nodes",
        "params": {"train": True, "later_s": [0.05], "journal": str(folder / "journal")},
    }
    return write_config(
        folder,
        first={},
        endless=endless | {"timing": {"warmup_min_s": 900}},
        later={"plan": "nodes"},
        last={},
    )


@pytest.mark.parametrize(
    "how", ["kill node 0", pytest.param("kill node 1", marks=pytest.mark.nightly), "cut the cable"]
)
def test_a_node_that_drops_out_ends_the_job_on_the_other(tmp_path, namespaces, how, monkeypatch):
    monkeypatch.setenv("BENCH_TEST_SILENCE_S", "10")
    started = agents(
        tmp_path, "--config", stuck_config(tmp_path), "--timeout", 45, host="10.9.0.1", prefixes=namespaces
    )
    wait_until(lambda: sum(bool(path.read_text()) for path in (tmp_path / "journal").iterdir()) == 2)
    if how == "cut the cable":
        subprocess.run([*namespaces[1], "ip", "link", "set", "cable", "down"], check=True)
    else:
        started[int(how[-1])].process.kill()
    for rank, done in enumerate([agent.finish() for agent in started]):
        assert done.rows["first"]["status"] == "ok"
        if how != f"kill node {rank}":
            assert (done.code, done.result["status"], done.rows["last"]["status"]) == (1, "complete", "ok")
            for name in ("endless", "later"):
                assert done.rows[name]["reason"].startswith(f"node {1 - rank} dropped out")
            assert [node["status"] for node in done.result["nodes"]] == ["complete", "interrupted"] * (
                rank == 0
            )


def test_faults_are_named_on_every_node_and_resume_finishes_the_run(tmp_path):
    def job(**params):
        return {"plan": "nodes", "params": {"train": True, "rank": 2} | params}

    config = write_config(
        tmp_path,
        own={},
        crash=job(fault="raise", once=str(tmp_path / "crash")),
        hang=job(fault="hang", once=str(tmp_path / "hang")) | {"timing": {"timeout_s": 12}},
        large=job(max_batch=4),
    )
    arguments = ("--config", config, "--select", "own,crash,hang,large,pairs-multinode")
    for done in [agent.finish() for agent in agents(tmp_path, *arguments, count=3)]:
        assert done.code == 1
        assert done.rows["crash"]["reason"].startswith("rank 2 (node 2, CPU 0): RuntimeError")
        assert done.rows["hang"]["reason"].startswith("rank 2 (node 2, CPU 0): timed out")
        assert (done.rows["large"]["status"], done.rows["large"]["batch_size"]) == ("ok", 4)
        assert sorted(case["name"] for case in done.rows["pairs-multinode"]["cases"]) == [
            f"node {a} device 0 with node {b} device 0" for a, b in ((0, 1), (0, 2), (1, 2))
        ]
    first, *others = [agent.finish() for agent in agents(tmp_path, *arguments, "--resume", count=3)]
    assert [done.code for done in (first, *others)] == [0, 0, 0]
    assert [len(row["attempts"]) for row in first.rows.values()] == [0, 1, 1, 0, 0]
    assert [len(node["rows"]) for node in first.result["nodes"]] == [1, 1, 1]


def test_nodes_that_differ_refuse_to_start_and_say_how(tmp_path):
    each = [("--select", "fp32,bf16"), ("--select", "fp32", "--repeat", 2)]
    for done in [agent.finish() for agent in agents(tmp_path, each=each)]:
        assert done.code == 2
        assert "--repeat: 1 on node 0; 2 on node 1" in done.err
        assert "the row bf16: " in done.err
        assert "absent on node 1" in done.err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(("rank", "words"), [(0, "Node 1 never arrived"), (1, "Node 0 never answered")])
def test_a_node_that_never_arrives(tmp_path, rank, words):
    where = ("--nodes", 2, "--node-rank", rank, "--rendezvous", f"127.0.0.1:{free_port()}")
    done = run(tmp_path, "--select", "fp32", *where, "--timeout", 3)
    assert (done.code, words in done.err) == (3, True), done.err


def test_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        where = f"127.0.0.1:{taken.getsockname()[1]}"
        done = run(tmp_path, "--select", "fp32", "--nodes", 2, "--node-rank", 0, "--rendezvous", where)
    assert (done.code, f"Cannot listen on {where}: Address already in use" in done.err) == (3, True), done.err


def test_a_node_with_another_key_exits_2_and_no_file_has_the_runs_key(tmp_path):
    config = write_config(tmp_path, job={"plan": "nodes"})
    flags = ("--config", config, "--nodes", 2, "--rendezvous", f"localhost:{free_port()}")
    first = start_run(tmp_path, *flags, "--node-rank", 0)
    outsider = run(tmp_path, *flags, "--node-rank", 1, env={"BENCH_CLUSTER_KEY": "another"})
    assert (outsider.code, "Set BENCH_CLUSTER_KEY to the same value" in outsider.err) == (2, True)
    member = run(tmp_path, *flags, "--node-rank", 1)
    done = first.finish()
    assert (done.code, member.code, done.rows["job"]["device_count"]) == (0, 0, 2)
    assert "Turned 127.0.0.1 away" in done.err
    key_file = tmp_path / "home-config/bench/cluster-key"
    key = key_file.read_bytes().strip()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and key in path.read_bytes()] == [key_file]


def test_a_name_that_means_loopback_on_node_0_is_listened_for_on_its_default_route(tmp_path, namespaces):
    """Debian gives a machine's own name the address 127.0.1.1. Node 0 has one more, which stays shut."""
    for words in (
        ("route", "add", "default", "via", "10.9.0.2"),
        ("address", "add", "10.8.0.1/24", "dev", "cable"),
    ):
        subprocess.run([*namespaces[0], "ip", *words], check=True)
    prefixes = []
    for prefix, address in zip(namespaces, ("127.0.1.1", "10.9.0.1"), strict=True):
        (tmp_path / address).write_text(f"127.0.0.1 localhost\n{address} gpu0\n")
        own_hosts = ("sh", "-ec", 'mount --bind "$0" /etc/hosts; exec "$@"', tmp_path / address)
        prefixes.append((*prefix, "unshare", "--mount", *own_hosts))
    config = write_config(tmp_path, job={"plan": "nodes"})
    flags = ("--config", config, "--nodes", 2, "--rendezvous", "gpu0:29500", "--node-rank")

    def listening():
        sockets = subprocess.check_output([*namespaces[0], "ss", "-Hltn", "sport = :29500"], text=True)
        return {line.split()[3] for line in sockets.splitlines()}

    first = start_run(tmp_path, *flags, 0, prefix=prefixes[0])
    wait_until(lambda: len(listening()) > 1 or first.process.poll() is not None)
    seen = listening()
    second = run(tmp_path, *flags, 1, prefix=prefixes[1])
    assert (first.finish().code, second.code, seen) == (0, 0, {"127.0.1.1:29500", "10.9.0.1:29500"})
