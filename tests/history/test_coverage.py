"""A run that tested less closes nothing, and no night's fault is passed over."""

from copy import deepcopy

import pytest

from appliance.judge.spec.model import Spec
from appliance.judge.verdict.qualify import qualify
from appliance.results.trace import Failure
from tests.fakes.cluster import FABRIC, links_of, write_cluster
from tests.fakes.machines import h100s, port
from tests.fakes.network import Network
from tests.history.conftest import HOT, NEW_CARD, ROWS, fates
from tests.qualify.rules import all_at, bus, on_bus, read_in
from tests.qualify.test_kernel_lines import FATAL_SXID, TIMEOUT, kmsg


def logged(*lines):
    return {"cards": on_bus(2), "files": {"dev/kmsg": [kmsg([]), kmsg(lines)]}}


def burning(seconds):
    def lengthen(benchmark):
        timing = benchmark.timing.model_copy(update={"min_s": seconds, "max_s": seconds})
        return benchmark.model_copy(update={"timing": timing}) if benchmark.soak else benchmark

    return {"edit_benchmark": lengthen}


def memory_at(degrees):
    return {"loaded": {1: {"memory_temperature_c": degrees}}}


def lasting(seconds):
    return {"change": lambda result: result["settings"].update(duration_s=seconds)}


def losing_a_port():
    """It has PCIe errors, and is gone after a reboot."""

    def reboot(result):
        first = deepcopy(result["health"][0])
        first["after"]["ports"][0]["aer"] = {"uncorrectable": 1}
        result["health"][0]["before"]["ports"] = result["health"][0]["after"]["ports"] = []
        result["health"].insert(0, first)

    return {"files": port("mlx5_0"), "change": reboot}


FOUR = {"cards": on_bus(4), "build": bus(4), "rows": [*ROWS, "all-reduce"]}
TESTS_LESS = {
    "no log after an SXid": (logged(FATAL_SXID), {"cards": on_bus(2)}, logged()),
    "no log after an Xid that only it had": (logged(TIMEOUT), {"cards": on_bus(2)}, logged()),
    "no reading": (memory_at(99), memory_at(None), {}),
    "a shorter burn": (HOT | burning(3600), {}, burning(3600)),
    "a shorter --duration": (HOT | lasting(3600), {}, lasting(3600)),
    "without the port": (losing_a_port(), {}, {"files": port("mlx5_0")}),
    "one GPU's heat": (HOT, {"cards": h100s(2)[1:], "rows": ["burn"]}, {"rows": ["burn"]}),
    "a job on half the GPUs": (all_at("all-reduce", 0.3, 4) | FOUR, FOUR | {"cards": on_bus(2)}, FOUR),
}


