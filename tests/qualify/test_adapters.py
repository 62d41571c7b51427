"""Adapters, ports, PCIe paths, NCCL's transport and xGMI bridges: each fault beside its healthy twin."""

from copy import deepcopy

import pytest

from appliance.judge.evidence import stated_nodes
from appliance.judge.rules.engine import node_checks
from appliance.judge.spec.model import Spec
from appliance.results.store import load_result
from appliance.runner import network
from tests.fakes.machines import edit, h100s, port
from tests.fakes.results import row
from tests.fakes.sysfs import nvidia_gpu, pcie_link, rdma_adapter, set_aer
from tests.qualify.rules import all_at, between_nodes, on_bus, with_facts

B200 = {"name": "NVIDIA B200", "pci_id": 0x290110DE, "capability": [10, 0], "memory_mib": 183359}
RULES = {"aer", "adapter-pcie", "xgmi", "line-rate", "infiniband-errors", "infiniband.ports"}
RULES |= {"port-down", "port-flaps", "port-rate"}
NO_ERRORS = {"rdma": {"max_errors": 0}}
GUEST = {"proc/cpuinfo": "processor\t: 0\nflags\t\t: fpu hypervisor\n"}


@pytest.fixture
def found(run_of):
    """Each FAIL, INCONCLUSIVE and NOTE of these rules: its status, its rule, and its GPU or port."""

    def call(spec=None, change=lambda result: None, **machine):
        run = run_of(**{"rows": ["bf16"]} | machine)
        edit(run / "result.json", change)
        [node] = stated_nodes(load_result(run))
        return [
            (one.status, one.name, one.gpu.index if one.gpu else one.port)
            for one in node_checks(node, Spec.model_validate(spec or {}))
            if one.name in RULES and one.status in ("FAIL", "INCONCLUSIVE", "NOTE")
        ]

    return call


def adapters(*models):
    """For each model: how many there are, their board id, and what else differs."""

    def build(root):
        each = [(board_id, options) for count, board_id, options in models for _ in range(count)]
        for number, (board_id, options) in enumerate(each):
            rdma_adapter(root, number, **options)
            root.write(f"/sys/class/infiniband/mlx5_{number}", {"board_id": board_id})

    return build


def hgx_b200(board_id="MT_0000001121", vpd=None, down=0):
    def build(root):
        adapters((down, "CX7", {"active": False}), (8 - down, "CX7", {}))(root)
        for n in range(4):
            own = {"rate": 100, "generation": 4, "width": 2, "guid": "7c8c:0903:0000:0001"}
            rdma_adapter(root, 8 + n, address=f"0000:81:00.{n}", **own)
            root.write(f"/sys/class/infiniband/mlx5_{8 + n}", {"board_id": board_id})
        root.write("/sys/bus/pci/devices/0000:81:00.0", {"vpd": vpd} if vpd else {})

    return {"cards": h100s(**B200), "build": build, "spec": {"infiniband": {"ports": 8, "max_errors": 0}}}


@pytest.mark.slow
def test_the_ports_that_manage_a_boards_switches_are_no_networks(found):
    def as_older_runs(result):
        for snapshot in ("before", "after"):
            for one in result["health"][0][snapshot]["ports"]:
                del one["manages_switches"], one["board_id"]

    assert found(**hgx_b200()) == found(**hgx_b200("NEW", "VAMLX:MN=MLNX:SMDL=SW_MNG:MODL=C7010Z")) == []
    assert found(**hgx_b200(), change=as_older_runs) == []
    assert ("FAIL", "adapter-pcie", "mlx5_8/1") in found(**hgx_b200("NEW"))
    assert ("FAIL", "infiniband.ports", None) in found(**hgx_b200(down=4))


def behind(generation, width, rate=400, with_gpu=False):
    def build(root):
        uplink = root.pci("0000:be:00.0", 0x1000, 0xC030, 0x060400, under="/sys/devices/pci0000:00")
        downlink = root.pci("0000:bf:00.0", 0x1000, 0xC030, 0x060400, under=uplink)
        adapter = root.pci("0000:c0:00.0", 0x15B3, 0x1021, 0x020700, under=downlink)
        pcie_link(root, uplink, generation, width), pcie_link(root, downlink, 6), pcie_link(root, adapter, 6)
        root.link("/sys/class/infiniband/mlx5_0/device", adapter)
        root.write("/", port("mlx5_0", rate=rate))
        set_aer(root, "0000:bf:00.0")
        if with_gpu:
            nvidia_gpu(root, bridges=("pci0000:00", "0000:be:00.0", "0000:bf:01.0"))

    return {"cards": on_bus(1), "build": build}


