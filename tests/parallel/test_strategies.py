"""Two ranks under each strategy against one process, on real collectives."""

import json

import pytest
import torch

from tests.support.cli import SCRIPTED, run, write_config

pytestmark = pytest.mark.slow
# The share of the weights, and of the optimizer's state, that one of two ranks holds.
SHARES = {
    "ddp": (1, 1),
    "fsdp": (0.5, 0.5),
    "fsdp-offload": (0.5, 0.5),
    "zero1": (1, 0.5),
    "zero2": (1, 0.5),
    "zero3": (0.5, 0.5),
}
CASES = {strategy: {"strategy": strategy, "params": {"model": "llama-tiny"}} for strategy in SHARES} | {
    "fsdp-tied": {"strategy": "fsdp", "params": {"model": "opt-tiny"}},
    "fsdp-scaled": {
        "strategy": "fsdp",
        "precision": "fp16",
        "params": {"model": "plain", "max_grad_norm": 0.02},
    },
    "ddp-scaled": {
        "strategy": "ddp",
        "precision": "fp16",
        "params": {"model": "plain", "max_grad_norm": 0.02},
    },
    "zero2-clipped": {"strategy": "zero2", "params": {"model": "plain", "max_grad_norm": 0.02}},
}
HALVES = {
    f"{strategy}-{precision}": {
        "strategy": strategy,
        "precision": precision,
        "exact_precision": True,
        "params": {"model": "plain"},
    }
    for strategy, precision in (
        ("zero2", "bf16"),
        ("zero2", "fp16"),
        ("fsdp", "bf16-weights"),
        ("fsdp", "fp16"),
    )
}


# Every rank of a ZeRO row imports DeepSpeed, which takes seconds.
NIGHTLY = {"zero1", "zero2-clipped", "zero2-bf16", "zero2-fp16"}


def each_of(names):
    marked = [pytest.param(name, marks=[pytest.mark.nightly] * (name in NIGHTLY)) for name in names]
    return pytest.mark.parametrize("name", marked)


@pytest.fixture(scope="module")
def done(request, tmp_path_factory):
    """One run of the rows that the chosen tests ask for."""
    own = (item for item in request.session.items if item.module is request.module)
    wanted = {item.callspec.params["name"] for item in own if "done" in item.fixturenames}
    folder = tmp_path_factory.mktemp("strategies")
    common = {"workload": str(SCRIPTED.with_name("strategies.py")), "plan": "all", "batch_size": 2}
    rows = {
        name: common | case | {"params": case["params"] | {"report": str(folder / name)}}
        for name, case in (CASES | HALVES).items()
        if name in wanted
    }
    return run(folder, "--config", write_config(folder, **rows), "--workers", 2)


def facts(done, name):
    assert done.rows[name]["status"] == "ok", done.rows[name]["reason"]
    return [json.loads((done.folder.parents[1] / f"{name}.{rank}").read_text()) for rank in (0, 1)]


@each_of(CASES)
def test_two_ranks_reach_the_weights_of_one_process_on_the_joined_batch(done, name):
    for rank in facts(done, name):
        assert rank["moved"] > 1e-4
        assert rank["error"] < 1e-3 * rank["moved"]
        assert rank["spread"] > 0.01  # no matrix was left at zero
    assert done.rows[name]["strategy"] == CASES[name]["strategy"]


@each_of(HALVES)
def test_the_sharded_strategies_train_in_16_bits(done, name):
    for rank in facts(done, name):
        assert rank["error"] < 0.01
    assert done.rows[name]["precision"] == HALVES[name]["precision"]


@each_of(SHARES)
def test_a_rank_holds_only_its_share(done, name):
    for rank in facts(done, name):
        assert (rank["weights_held"], rank["state_held"]) == pytest.approx(SHARES[name], abs=0.01)


def test_dlrms_sharded_tables_learn_what_one_process_would(tmp_path):
    """Three ranks share two tables, so one has none."""
    shape = {
        "tables": 2,
        "rows": 50,
        "width": 4,
        "indices": 3,
        "dense_features": 4,
        "bottom": [8],
        "top": [8],
        "lr": 1,
    }
    common = {
        "workload": str(SCRIPTED.with_name("tables.py")),
        "plan": "all",
        "batch_per": "job",
        "batch_size": 12,
    }
    rows = {
        f"on{n}": common | {"devices": n, "params": shape | {"report": str(tmp_path / f"on{n}")}}
        for n in (1, 3)
    }
    assert run(tmp_path, "--config", write_config(tmp_path, **rows), "--workers", 3).code == 0
    alone = torch.load(tmp_path / "on1.0")
    assert alone[0].abs().max() > 1e-5
    shared = [change for rank in range(3) for change in torch.load(tmp_path / f"on3.{rank}")]
    torch.testing.assert_close(shared, alone, rtol=1e-3, atol=1e-7)
