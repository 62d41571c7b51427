import os

import pytest

from appliance.hardware.backend import open_backend
from appliance.hardware.limits import describe_container, usable_cpus, usable_memory_mib
from appliance.hardware.machine import describe_machine
from appliance.hardware.model import Board, Cpu, Device, Disk, HugePages, Machine, NetworkAdapter

GIB = 1 << 30
MEMINFO = "MemTotal:       67108864 kB\nHugePages_Total:       0\nHugepagesize:       2048 kB"
CPUINFO = "processor\t: 0\nmodel name\t: AMD EPYC 9654\nmicrocode\t: 0xa101148\nflags\t\t: fpu sse\n"


def test_a_server(sysroot):
    sysroot.write("/proc", {"cpuinfo": CPUINFO, "meminfo": MEMINFO})
    sysroot.write("/proc/sys/kernel", {"hostname": "node7", "osrelease": "6.8.0-51-generic"})
    sysroot.write("/etc", {"os-release": 'NAME="Ubuntu"\nPRETTY_NAME="Ubuntu 24.04.1 LTS"'})
    sysroot.write("/sys/kernel/mm/transparent_hugepage", {"enabled": "always [madvise] never"})
    for thread in range(8):
        topology = {
            "physical_package_id": thread % 2,
            "thread_siblings_list": f"{thread % 4},{thread % 4 + 4}",
        }
        sysroot.write(f"/sys/devices/system/cpu/cpu{thread}/topology", topology)
    firmware = {"sys_vendor": "To Be Filled By O.E.M.", "board_vendor": "Supermicro", "board_name": "H13DSG"}
    sysroot.write("/sys/class/dmi/id", firmware | {"bios_version": "1.6", "product_uuid": "4C4C-0001"})
    sysroot.write("/sys/block/nvme0n1", {"device/model": "PM9A3  ", "size": 1 << 21, "queue/rotational": 0})
    sysroot.write("/sys/block/nvme0c0n1", {"device/model": "PM9A3", "hidden": 1})
    sysroot.write("/sys/block/loop0", {"size": 8})
    adapter = sysroot.pci("0000:41:00.0", 0x15B3, 0x1021, 0x020000)
    sysroot.link(f"{adapter}/driver", "/sys/bus/pci/drivers/mlx5_core")
    sysroot.write("/sys/class/net", {"lo/mtu": 65536, "eth0/speed": -1})
    sysroot.write("/sys/class/infiniband/mlx5_0/ports/1", {"rate": "400 Gb/sec (4X)", "state": "4: ACTIVE"})
    sysroot.link("/sys/class/net/eth0/device", adapter)
    sysroot.link("/sys/class/infiniband/mlx5_0/device", adapter)

    machine = describe_machine([], ["a note", "a note"])

    assert (machine.hostname, machine.memory_mib, machine.hypervisor) == ("node7", 65536, "none")
    assert (machine.os, machine.kernel) == ("Ubuntu 24.04.1 LTS", "6.8.0-51-generic")
    assert machine.cpu.model_copy(update={"architecture": None}) == Cpu(
        model="AMD EPYC 9654", microcode="0xa101148", cores=4, threads=8, sockets=2
    )
    assert machine.board == Board(motherboard="Supermicro H13DSG", bios="1.6", uuid="4c4c-0001")
    assert machine.disks == [Disk(name="nvme0n1", model="PM9A3", size_mib=1024, rotational=False)]
    assert machine.network_adapters == [
        NetworkAdapter(name="eth0", driver="mlx5_core", pci_address="0000:41:00.0"),
        NetworkAdapter(name="mlx5_0", driver="mlx5_core", pci_address="0000:41:00.0", speed_mbit_s=400_000),
    ]
    assert machine.huge_pages == HugePages(transparent="madvise", reserved=0, page_size_kib=2048)
    assert (machine.container.in_container, machine.notes) == (False, ["a note"])
    assert Machine.model_validate_json(machine.model_dump_json()) == machine


def test_a_machine_that_tells_nothing_is_all_nulls_and_notes():
    machine = describe_machine(open_backend("cpu").devices())
    assert machine.model_copy(update={"notes": []}) == Machine(
        cpu=Cpu(architecture=machine.cpu.architecture), container={"in_container": False}
    )
    assert len(machine.notes) == 4
    assert usable_memory_mib() is None


def test_the_real_machine(monkeypatch):
    monkeypatch.delenv("BENCH_SYSROOT")
    machine = describe_machine([])
    assert machine.kernel == os.uname().release
    assert machine.memory_mib == pytest.approx(
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**20, 0.01
    )
    assert 1 <= usable_cpus() <= machine.cpu.threads


@pytest.mark.parametrize(
    ("cpuinfo", "clocks", "expected"),
    [
        ("flags : fpu hypervisor", "kvm-clock tsc", "kvm"),
        ("flags : fpu hypervisor", "tsc", "unidentified"),
        ("Features : fp asimd", "arch_sys_counter", None),
    ],
)
def test_hypervisor(sysroot, cpuinfo, clocks, expected):
    sysroot.write("/proc", {"cpuinfo": cpuinfo})
    sysroot.write("/sys/devices/system/clocksource/clocksource0", {"available_clocksource": clocks})
    assert describe_machine([]).hypervisor == expected