def test_an_adapter_behind_a_narrow_uplink(found):
    assert found(**behind(3, 8)) == [("FAIL", "adapter-pcie", "mlx5_0/1")]
    assert found(**behind(3, 8, with_gpu=True)) == [] == found(**behind(3, 8), files=GUEST)
    assert found(**behind(4, 16, rate=200)) == [] == found(**behind(5, 16, rate=800))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "errors", "expected"),
    [
        ("0000:5d:00.0", {"fatal": 2}, [("FAIL", "aer", 1)]),
        ("0000:5d:00.0", {"nonfatal": 1}, [("FAIL", "aer", 1)]),
        ("0000:5b:00.0", {"fatal": 1}, [("FAIL", "aer", 1)]),
        ("0000:5b:00.0", {"nonfatal": 1}, []),
        ("0000:5d:00.0", {"unsupported": 9}, []),
        ("0000:c0:00.0", {"fatal": 1}, [("FAIL", "aer", "mlx5_0/1")]),
    ],
)
def test_errors_anywhere_on_a_path(found, address, errors, expected):
    def build(root):
        nvidia_gpu(root, 0), nvidia_gpu(root, 1), rdma_adapter(root)

    assert (
        found(cards=on_bus(2), build=build, by_the_end=lambda r, _: set_aer(r, address, **errors)) == expected
    )


@pytest.mark.parametrize(("counter", "status"), [("uncorrectable", "FAIL"), ("corrected", "NOTE")])
def test_a_reboot_within_a_run_hides_no_error_on_an_adapters_path(found, counter, status):
    def reboot(result):
        first = deepcopy(result["health"][0])
        first["after"]["ports"][0]["aer"][counter] = 1
        result["health"].insert(0, first)

    def build(root):
        rdma_adapter(root), set_aer(root, "0000:c0:00.0")

    assert found(cards=h100s(1), build=build, change=reboot) == [(status, "aer", "mlx5_0/1")]


@pytest.mark.slow
@pytest.mark.parametrize("end", ["gone", "down", "unread"])
def test_a_port_is_judged_if_it_was_active_at_any_time(found, end):
    def reboot(result):
        first, last = deepcopy(result["health"][0]), result["health"][0]
        for one in first["after"]["ports"]:
            one.update(aer={"uncorrectable": 1}, pcie_gbit_s=100)
        for snapshot in (last["before"], last["after"]):
            snapshot["ports"][0]["active"] = False
            del snapshot["ports"][: end == "gone"]
        result["health"] = [first, last | ({"after": None} if end == "unread" else {})]

    never_used = port("mlx5_1", state="1: DOWN")
    faults = found(cards=h100s(1), files=port("mlx5_0") | never_used, change=reboot)
    assert faults == [("FAIL", "adapter-pcie", "mlx5_0/1"), ("FAIL", "aer", "mlx5_0/1")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("models", "spec", "status"),
    [
        ([(1, "CX7", {"rate": 100}), (7, "CX7", {})], None, "FAIL"),
        ([(1, "CX7", {"rate": 100}), (7, "CX7", {})], {"infiniband": {"min_rate_gbit_s": 100}}, None),
        ([(1, "CX7", {"rate": 200}), (8, "CX7", {})], None, "NOTE"),
        ([(1, "CX6", {"rate": 200}), (8, "CX7", {})], None, None),
        ([(2, "", {"rate": 200}), (8, "", {})], None, None),
    ],
)
def test_a_port_that_is_slower_than_its_like(found, models, spec, status):
    assert found(spec, build=adapters(*models)) == ([(status, "port-rate", "mlx5_0/1")] if status else [])


@pytest.mark.slow
def test_a_counter_at_its_ceiling_proves_nothing(found):
    stuck = port("mlx5_0", symbol_error=65535)
    assert found(NO_ERRORS, files=stuck) == [("INCONCLUSIVE", "infiniband-errors", "mlx5_0/1")]
    assert found(files=stuck) == [("NOTE", "infiniband-errors", "mlx5_0/1")]
    assert found(NO_ERRORS, files=port("mlx5_0", symbol_error=255)) == []


@pytest.mark.slow
def test_a_port_that_flapped_before_the_run(found):
    assert found(files=port("mlx5_0", link_downed=9) | port("mlx5_1")) == [("NOTE", "port-flaps", "mlx5_0/1")]
    assert found(files=port("mlx5_0", link_downed=9) | port("mlx5_1", link_downed=8)) == []


def bonded(root):
    """The RDMA device has only the first leg's PCI function."""
    (rdma_adapter(root, link_layer="Ethernet", rate=200) / "gid_attrs/ndevs/0").write_text("bond0\n")
    root.pci("0000:c0:00.1", 0x15B3, 0x1021, 0x020000)
    for n in range(2):
        leg = f"/sys/devices/pci0000:00/0000:c0:00.{n}/net/eth{n}"
        root.write(leg, {"carrier": 1, "carrier_down_count": 1})
        root.link(f"{leg}/master", "/sys/devices/virtual/net/bond0")


