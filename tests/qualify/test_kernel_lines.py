"""The kernel log in a verdict. Each line has the form of a real one, and a harmless line beside it."""

import pytest

from appliance.judge.evidence import stated_nodes
from appliance.judge.rules.engine import node_checks
from appliance.judge.spec.model import Spec
from appliance.results.store import load_result
from tests.fakes.hardware import Sysroot, h100, install_nvml, uuid
from tests.fakes.machines import desktop, edit
from tests.fakes.sysfs import nvidia_gpu, rdma_adapter

XID = "NVRM: Xid (PCI:0000:5e:00): "  # of GPU 1
SXID = "nvidia-nvswitch3: SXid (PCI:0000:c7:00.0): "
AMD = "amdgpu 0000:1c:00.0: amdgpu: "  # GPU 1
MLX5 = "mlx5_core 0000:c0:00.0: "
ABOVE = "pcieport 0000:5d:00.0: "  # GPU 1
TIMEOUT = f"{XID}119, pid=1, name=python, Timeout after 6s of waiting for RPC response from GPU1 GSP!"
FATAL_SXID = f"{SXID}20034, Fatal, Link 30 LTSSM Fault Up"
DEAD_ADAPTER = f"{MLX5}poll_health:800:(pid 0): Fatal error 1 detected"
ASKS = f"{XID}154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
ASKS_NO_MORE = f"{XID}154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.105.08"
UNNAMED = "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled seq=7, emitted seq=9"


def kmsg(lines):
    return "".join(
        f"3,{n},{n + 1}000000,-;{line}\n" for n, line in enumerate(["Linux version 6.8.0", *lines])
    )


def two_cards(**changes):
    return [h100(number, used_mib=0, **changes) for number in range(2)]


def build(root):
    nvidia_gpu(root, 0), nvidia_gpu(root, 1), rdma_adapter(root), rdma_adapter(root, 1, active=False)


def told(checks):
    """Each FAIL, INCONCLUSIVE and NOTE: its status, its rule, its GPU or port, and its action."""
    return [
        (one["status"], one["name"], one["gpu"]["index"] if one["gpu"] else one["port"], one["action"])
        for one in checks
        if one["status"] in ("FAIL", "INCONCLUSIVE", "NOTE") and one["name"] != "port-down"
    ]


@pytest.fixture
def checks_of(run_of):
    def call(during=(), before=(), spec=None, **machine):
        is_amd = any("amdgpu" in line for line in (*before, *during))
        made = {"cards": [], "amd": 2} if is_amd else {"cards": two_cards(), "build": build}
        made |= {"rows": ["bf16"], "files": {"dev/kmsg": [kmsg(before), kmsg([*before, *during])]}}
        [node] = stated_nodes(load_result(run_of(**made | machine)))
        return [
            one.model_dump()
            for one in node_checks(node, Spec.model_validate({"rows": ["bf16"]} | (spec or {})))
        ]

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "name", "where", "action"),
    [
        (TIMEOUT, "xid", 1, "reset"),
        ("NVRM: Xid (PCI:0000:5e:00 GPU-I:05): 95, pid=7062, Uncontained: LTC TAG", "xid", 1, "replace"),
        (f"{XID}149, NETIR_INT  Fatal   XC0 i0 Link -1 (0x000fe406 0x00000000)", "xid", 1, "reset"),
        (f"{XID}151, pid=1, name=python, Key rotation failed", "xid", 1, "reboot"),
        (f"{XID}92, pid=1, High single-bit ECC error rate", "xid", 1, "reset"),
        (f"{XID}69, pid=1, Class Error: ChId 0008", "xid", 1, "reset"),
        ("NVRM: GPU 0000:5e:00.0: GPU has fallen off the bus.", "gpu-log", 1, "reboot"),
        (FATAL_SXID, "nvswitch", None, "reboot"),
        (f"{AMD}GPU reset begin!", "gpu-log", 1, "reset"),
        (f"{AMD}ring comp_1.0.0 timeout, signaled seq=1, emitted seq=3", "gpu-log", 1, "reset"),
        (f"{AMD}{{1}}10 uncorrectable hardware errors detected in umc block", "gpu-log", 1, "replace"),
        (
            f"{AMD}{{1}}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
            "gpu-log",
            1,
            "reset",
        ),
        (UNNAMED, "gpu-log", None, "reset"),
        (DEAD_ADAPTER, "adapter-log", "mlx5_0/1", "reboot"),
        (
            f"{MLX5}Port module event[error]: module 0, Cable error, Bus stuck",
            "adapter-log",
            "mlx5_0/1",
            "cabling",
        ),
        (
            "bnxt_en 0000:c0:00.0: QPLIB: bnxt_re_is_fw_stalled: FW STALL Detected.",
            "adapter-log",
            "mlx5_0/1",
            "reboot",
        ),
        (
            "mlx5_core 0000:d0:00.0: poll_health:800:(pid 0): Fatal error 1 detected",
            "adapter-log",
            None,
            "reboot",
        ),
        (
            f"{MLX5}PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible",
            "adapter-log",
            "mlx5_0/1",
            "cabling",
        ),
        (f"{ABOVE}AER: Multiple Uncorrected (Fatal) error received: 0000:5d:00.0", "gpu-log", 1, "cabling"),
        (f"{ABOVE}DPC: containment event, status:0x1f01 source:0x0000", "gpu-log", 1, "cabling"),
    ],
)
def test_a_fault_fails_its_part_during_the_run_and_is_a_note_before_it(checks_of, line, name, where, action):
    assert told(checks_of([line])) == [("FAIL", name, where, action)]
    assert told(checks_of(before=[line])) == [("NOTE", name, where, action)]


