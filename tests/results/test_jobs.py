"""The figures of jobs over several ranks, of latency rows and of scaling, from exact traces."""

import pytest

from appliance.hardware.model import Reading
from appliance.results.families import families, with_scaling
from appliance.results.figures import fill_row
from appliance.results.trace import CaseTrace, Facts, Failure, Sample, Trace
from tests.fakes.results import row, trace

LABEL = "GPU {}".format


def ranks(*seconds, launch=0, **values):
    return [trace(own, device=rank, rank=rank, launch=launch, **values) for rank, own in enumerate(seconds)]


def test_a_job_has_all_the_ranks_items_in_the_slowest_ranks_time():
    readings = [Reading(time_s=102 + t, energy_j=100 * t) for t in range(5)]
    job = fill_row(row(plan="all"), ranks([1, 3], [3, 1], readings=readings), LABEL)
    assert (job.perf, job.score, job.n, job.step_ms) == (10, 10, 1, 2000)
    assert job.energy_per_item_j == pytest.approx(800 / 40)
    assert fill_row(row(plan="all"), ranks([1, 1], [1, 4]), LABEL).perf == 8


def test_a_launch_fails_whole_and_for_its_first_cause():
    bad = ranks([1, 1], [1, 1], [1, 1], launch=1)
    bad[0] = bad[0].model_copy(update={"failure": Failure(kind="peer", reason="Connection reset")})
    bad[2] = bad[2].model_copy(update={"failure": Failure(reason="Xid")})
    job = fill_row(row(plan="all"), [*ranks([2, 2], [2, 2], [2, 2]), *bad], LABEL)
    assert (job.n, job.fail, job.perf, job.score, job.reason) == (2, 1, 15, 7.5, "rank 2 (GPU 2): Xid")


def latency_of(passes_ms):
    passes_s = tuple(ms / 1000 for ms in passes_ms)
    samples = [
        Sample("warmup", 1, 1, 9, None, (9,)),
        Sample("measure", len(passes_s), len(passes_s), sum(passes_s), None, passes_s),
    ]
    return fill_row(row(), [Trace(device=0, launch=0, samples=samples)], LABEL).latency_ms.model_dump()


def test_percentiles_are_exact_and_leave_the_warmup_out():
    expected = {"p50": 101, "p95": 191, "p99": 199, "mean": 101, "min": 1, "max": 201}
    assert latency_of(range(201, 0, -1)) == pytest.approx(expected)


@pytest.mark.parametrize(("count", "known"), [(3, 0), (4, 1), (39, 1), (40, 2), (199, 2), (200, 3)])
def test_a_percentile_with_too_few_passes_is_null(count, known):
    found = latency_of([5] * count)
    assert [found[key] is not None for key in ("p50", "p95", "p99")] == [place < known for place in range(3)]


def linked(nodes, slow):
    def case(*ends):
        members = [f"node {end}" for end in sorted(ends)]
        samples = [Sample("measure", 1, 5, 4 if slow(*sorted(ends)) else 1)] * 3
        return CaseTrace(name=" with ".join(members), members=members, samples=samples)

    traces = [
        trace(
            [1, 1],
            rank=n,
            node=n,
            facts=Facts(cases=[case(n, other) for other in range(nodes) if other != n]),
        )
        for n in range(nodes)
    ]
    found = fill_row(row(plan="nodes", unit="GB/s"), traces, LABEL)
    return found, [warning for warning in found.warnings if warning.startswith("slow-link")]


def test_even_links_raise_no_warning():
    found, warnings = linked(4, lambda *_: False)
    assert ([case.perf for case in found.cases], warnings) == ([10] * 6, [])


def test_one_bad_cable_is_named():
    [warning] = linked(4, lambda *ends: ends == (1, 3))[1]
    assert warning.startswith("slow-link: node 1 with node 3 at 2.5, where the best has 10 GB/s")


@pytest.mark.parametrize("nodes", [3, 4, 9])
def test_one_bad_adapter_is_named(nodes):
    [warning] = linked(nodes, lambda *ends: 2 in ends)[1]
    assert warning.startswith("slow-link: every link of node 2 is slow")


def scaled(devices, perf, **values):
    definition = {"workload": "w", "devices": devices}
    figures = {"perf": perf, "ci95": (0.99 * perf, 1.01 * perf), "device_count": devices}
    return row(f"train-g{devices}", plan="all", definition=definition, **figures | values)


def test_the_published_four_l4_study_reads_34_and_22_percent_and_is_flagged():
    rows = with_scaling(with_scaling([scaled(1, 4.63), scaled(2, 3.16), scaled(4, 3.99)]))
    assert [(r.scaling.kind, round(r.scaling.efficiency_pct)) for r in rows] == [
        ("weak", 100),
        ("weak", 34),
        ("weak", 22),
    ]
    assert [[w.partition(". ")[0] for w in r.warnings] for r in rows] == [
        [],
        ["slower-with-more: 32% slower on 2 devices than on 1"],
        ["slower-with-more: 14% slower on 4 devices than on 1"],
    ]


def test_a_loss_within_the_noise_is_not_flagged_and_unlike_rows_are_not_scaled():
    rows = with_scaling([scaled(1, 10), scaled(2, 9.9), scaled(4, 30, batch_size=1)])
    assert (rows[1].warnings, rows[2].scaling) == ([], None)
    assert with_scaling([scaled(2, 10), scaled(4, 20)])[1].scaling is None


def test_families_are_in_numeric_order():
    found = families([scaled(16, 1), scaled(2, 1), row("other")], "devices")
    assert {name: [r.name for r in rows] for name, rows in found.items()} == {
        "train": ["train-g2", "train-g16"]
    }


def test_precisions_go_from_wide_to_narrow():
    rows = [
        row(f"net-{name}", definition={"precision": name}) for name in ("bf16", "fp8", "fp32", "fp16", "tf32")
    ]
    assert [r.name[4:] for r in families(rows, "precision")["net"]] == ["fp32", "tf32", "fp16", "bf16", "fp8"]
