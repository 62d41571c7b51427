"""Suites, and the keys for jobs over several devices."""

import pytest

from appliance.catalog.load import load_catalog
from appliance.errors import UsageError
from appliance.runner.fit import memory_need_mib

CATALOG = load_catalog()


def loaded(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    return load_catalog(tmp_path / "config.yaml")


@pytest.mark.parametrize(("suite", "rows", "weight"), [("standard", 36, 25), ("classic", 26, 61)])
def test_milabenchs_suites_are_whole(suite, rows, weight):
    assert (len(CATALOG.suites[suite]), sum(CATALOG.suites[suite].values())) == (rows, weight)


@pytest.mark.parametrize(
    ("devices", "named", "counts"),
    [
        (1, [], [1]),
        (6, [], [1, 2, 4, 6]),
        (16, [], [1, 2, 4, 8, 16]),
        (2, ["fp32,scaling-train-g3"], [1, 2, 3]),
    ],
)
def test_the_scaling_suite_fits_the_machine(devices, named, counts):
    suite = load_catalog(None, devices, named).suites["scaling"]
    assert [name for name in suite if "train" in name] == [f"scaling-train-g{count}" for count in counts]
    assert len(suite) == 11 * len(counts)


def test_like_starts_from_another_row(tmp_path):
    catalog = loaded(tmp_path, "benchmarks: {mine: {like: resnet50, plan: all, strategy: fsdp}}")
    mine, base = (catalog.benchmark(name, "full") for name in ("mine", "resnet50"))
    assert (mine.params, mine.parameters, mine.strategy, base.plan) == (
        base.params,
        base.parameters,
        "fsdp",
        "each",
    )
    assert mine.fingerprint() != mine.model_copy(update={"strategy": "ddp"}).fingerprint()


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("mine: {like: resnet5}", "Did you mean resnet50"),
        ("resnet50: {strategy: fsdp}", "need `plan: all`"),
        ("resnet50: {one_process: true}", "`one_process` needs"),
        ("infer-resnet50-b16: {batch_size: 2}", "stands for batch 16"),
        ("infer-resnet50-b16: {tiny: {batch_size: 2}}", "stands for batch 16"),
    ],
)
def test_keys_that_do_not_go_together(tmp_path, entry, words):
    with pytest.raises(UsageError, match=words):
        loaded(tmp_path, f"benchmarks: {{{entry}}}")


@pytest.mark.parametrize(
    ("name", "ranks", "device_gib", "host_gib"),
    [
        ("opt-1_3b", 8, 19.6, 0),
        ("opt-6_7b", 1, 99.2, 0),
        ("opt-6_7b", 8, 23.3, 0),
        ("llm-lora-mp-gpus", 8, 16.4, 0),
        ("llm-full-mp-gpus", 8, 0, 65.7),
    ],
)
def test_the_memory_that_a_rank_needs(name, ranks, device_gib, host_gib):
    need = memory_need_mib(CATALOG.benchmark(name, "full"), ranks)
    assert [round(mib / 1024, 1) for mib in need] == [device_gib, host_gib]