HARMLESS = [
    LOADED,
    f"{SXID}22013, Non-fatal, Link 44 Minion Link DLREQ interrupt",
    f"{MLX5}mlx5_pcie_event:326:(pid 165): Detected insufficient power on the PCIe slot (27W).",
    f"{MLX5}mlx5_cmd_out_err:838:(pid 9): ACCESS_REG(0x805) op_mod(0x1) failed, status bad resource(0x5)",
    f"{MLX5}Port module event: module 0, Cable unplugged",
    f"{ABOVE}DPC: enabled with IRQ 27",
    f"{ABOVE}AER: Uncorrected (Fatal) error received: 0000:5f:00.0",  # a disk's
]
A_PROGRAMS = [f"{XID}{code}, pid=1, name=python, Ch 00000008" for code in (13, 31, 43, 45)] + [
    f"{XID}145, RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0409a0c2 0x00000008)",
    f"{SXID}12028, Non-fatal, Link 32 egress non-posted PRIV error (First)",
    f"{ABOVE}PCIe Bus Error: severity=Correctable, type=Data Link Layer, (Receiver ID)",
]
AMDS = [
    f"{AMD}0 uncorrectable hardware errors detected in umc block",
    f"{AMD}[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:8 pasid:32769)",
    f"{AMD}ring gfx_0.0.0 timeout, but soft recovered",
]


def test_a_healthy_machines_lines_give_no_note(checks_of):
    assert told(checks_of(HARMLESS, [*HARMLESS, *A_PROGRAMS])) == [] == told(checks_of(before=AMDS))


@pytest.mark.slow
@pytest.mark.parametrize(
    "lines",
    [
        A_PROGRAMS,
        AMDS,
        ["NVRM: Xid (PCI:0000:74:00): 79, pid=1, GPU has fallen off the bus."],
        [UNNAMED, "amdgpu 0000:c3:00.0: amdgpu: GPU reset begin!"],
        ["mlx5_core 0000:c1:00.0: Port module event[error]: module 0, Cable error, Unknown identifier"],
    ],
    ids=["a program's", "a program's on AMD", "another GPU's", "integrated graphics'", "an unused port's"],
)
def test_what_is_not_this_hardwares_fault_is_only_a_note(checks_of, lines):
    assert {status for status, *_ in told(checks_of(lines))} == {"NOTE"}


def test_azures_xids_fail_no_desktop_and_the_spec_overrules(checks_of):
    line = f"{XID}56, pid=1, CMDre 00000000"
    on_desktop = checks_of([line], cards=[desktop() | {"bus_id": "00000000:5E:00.0", "generation": 4}])
    assert ("NOTE", "xid", 0, "rerun") in told(on_desktop)
    assert told(checks_of([line], spec={"gpus": {"ignore_xids": [56]}})) == [("NOTE", "xid", 1, None)]


