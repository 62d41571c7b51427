"""Each fault gives its verdict, by one check that names the GPU."""

import pytest

from appliance.results.trace import Failure
from appliance.results.warnings import WarningCode
from tests.fakes.hardware import h100, uuid
from tests.fakes.machines import h100s, port
from tests.qualify.card_rules import GH200
from tests.qualify.rules import pairs, read_in, with_facts

AMD_CARD = "sys/bus/pci/devices/0000:1c:00.0"


def with_one(**changes):
    cards = h100s()
    cards[5] |= changes
    return {"cards": cards}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words", "machine"),
    [
        ("ecc", "1 uncorrectable ECC error during", {"afterwards": {5: {"ecc_errors": [[0, 0], [1, 1]]}}}),
        ("ecc", "during the run", {"afterwards": {5: {"ecc_errors": [[0, 0], [0, 1]]}}}),
        ("ecc", "since the driver", with_one(ecc_errors=[[0, 0], [2, 2]])),
        ("slowdown", "hw_slowdown", {"loaded": {5: {"reasons": 0x8 | 0x4}}}),
        ("slowdown", "hw_slowdown, hw_thermal", {"loaded": {5: {"reasons": 0x48}}}),
        ("slowdown", "power_brake between", {"afterwards": {5: {"slowdown_ns": {"271": 50_000_000}}}}),
        ("pcie-generation", "Gen3 under load, on a Gen5", {"loaded": {5: {"generation": 3}}}),
        ("pcie-generation", "Gen3 under load, on a Gen5", with_one(generation=3, max_generation=3)),
        ("pcie-generation", "Gen4", {"loaded": {5: {"generation": 4}}}),
        ("pcie-width", "others have x16", {"loaded": {5: {"width": 8}}}),
        ("pcie-replays", "900", {"afterwards": {5: {"replays": 900}}}),
        ("remapping", "next reset", {"afterwards": {5: {"remapped": [0, 1, 1, 0]}}}),
        ("remapping", "could not", with_one(remapped=[0, 8, 0, 1])),
        ("remapping", "63 pages", with_one(remapped=None, retired=[60, 3], retirement_pending=0)),
        ("xid", "Xid 13, 79", {"afterwards": {5: {"xids": [79, 13]}}}),
        ("nvlink", "16 of its 18", with_one(nvlinks=[1] * 16 + [0, 0])),
        ("nvlink", "went down", {"afterwards": {5: {"nvlinks": [0] + [1] * 17}}}),
        ("link-errors", "1 uncorrected", {"afterwards": {5: {"nvlink_errors": [0, 1, 0, 0]}}}),
        ("power-limit", "500 W", with_one(power_limit_mw=500_000)),
        ("other-process", "30,000 MiB", with_one(used_mib=30000)),
        ("alike", "memory", with_one(memory_mib=65000)),
        ("alike", "model", with_one(name="NVIDIA H100 PCIe")),
        (
            "gpus.max_temperature_c",
            "88",
            {"loaded": {5: {"temperature_c": 88}}, "spec": {"gpus": {"max_temperature_c": 85}}},
        ),
        ("minimum", "650", {"speed": {("bf16", 5): 0.92}, "spec": {"minimum": {"bf16": 650}}}),
        ("spread", "-3%", {"speed": {("bf16", 5): 0.95}, "spec": {"max_gpu_spread_pct": 3}}),
    ],
)
def test_a_fault_fails_and_names_the_gpu(judge, name, words, machine):
    check = judge(**machine).only("FAIL")
    assert check["name"] == name and words in check["message"] and check["next_step"]
    assert check["message"].startswith("GPU 5: ")
    assert (check["gpu"]["uuid"], check["gpu"]["pci_address"]) == (uuid(5), "0000:15:00.0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("ecc", {"ras/umc_err_count": ["ue: 0\nce: 0", "ue: 1\nce: 0"]}),
        ("remapping", {"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : P"}),
        ("link-errors", {"ras/xgmi_wafl_err_count": ["ue: 0\nce: 0", "ue: 2\nce: 0"]}),
        ("pcie-replays", {"pcie_replay_count": [0, 5000]}),
        ("power-limit", {"hwmon/hwmon3/power1_cap": 600_000_000}),
    ],
)
def test_amds_counters(judge, name, files):
    check = judge(cards=[], amd=2, files={f"{AMD_CARD}/{key}": text for key, text in files.items()}).only(
        "FAIL"
    )
    assert (check["name"], check["gpu"]["index"]) == (name, 1)


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 8])
def test_one_gpu_15_percent_slow(judge, count):
    said = judge(cards=h100s(count), speed={1: 0.85})
    assert said.code == 1
    assert {(c["name"], c["row"], c["gpu"]["index"]) for c in said.having("FAIL")} == {
        ("spread", row, 1) for row in ("bf16", "resnet50", "burn")
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "loaded", "cause"),
    [
        (
            "bf16",
            {"reasons": 0x24, "temperature_c": 90, "clock_mhz": 1400},
            "heat: thermal slowdown at 90 °C",
        ),
        ("bf16", {"clock_mhz": 1400}, "power: held at its power cap, at 1400 MHz against 1755"),
        ("resnet50", {"width": 4}, "a narrow link: PCIe Gen5 x4"),
        ("bf16", {"width": 4}, None),
        ("bf16", {}, None),
    ],
)
def test_the_likely_cause(judge, row, loaded, cause):
    [check] = judge(speed={(row, 5): 0.85}, loaded={5: loaded}).having("FAIL", name="spread")
    assert check["cause"].startswith(cause) if cause else check["cause"] is None


