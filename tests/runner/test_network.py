"""NCCL's settings and its log. The log lines follow the format strings in libnccl 2.30."""

import pytest

from appliance.hardware.model import Container, Machine
from appliance.runner import network

LOG = """\
host:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read
host:1:2 [0] NCCL INFO Channel 01 : 0[0] -> 2[2] via SHM/direct
host:1:2 [0] NCCL INFO Channel 00/0 : 15[7] -> 0[0] [receive] via NET/IB/0/GDRDMA
host:1:2 [0] NCCL INFO Channel 01/0 : 0[0] -> 9[1] [send] via NET/Socket/0(1)
"""
ROOMY, CRAMPED = (Machine(container=Container(shm_mib=mib)) for mib in (8192, 64))


def test_transports_are_read_from_the_log(tmp_path):
    (tmp_path / "log").write_text(LOG)
    assert network.transports("cuda", tmp_path / "log") == ["NET/IB", "NET/Socket", "P2P", "SHM"]
    assert network.transports("cuda", tmp_path / "absent") == []


@pytest.mark.parametrize(
    ("state", "used", "warned"),
    [("4: ACTIVE", "NET/Socket", True), ("4: ACTIVE", "NET/IB", False), ("1: DOWN", "NET/Socket", False)],
)
def test_tcp_is_flagged_on_a_machine_that_has_better(tmp_path, monkeypatch, state, used, warned):
    port = tmp_path / "sys/class/infiniband/mlx5_0/ports/1"
    port.mkdir(parents=True)
    (port / "state").write_text(state)
    monkeypatch.setenv("BENCH_SYSROOT", str(tmp_path))
    found = network.transport_findings("cuda", ROOMY, ["P2P", used], one_node=False)
    expected = "tcp-fallback", "NCCL used TCP sockets, though mlx5_0 is up"
    assert [(one.code, one.evidence) for one in found] == [expected] * warned


def test_a_small_dev_shm_never_pushes_nccl_onto_sockets_and_is_flagged_if_the_user_did():
    assert "NCCL_SHM_DISABLE" not in network.rank_env(CRAMPED, "lo", one_node=True)
    assert list(network.transport_findings("cuda", CRAMPED, ["P2P"], one_node=True)) == []
    assert (
        next(network.transport_findings("cuda", CRAMPED, ["NET/Socket"], one_node=True)).code == "small-shm"
    )


def test_the_users_interface_stands_between_nodes_only(monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "ib0")
    assert "NCCL_SOCKET_IFNAME" not in network.rank_env(ROOMY, "eth0", one_node=False)
    assert network.rank_env(ROOMY, "lo", one_node=True)["NCCL_SOCKET_IFNAME"] == "=lo"
    assert network.interface_towards("127.0.1.1") == "lo"


def test_the_ports_gpudirect_and_nvls_are_read_from_the_log(tmp_path):
    start = (
        "h:1:2 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]rocep1s0f1:2/RoCE [RO]; OOB eno1:10.0.0.9<0>\n"
        "h:1:2 [0] NCCL INFO NVLS multicast support is not available on dev 0\n"
    )

    def read(text):
        (tmp_path / "log").write_text(text)
        found = network.network_of("cuda", tmp_path / "log")
        return found.ports, found.gpu_direct, found.nvls

    assert read(start + LOG) == (["mlx5_0/1", "rocep1s0f1/2"], True, False)
    assert read(start.replace("not ", "") + LOG.replace("/GDRDMA", ""))[1:] == (False, True)
    assert read("") == ([], None, None)


@pytest.mark.parametrize(
    ("known_as", "listens_on"),
    [
        (["10.0.0.1"], ["10.0.0.1"]),
        (["127.0.1.1", "10.0.0.1", "fd00::1"], ["10.0.0.1"]),
        (["::1", "127.0.1.1"], ["127.0.1.1", "10.0.0.1"]),
        (["10.0.0.2"], ["10.0.0.2"]),  # another machine's, so listening fails and says so
    ],
)
def test_a_name_is_listened_for_on_its_own_addresses(monkeypatch, known_as, listens_on):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (one, 0)) for one in known_as])
    monkeypatch.setattr(network, "address_towards", lambda host: None if ":" in host else "10.0.0.1")
    assert network.listening_addresses("node0") == listens_on