def test_a_line_settles_the_drivers_event(checks_of):
    event = {"afterwards": {1: {"xids": [145, 154], "recovery": None}}}
    assert told(checks_of([A_PROGRAMS[4], ASKS_NO_MORE], **event)) == [("NOTE", "xid", 1, "rerun")]
    assert told(checks_of([A_PROGRAMS[4], ASKS], **event)) == [("FAIL", "xid", 1, "reset")]


def test_the_log_stands_in_for_events_that_the_driver_does_not_give(checks_of):
    assert told(checks_of(cards=two_cards(xids=None))) == []
    assert {one[:2] for one in told(checks_of(cards=two_cards(xids=None), files={}))} == {
        ("INCONCLUSIVE", "xid")
    }


def test_an_event_of_another_card_is_not_this_ones(checks_of):
    assert told(checks_of(afterwards={0: {"xids": [79], "xids_of": uuid(1)}, 1: {"xids": [79]}})) == [
        ("FAIL", "xid", 1, "reboot")
    ]


def test_an_unread_log_is_said_and_is_no_note(checks_of):
    checks = checks_of(files={})
    assert told(checks) == []
    assert [one["status"] for one in checks if one["name"] == "kernel-log"] == ["NOT_CHECKED"]


def test_the_lines_of_a_killed_row_count_when_the_run_is_resumed(run_of, qualify):
    def resume(result, row):
        [first] = result["health"]
        second = first | {
            "kernel_log": first["kernel_log"] | {"lines": [dict(first["kernel_log"]["lines"][0])]}
        }
        second["kernel_log"]["lines"][0]["time"] = first["after"]["time"]
        result["health"] = [first | {"running_row": row, "kernel_log": {}}, second]

    for row, status in (("bf16", "FAIL"), (None, "NOTE")):
        run = run_of(cards=two_cards(), rows=["bf16"], files={"dev/kmsg": kmsg([TIMEOUT])})
        edit(run / "result.json", lambda result, row=row: resume(result, row))
        said = qualify(run, spec={"rows": ["bf16"]})
        assert said.having(status, name="xid")
        in_claims = [
            one for claim in said.document["claims"] for one in claim["xids"] + claim["kernel_lines"]
        ]
        assert [one["during_run"] for one in in_claims] == ([True, True] if row else [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([TIMEOUT], "FAIL"),
        ([TIMEOUT, LOADED], "NOTE"),
        ([TIMEOUT, LOADED, TIMEOUT], "FAIL"),
        ([TIMEOUT, ASKS], "NOTE"),  # the driver asks for none now
        ([TIMEOUT, ASKS_NO_MORE], "NOTE"),
        ([TIMEOUT, "bench: reset 0000:5e:00.0"], "NOTE"),
        ([TIMEOUT, "bench: reset 0000:53:00.0"], "FAIL"),
        ([f"{XID}79, GPU has fallen off the bus.", ASKS], "FAIL"),
        ([FATAL_SXID], "FAIL"),
        ([FATAL_SXID, "bench: reset all"], "NOTE"),
        ([DEAD_ADAPTER, LOADED], "FAIL"),
        ([DEAD_ADAPTER, f"{MLX5}mlx5_health_try_recover:335:(pid 9): health recovery succeeded"], "NOTE"),
        ([*HARMLESS, *A_PROGRAMS], None),
    ],
)
def test_check_fails_a_fault_until_a_reset_has_followed(command, tmp_path, monkeypatch, lines, status):
    root = Sysroot(tmp_path / "root")
    monkeypatch.setenv("BENCH_SYSROOT", str(root.root))
    install_nvml(monkeypatch, two_cards())
    build(root)
    root.write("/dev", {"kmsg": kmsg(lines)})
    said = command("check", "--json")
    assert [one[0] for one in told(said.document["checks"])] == ([status] if status else [])
    assert said.code == (status == "FAIL")
    for claim in said.document["claims"]:
        assert claim["retest"]["command"] == "bench check"
        assert lines[0] in [line["text"] for line in claim["kernel_lines"]]
