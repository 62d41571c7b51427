"""The table of cards, the peaks that are worked out, and the floors that come of both."""

import pytest

from appliance.hardware.architectures import architecture_of, architectures, memory_gb_s
from appliance.hardware.model import Device
from appliance.hardware.peaks import card_of, table
from appliance.judge.rules.card_floors import gpu_floor
from appliance.results.store import load_result
from tests.fakes.machines import edit, h100s
from tests.qualify.card_rules import B300, one

# Owners' rates of cards that the table lacks, from zzc0721/torch-performance-test-data. That gives no clocks,
# so each has its rated boost clock. Name, target, units, MHz, and TFLOP/s in fp32 and fp16.
UNLISTED = [
    ("NVIDIA L20", "8.9", 92, 2520, 37.27, 113.26),
    ("NVIDIA H800 PCIe", "9.0", 114, 1755, 37.77, 478.23),
    ("NVIDIA GeForce RTX 5090 D v2", "12.0", 170, 2407, 66.97, 228.57),
    ("NVIDIA H20", "9.0", 78, 1980, 31.99, 142.09),
]


def test_every_source_has_one_licence():
    licensed = [source for sources in table().licences.values() for source in sources]
    assert sorted(licensed) == sorted(table().sources)
    assert {kind.source for kind in architectures().values()} <= set(licensed)
    assert {pci_id for kind in architectures().values() for pci_id in kind.siblings} <= table().cards.keys()


@pytest.mark.parametrize(
    ("target", "name", "units", "clock_mhz", "datasheet"),
    [
        ("8.0", "NVIDIA A100", 108, 1410, 312),
        ("8.6", "NVIDIA GeForce RTX 3080", 68, 1710, 59.5),
        ("8.6", "NVIDIA RTX A6000", 84, 1800, 155),
        ("8.9", "NVIDIA L40", 142, 2490, 181),
        ("8.9", "NVIDIA RTX 6000 Ada Generation", 142, 2505, 364),
        ("9.0", "NVIDIA H200", 132, 1830, 989),
        ("12.0", "NVIDIA GeForce RTX 5080", 84, 2617, 113),
        ("gfx942", None, 304, 2100, 1307.4),
    ],
)
def test_a_worked_out_peak_is_the_datasheets(target, name, units, clock_mhz, datasheet):
    assert architecture_of(target, name).tflop_s(units, clock_mhz)["bf16"] == pytest.approx(
        datasheet, rel=0.01
    )


def test_a_worked_out_memory_peak_is_the_datasheets():
    assert memory_gb_s("8.9", 192, 6251) == pytest.approx(300, rel=0.01)  # an L4
    assert memory_gb_s("gfx942", 8192, 1300) == pytest.approx(5300, rel=0.01)


@pytest.mark.parametrize(("name", "target", "units", "clock_mhz", "fp32", "fp16"), UNLISTED)
def test_a_real_unlisted_card_gets_no_note_and_fails_at_a_third(name, target, units, clock_mhz, fp32, fp16):
    gpu = Device(kind="cuda", index=0, model=name, architecture=target, compute_units=units)
    for row, rate in (("fp32", fp32), ("fp16", fp16)):
        floor = gpu_floor(gpu, row, clock_mhz)
        assert rate / 3 < floor.fail <= floor.note < rate


def test_cards_that_share_an_id_are_told_by_their_units():
    names = {
        units: card and card.name
        for units in (96, 84, None)
        for card in [card_of(Device(kind="rocm", index=0, pci_id="1002:744c", compute_units=units))]
    }
    assert names == {96: "Radeon RX 7900 XTX", 84: "Radeon RX 7900 XT", None: None}


@pytest.mark.parametrize("changes", [{"model": "NVIDIA CMP 90HX"}, {"partition": "vgpu"}])
def test_a_cut_down_or_shared_gpu_has_no_floor(changes):
    assert (
        gpu_floor(Device(kind="cuda", index=0, architecture="8.6", compute_units=50, **changes), "fp16", 1700)
        is None
    )


def test_each_check_says_what_its_floor_rests_on(judge):
    rows = ["bf16", "fp8", "host-to-device", "burn-pulse"]
    said = judge(cards=[*h100s(1, **B300)], rows=rows)
    rests = {
        check["row"]: check["message"].rpartition(" rests on ")[2]
        for check in said.having("PASS", name="known-rate")
    }
    assert rests == {"bf16": "a sibling", "fp8": "a sibling", "host-to-device": "the peak"}
    assert said.having("NOT_CHECKED", name="known-rate")[0]["message"] == "no floor is known for burn-pulse"
    assert judge(**one()).having("PASS", name="known-rate")[0]["message"].endswith("rests on a measurement")


@pytest.mark.parametrize(("fatal", "left"), [(1, 0), (3, 2)])
def test_an_older_releases_count_of_link_errors_loses_its_recoveries_once(run_of, fatal, left):
    def as_release_0_3(result):
        result["software"]["bench"] = "0.3.0"
        result["health"][0]["after"]["gpus"][0]["link_errors"] = {"fatal": fatal, "crc": 0, "corrected": 1}

    edit((run := run_of(**one())) / "result.json", as_release_0_3)
    (run / "result.json").write_text(load_result(run).model_dump_json())
    assert load_result(run).health[0].after.gpus[0].link_errors["fatal"] == left


def test_a_debuggers_variable_is_named_without_its_value(judge, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "/opt/profiler.so")
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "0")
    [note] = judge(**one()).having("NOTE")
    assert note["message"].endswith(": CUDA_INJECTION64_PATH")
    assert "profiler.so" not in (tmp_path / "run0/result.json").read_text()


def test_a_lost_cards_xid_is_not_held_against_the_card_that_hears_of_it(judge):
    heard = {"afterwards": {0: {"xids": [79], "xids_of": "a lost card"}}}
    assert judge(**one() | heard).having("PASS", name="xid")


def test_cards_whose_addresses_are_unread_still_share_the_hosts_links(qualify, run_of):
    def floor():
        checks = qualify(run, spec={"rows": []}).having("PASS", name="known-rate")
        return [check["limit"] for check in checks]

    run = run_of(cards=h100s(4), rows=["host-to-device"])
    with_addresses = floor()
    edit(run / "result.json", lambda result: [gpu.pop("pci_address") for gpu in result["machine"]["gpus"]])
    assert floor() == with_addresses == [pytest.approx(63 / 4 / 4, rel=0.01)]