@pytest.mark.slow
def test_a_bonds_legs(found):
    def second_leg(**files):
        return lambda root, _: root.write("/sys/bus/pci/devices/0000:c0:00.1/net/eth1", files)

    assert found(NO_ERRORS, build=bonded) == []
    dropped = found(NO_ERRORS, build=bonded, by_the_end=second_leg(carrier_down_count=2))
    assert dropped == [("FAIL", "infiniband-errors", "mlx5_0/1")]
    assert found(build=bonded, by_the_end=second_leg(carrier=0)) == [("NOTE", "port-down", "mlx5_0/1")]


def four_planes(root):
    for number in range(8):
        for plane in range(1, 5):
            files = {"state": "4: ACTIVE", "link_layer": "Ethernet", "rate": "100 Gb/sec (1X NDR)"}
            root.write(f"/sys/class/infiniband/mlx5_{number}/ports/{plane}", files)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "slow_gb_s", "healthy_gb_s"),
    [
        (adapters((16, "EFA", {"rate": 200})), 110, 300),
        (four_planes, 110, 300),
        (adapters((8, "CX7", {"rate": 200}), (8, "STORAGE", {"rate": 200})), 90, 110),
    ],
    ids=["two adapters", "four planes", "not those of another model"],
)
def test_line_rate_counts_the_ports_that_nccl_can_use(found, build, slow_gb_s, healthy_gb_s):
    assert found(**between_nodes(slow_gb_s / 350) | {"build": build}) == [("FAIL", "line-rate", None)]
    assert found(**between_nodes(healthy_gb_s / 350) | {"build": build}) == []


@pytest.mark.parametrize(
    ("provider", "way", "transport", "gpu_direct"),
    [
        ("Provider is efa", "NET/AWS Libfabric/0/GDRDMA", "NET/AWS Libfabric", True),
        ("provider is efa, fabric is efa-direct", "NET/Libfabric/0/GDRDMA/flush=None", "NET/Libfabric", True),
        ("Provider is cxi", "NET/AWS Libfabric/1", "NET/AWS Libfabric", False),
        ("Provider is tcp (found 2 nics)", "NET/AWS Libfabric/0", "NET/Socket", None),
        ("provider is tcp, fabric is 10.0.0.0/16", "NET/Libfabric/0", "NET/Socket", None),
        ("provider is tcp", "NET/IB/0(1)/GDRDMA comm 0x7f nRanks 16", "NET/IB", True),
    ],
)
def test_a_plugins_name_and_its_provider(tmp_path, provider, way, transport, gpu_direct):
    log = tmp_path / "log"
    log.write_text(
        f"NCCL INFO NET/OFI Selected {provider}\nNCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via {way}\n"
    )
    assert network.transports("cuda", log) == [transport]
    assert network.network_of("cuda", log).gpu_direct is gpu_direct


def test_the_ports_of_a_merged_device(tmp_path):
    (tmp_path / "log").write_text(
        "NET/IB : Using [0]={[0] mlx5_2:1/RoCE, [1] mlx5_3:1/RoCE} [1]mlx5_4:1/IB [RO]"
    )
    assert network.network_of("cuda", tmp_path / "log").ports == ["mlx5_2/1", "mlx5_3/1", "mlx5_4/1"]


@pytest.mark.parametrize(
    ("name", "value", "lacks"),
    [
        ("NCCL_NVLS_ENABLE", "0", True),
        ("NCCL_NVLS_ENABLE", "1", False),
        ("NCCL_ALGO", "Ring,Tree", True),
        ("NCCL_ALGO", "^NVLS", True),
        ("NCCL_ALGO", "^Tree", False),
        ("NCCL_ALGO", "Ring;allreduce:NVLS", False),
        ("NCCL_ALGO", "broadcast:Ring", False),
    ],
)
def test_settings_that_switch_nvls_off(name, value, lacks):
    assert row("all-reduce").model_copy(update={"library_settings": {name: value}}).lacks_nvls is lacks


@pytest.mark.slow
def test_with_nvls_off_an_all_reduce_is_held_to_the_ring(judge, tmp_path):
    (tmp_path / "log").write_text("NCCL INFO NCCL_NVLS_ENABLE set by environment to 0.\n")
    off = with_facts("all-reduce", lambda _: {"network": network.network_of("cuda", tmp_path / "log")})
    assert (
        judge(**all_at("all-reduce", 0.825)).code,
        judge(**all_at("all-reduce", 0.825), edit_trace=off).code,
    ) == (1, 0)


TWO_BRIDGES = [(a, b) for a in range(4) for b in range(4, 8)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cards", "missing", "expected"),
    [
        (8, TWO_BRIDGES, []),
        (2, [(0, 1)], []),
        (4, [(0, 3), (1, 3), (2, 3)], [("NOTE", "xgmi", 3)]),
        (4, [(0, 3)], [("FAIL", "xgmi", 0), ("FAIL", "xgmi", 3)]),
    ],
)
def test_mi210_cards_and_their_bridges(found, cards, missing, expected):
    assert found(cards=[], amd=cards, board={"device_id": 0x740F, "missing": missing}) == expected
