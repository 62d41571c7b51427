import pytest

from appliance.errors import UsageError
from appliance.runner.options import Nodes
from appliance.runner.scheduler import find_nodes, first_host

JOB = {
    "SLURM_NNODES": "4",
    "SLURM_NODEID": "0",
    "SLURM_JOB_NODELIST": "gpu[08-11]",
    "SLURM_JOB_ID": "7654321",
    "ENVIRONMENT": "BATCH",
}
STEP = JOB | {
    "SLURM_STEP_NUM_NODES": "2",
    "SLURM_STEP_NODELIST": "gpu[10-11]",
    "SLURM_NODEID": "1",
    "SLURM_LOCALID": "0",
}


@pytest.mark.parametrize(
    ("flags", "env", "nodes"),
    [
        ((None, None, None), {}, None),
        ((2, 1, "node0:29500"), {}, Nodes(2, 1, "node0", 29500)),
        ((2, 0, "[fd00::1]:80"), {}, Nodes(2, 0, "fd00::1", 80)),
        ((None, None, None), STEP, Nodes(2, 1, "gpu10", 24321, "7654321")),
        ((None, None, "ib-gpu10:5000"), STEP, Nodes(2, 1, "ib-gpu10", 5000)),
        ((1, None, None), STEP, None),
        ((None, None, None), JOB, None),
        (
            (3, None, "bench-0.bench:29500"),
            {"JOB_COMPLETION_INDEX": "2"},
            Nodes(3, 2, "bench-0.bench", 29500),
        ),
        ((None, None, None), {"JOB_COMPLETION_INDEX": "2"}, None),
    ],
)
def test_a_nodes_place(flags, env, nodes):
    assert find_nodes(*flags, env) == nodes


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        ((2, None, "a:1"), {}, "--nodes needs --node-rank"),
        ((2, 0, None), {}, "--nodes needs --node-rank"),
        ((None, 0, "a:1"), {}, "need --nodes"),
        ((2, 2, "a:1"), {}, "counts from 0"),
        ((2, 0, "node0"), {}, "HOST:PORT"),
        ((2, 0, "node0:70000"), {}, "HOST:PORT"),
        ((2, 0, "a..b:1"), {}, "HOST:PORT"),
        ((None, None, None), STEP | {"SLURM_LOCALID": "3"}, "--ntasks-per-node=1"),
        ((None, None, None), STEP | {"SLURM_NODEID": "x"}, "SLURM_NODEID must be"),
    ],
)
def test_bad_places(flags, env, words):
    with pytest.raises(UsageError, match=words):
        find_nodes(*flags, env)


@pytest.mark.parametrize(
    ("hosts", "first"),
    [("a,b", "a"), ("n[3,5-7],m1", "n3"), ("r[1-2]n[01-04]-ib", "r1n01-ib"), ("solo", "solo")],
)
def test_slurms_host_lists(hosts, first):
    assert first_host(hosts) == first