@pytest.mark.parametrize(
    ("name", "variables", "namespace", "expected"),
    [
        ("3f4e1c2b9a7d", {}, 4026532500, None),
        ("3f4e1c2b9a7d", {"BENCH_HOSTNAME": "node7"}, 4026532500, "node7"),
        ("node7", {}, 4026532500, "node7"),
        ("bench-x7k2p", {"KUBERNETES_SERVICE_HOST": "set"}, 4026532500, None),
        ("node7", {"KUBERNETES_SERVICE_HOST": "set"}, 4026531838, "node7"),
    ],
)
def test_the_host_name_in_a_container(sysroot, monkeypatch, name, variables, namespace, expected):
    sysroot.container()
    sysroot.write("/proc/sys/kernel", {"hostname": name})
    sysroot.link("/proc/self/ns/uts", f"uts:[{namespace}]")
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    machine = describe_machine([])
    assert machine.hostname == expected
    assert any("BENCH_HOSTNAME" in note for note in machine.notes) == (expected is None)


def mount(sysroot, cgroup, *mounts):
    lines = [
        f"36 27 0:32 {root} /sys/fs/cgroup{folder} rw shared:9 - {kind}" for root, folder, kind in mounts
    ]
    sysroot.write("/proc", {"self/cgroup": cgroup, "self/mountinfo": "\n".join(lines), "meminfo": MEMINFO})


@pytest.fixture
def sixteen_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))


def test_cgroup_v2_takes_the_tightest_ancestor(sysroot, sixteen_cpus):
    mount(sysroot, "0::/job/step/task", ("/", "", "cgroup2 cgroup2 rw"))
    sysroot.write("/sys/fs/cgroup/job", {"cpu.max": "250000 100000", "memory.max": 16 * GIB})
    sysroot.write("/sys/fs/cgroup/job/step", {"cpu.max": "800000 100000", "memory.max": 8 * GIB})
    sysroot.write("/sys/fs/cgroup/job/step/task", {"cpu.max": "max 100000", "memory.max": "max"})
    assert (describe_container().cpu_limit, usable_cpus(), usable_memory_mib()) == (2.5, 2, 8192)


def test_cgroup_v1_in_a_container_that_sees_only_its_own_group(sysroot, sixteen_cpus):
    mount(
        sysroot,
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        ("/docker/abc", "/memory", "cgroup cgroup rw,memory"),
        ("/docker/abc", "/cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct"),
    )
    sysroot.write("/sys/fs/cgroup/cpu,cpuacct", {"cpu.cfs_quota_us": 50000, "cpu.cfs_period_us": 100000})
    limits = {"memory.limit_in_bytes": 8 * GIB, "memory.stat": f"hierarchical_memory_limit {4 * GIB}"}
    sysroot.write("/sys/fs/cgroup/memory", limits)
    assert (describe_container().cpu_limit, usable_cpus(), usable_memory_mib()) == (0.5, 1, 4096)


def test_no_limit_is_null(sysroot, sixteen_cpus):
    mount(sysroot, "4:cpu,memory:/", ("/", "", "cgroup cgroup rw,cpu,memory"))
    quota = {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}
    sysroot.write("/sys/fs/cgroup", quota | {"memory.limit_in_bytes": 9223372036854771712})
    container = describe_container()
    assert (container.cpu_limit, container.memory_limit_mib) == (None, None)
    assert (usable_cpus(), usable_memory_mib()) == (16, 65536)


def test_the_cpu_backend_stands_in_for_gpus_and_hides_the_real_ones(sysroot):
    sysroot.write("/proc", {"cpuinfo": CPUINFO})
    backend = open_backend("cpu", cpu_workers=2)
    devices = backend.devices()
    assert [(d.label, d.model) for d in devices] == [("CPU 0", "AMD EPYC 9654"), ("CPU 1", "AMD EPYC 9654")]
    assert backend.read(devices[0]).model_dump(exclude_none=True).keys() == {"time_s"}
    assert backend.worker_env(devices) == {f"{name}_VISIBLE_DEVICES": "" for name in ("CUDA", "HIP", "ROCR")}


def gpus(*uuids, model="H100", driver="580.1"):
    return [Device(kind="cuda", index=i, uuid=u, model=model, driver=driver) for i, u in enumerate(uuids)]


HOST = Machine(hostname="node7", cpu=Cpu(model="EPYC"), board=Board(uuid="1"), gpus=gpus("a", "b"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"hostname": None, "board": Board(), "gpus": gpus("b", "a"), "os": "Debian"}, []),
        ({"gpus": gpus(None, None, driver=None)}, []),
        ({"hostname": "node8"}, ["host name differs: node7 against node8"]),
        ({"cpu": Cpu(model="Xeon")}, ["CPU"]),
        ({"board": Board(uuid="2")}, ["board"]),
        ({"gpus": gpus("a", "c")}, ["UUIDs"]),
        ({"gpus": gpus(None, None, model="A100")}, ["2 x H100 against 2 x A100"]),
        ({"gpus": gpus("a", "b", driver="595.2")}, ["driver"]),
        ({"gpus": []}, ["number of GPUs"]),
    ],
)
def test_differences(change, named):
    differences = HOST.differences(HOST.model_copy(update=change))
    assert all(word in sentence for word, sentence in zip(named, differences, strict=True))