@pytest.mark.slow
@pytest.mark.parametrize(("limit_w", "cause"), [(700, None), (600, "power: its limit is 600 W of 900")])
def test_only_a_power_limit_that_fails_is_a_cause(judge, limit_w, cause):
    cards = [h100(0, **GH200, power_limit_mw=limit_w * 1000)]
    said = judge({"minimum": {"bf16": 5000}}, cards=cards, rows=["bf16"])
    assert [check["cause"] for check in said.having("FAIL") if check["row"]] == [cause]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "pulse_hz", "status"), [("burn", [1], "NOTE"), ("burn-pulse", [], "FAIL")])
def test_a_row_is_pulsed_by_its_definition_and_not_by_its_name(judge, name, pulse_hz, status):
    def redefined(benchmark):
        return benchmark.model_copy(update={"pulse_hz": pulse_hz}) if benchmark.name == name else benchmark

    slowed = read_in(name, throttle_reasons=["hw_slowdown"])
    said = judge(rows=["bf16", name], edit_benchmark=redefined, **slowed)
    assert said.having(status, name="slowdown")


@pytest.mark.slow
def test_a_gpu_that_waits_for_its_loader_is_not_blamed_unless_the_rate_was_ordered(judge):
    waiting = with_facts(
        "resnet50", lambda t: {"warnings": [WarningCode.LOADER_BOUND.say("waited")] * (t.device == 5)}
    )
    machine = {"speed": {("resnet50", 5): 0.8}, "edit_trace": waiting}
    assert "data loader" in judge(**machine).only("INCONCLUSIVE")["cause"]
    assert "data loader" in judge({"minimum": {"resnet50": 90}}, **machine).having("FAIL")[0]["cause"]


def test_seven_gpus_where_eight_were_ordered(judge):
    check = judge({"gpus": {"count": 8}}, cards=h100s(7)).only("FAIL")
    assert (check["measured"], check["limit"]) == (7, 8) and "1 missing" in check["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "met", "missed"),
    [
        ("model", "nvidia h100  80GB HBM3", "NVIDIA H100 PCIe"),
        ("min_memory_gib", 80, 81),
        ("min_driver", "580.65", "580.126"),
        ("min_driver", 580, 590),
        ("vbios", "96.00.99.00.01", "96.00.99.00.02"),
        ("min_pcie_generation", 5, 6),
        ("min_nvlinks", 18, 19),
        ("min_power_limit_w", 700, 701),
    ],
)
def test_terms_of_the_order(judge, key, met, missed):
    assert judge({"gpus": {key: met}}, cards=h100s(1)).code == 0
    assert judge({"gpus": {key: missed}}, cards=h100s(1)).only("FAIL")["gpu"]["index"] == 0