@pytest.mark.slow
@pytest.mark.parametrize(("faulty", "less", "as_much"), TESTS_LESS.values(), ids=TESTS_LESS)
def test_only_a_run_that_tests_as_much_closes_a_fault(night, tmp_path, faulty, less, as_much):
    runs = [night(day, **values) for day, values in enumerate((faulty, less, as_much), 1)]
    [fault] = qualify(runs, Spec(rows=ROWS)).history
    assert fault.closing_run == str(runs[2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "lighter",
    [{"definition": {"pulse_hz": [5]}}, {"fingerprint": "of an edited file"}, {"batch": 4}],
    ids=["pulsed", "edited", "halved"],
)
def test_a_row_of_your_own_closes_a_fault_only_with_the_same_work(night, lighter):
    def own(batch=8, **keys):
        def rename(result):
            result["settings"]["benchmarks"][0]["name"] = "mine"
            result["rows"][0].update({"name": "mine", "definition": {}, "fingerprint": "a"} | keys)

        def at_batch(benchmark):
            return benchmark.model_copy(update={"batch_size": batch})

        return {"rows": ["bf16"], "change": rename, "edit_benchmark": at_batch}

    runs = [night(1, **own(), **HOT), night(2, **own(**lighter)), night(3, **own())]
    [fault] = qualify(runs, Spec(rows=["mine"])).history
    assert fault.closing_run == str(runs[2])


def test_an_xid_that_the_driver_told_needs_no_log_to_close(night, judged):
    night(1, **logged(TIMEOUT), afterwards={1: {"xids": [119]}})
    night(2, cards=on_bus(2))
    assert fates(judged().history) == [("xid", "run")]


@pytest.mark.slow
def test_a_wrong_result_that_names_no_gpu_stays_until_a_part_is_new(night, judged):
    failure = {"failure": Failure(kind="wrong-result", reason="wrong result", shared=True)}
    rows = [*ROWS, "all-reduce"]
    night(1, rows=rows, edit_trace=lambda name, t: t.model_copy(update=failure) if name == rows[-1] else t)
    night(2, rows=rows)
    assert fates(judged().history) == [("wrong-result", "open")]
    night(3, rows=rows, cards=NEW_CARD)
    assert fates(judged().history) == [("wrong-result", "replaced")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("usual", "once", "check"),
    [
        (memory_at(88), memory_at(97), "memory-temperature"),
        ({"speed": {1: 0.92}}, {"speed": {1: 0.88}}, "spread"),
    ],
)
def test_a_small_step_over_a_limit_shows_on_a_middle_night(night, usual, once, check):
    runs = [night(day, rows=["bf16"], **once if day == 3 else usual) for day in range(1, 7)]
    assert fates(qualify(runs, Spec(rows=["bf16"])).history) == [(check, "run")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reading", "check"),
    [({"throttle_reasons": ["hw_slowdown"]}, "slowdown"), ({"pcie_width": 8}, "pcie-width")],
)
def test_what_is_harmless_under_pulses_shows_under_a_steady_load_on_a_middle_night(night, reading, check):
    rows = [*ROWS, "burn-pulse"]

    def seen_in(*names):
        edits = {name: read_in(name, **reading)["edit_trace"] for name in names}
        return {"edit_trace": lambda name, trace: edits[name](name, trace) if name in edits else trace}

    each = (seen_in("burn", "burn-pulse") if day == 3 else seen_in("burn-pulse") for day in range(1, 7))
    runs = [night(day, rows=rows, cards=h100s(), **values) for day, values in enumerate(each, 1)]
    assert fates(qualify(runs, Spec(rows=rows)).history) == [(check, "run")]


def network(**shape):
    return Network(**{"nodes": 6, "rails": 1, "per_leaf": 2} | shape)


SLOW_LEAF = network(slow={("uplinks", 2): 0.5})


@pytest.fixture
def after(tmp_path):
    """The verdict on runs of these networks, each with the options of its folder."""

    def call(*runs, **terms):
        for day, (made, options) in enumerate(runs, 1):
            write_cluster(tmp_path / "runs" / str(day), made, day=day, **options)
        return qualify([tmp_path / "runs"], Spec.model_validate({"rows": [FABRIC]} | terms))

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "fate"),
    [
        ((network(), {}), "run"),
        ((network(), {"with_layout": False}), "open"),
        ((network(), {"transport": "NET/Socket"}), "open"),
        ((network(oversubscription=2), {}), "open"),
    ],
    ids=["mended", "no layout", "TCP", "all as slow"],
)
def test_a_switchs_fault_closes_only_if_its_links_are_shown_to_be_sound(after, later, fate):
    assert fates(after((SLOW_LEAF, {}), later).history) == [("switches", fate)]


@pytest.mark.slow
def test_another_cluster_does_not_close_a_switchs_fault(after):
    plain = {"with_layout": False}
    runs = (network(nodes=8, slow={("uplinks", 2): 0.3}), plain), (network(nodes=2), plain)
    other = network(nodes=8), plain | {"first": 50}
    assert fates(after(*runs, other).history) == [("switches", "open")]


def test_a_ports_fault_is_not_closed_over_tcp(after):
    runs = (network(slow={("port", 3, 0): 0.6}), {}), (network(), {"transport": "NET/Socket"})
    assert fates(after(*runs).history) == [("links", "open")]


@pytest.mark.slow
def test_a_port_that_is_slow_to_answer_shows_on_a_middle_night(after):
    made = network(nodes=4, per_leaf=4, noise=0)
    late = {"links": links_of(made.survey(), lambda a, b, rail: 50 if 3 in (a, b) else 20)}
    assert fates(after(*((made, late if day == 2 else {}) for day in range(6))).history) == [("links", "run")]


@pytest.mark.slow
def test_one_of_two_switches_can_be_mended(after):
    both, one = ({("uplinks", leaf): 0.5 for leaf in leaves} for leaves in ((1, 3), (3,)))
    verdict = after(*((network(nodes=12, leaves_per_pod=6, slow=slow), {}) for slow in (both, one)))
    assert {fault.switch: fault.state for fault in verdict.history} == {"leaf1": "closed", "leaf3": "open"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("waiver", "verdict", "fate"),
    [
        ({"component": "leaf2", "repaired": "2026-01-01"}, "PASS", "waived"),
        ({"component": "leaf2", "repaired": "2025-12-31"}, "FAIL", "open"),
        ({"node": "gpu[0000-0005]"}, "FAIL", "open"),
    ],
)
def test_a_waiver_on_a_switch(after, waiver, verdict, fate):
    found = after((SLOW_LEAF, {}), waivers=[{"check": "switches", "reason": "agreed"} | waiver])
    assert (found.verdict, fates(found.history)) == (verdict, [("switches", fate)])


def test_oversubscription_with_no_layout_blames_no_switch():
    named, _ = Network(16, rails=2, oversubscription=3).named(with_layout=False)
    assert named <= {("strays",)}