def test_gpus_that_are_all_slow_miss_the_cards_known_rate(judge):
    assert [(c["name"], c["row"]) for c in judge(cards=h100s(1), speed={0: 0.6}).having("FAIL")] == [
        ("known-rate", "bf16"),
        ("known-rate", "burn"),
    ]
    assert judge({"minimum": {"bf16": 400}}, cards=h100s(1), speed={0: 0.6}).code == 0


def test_a_rate_above_the_peak_at_the_clock_seen_is_a_measuring_fault(judge):
    assert judge(cards=h100s(1), loaded={0: {"clock_mhz": 1100}}).only("INCONCLUSIVE")["name"] == "above-peak"


def test_a_gpu_that_falls_off_the_bus(judge):
    assert (
        judge(afterwards={5: {"fail": {"*": 15}}}).having("FAIL")[0]["message"]
        == "GPU 5: it fell off the bus"
    )


@pytest.mark.parametrize(("error", "code"), [(15, 1), (4, 0)], ids=["lost", "not given to the container"])
def test_a_gpu_that_the_driver_counts_and_will_not_open(judge, error, code):
    cards = h100s(4)
    cards[3]["fail"] = {"*": error}
    said = judge(cards=cards)
    assert (said.code, [check["gpu"]["index"] for check in said.having("FAIL")]) == (code, [3] * code)


def test_a_crash_names_its_gpu(judge):
    def crash(name, trace):
        struck = (name, trace.device) == ("bf16", 5)
        return trace.model_copy(update={"failure": Failure(reason="CUDA error")}) if struck else trace

    assert judge(edit_trace=crash).only("FAIL")["message"] == "GPU 5: bf16 failed: CUDA error"


def test_a_burn_that_fades(judge):
    def fade(name, trace):
        late = [sample._replace(seconds=1.25 * sample.seconds) for sample in trace.samples[8:]]
        return trace.model_copy(update={"samples": trace.samples[:8] + late}) if name == "burn" else trace

    assert judge(cards=h100s(1), edit_trace=fade).having("NOTE", name="sustained")[0][
        "measured"
    ] == pytest.approx(80, 0.01)
    assert (
        judge({"min_sustained_pct": 90}, cards=h100s(1), edit_trace=fade).only("FAIL")["name"] == "sustained"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "words"),
    [
        (port("mlx5_1", state="1: DOWN"), "not active: mlx5_1/1"),
        (port("mlx5_1", layer="Ethernet"), "1 active InfiniBand ports"),
        (port("mlx5_1", rate=200), "200 Gbit/s on mlx5_1/1"),
        (port("mlx5_1", link_downed=[2, 3]), "mlx5_1/1 went down"),
        (port("mlx5_1", symbol_error=[9, 30]), "symbol_error 21"),
    ],
)
def test_infiniband(judge, second, words):
    order = {"infiniband": {"ports": 2, "min_rate_gbit_s": 400, "max_errors": 10}}
    assert judge(order, cards=h100s(1), files=port("mlx5_0") | port("mlx5_1")).code == 0
    assert words in judge(order, cards=h100s(1), files=port("mlx5_0") | second).only("FAIL")["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("used", "spec", "code"), [("NET/IB", {}, 0), ("NET/Socket", {}, 1), ("NET/Socket", None, 0)]
)
def test_tcp_where_infiniband_was_ordered(judge, used, spec, code):
    over = with_facts("all-reduce-multinode", lambda _: {"transports": ["P2P", used]})
    order = None if spec is None else {"infiniband": spec}
    said = judge(order, rows=["bf16", "all-reduce-multinode"], nodes=2, files=port("mlx5_0"), edit_trace=over)
    assert said.code == code and [check["name"] for check in said.having("FAIL")] == ["transport"] * code


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_slow", "words"),
    [
        (lambda a, b: 5 in (a, b), "GPU 5: all its links"),
        (lambda a, b: (a, b) == (2, 6), "GPU 2 with GPU 6"),
        (lambda a, b: a // 4 != b // 4, "GPU 0 with GPU 4"),
    ],
)
def test_slow_links_of_a_board_are_named(judge, is_slow, words):
    said = judge(**pairs(lambda a, b: 100 if is_slow(a, b) else 340))
    assert words in said.only("FAIL")["message"]
