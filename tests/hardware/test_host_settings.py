import pytest

from appliance.hardware.machine import describe_machine
from appliance.hardware.model import HostSettings
from tests.fakes.sysfs import config_space, nvidia_gpu, xgmi_board

OPEN = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.105.08"
CLOSED = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.105.08"


def settings():
    return describe_machine([]).host_settings


def test_an_empty_machine_is_all_null():
    assert settings() == HostSettings()


@pytest.mark.parametrize(
    ("options", "bridges"),
    [
        ({}, []),
        ({"acs": True}, ["0000:52:00.0"]),
        ({"acs": True, "privileged": False}, None),
        ({"acs": True, "bridges": ("pci0000:50", "0000:50:01.0")}, []),
    ],
)
def test_acs(sysroot, options, bridges):
    nvidia_gpu(sysroot, **options)
    assert settings().acs_bridges == bridges


@pytest.mark.parametrize(
    ("space", "bridges"),
    [(b"\xff" * 4096, None), (config_space()[:0x14C], None), (b"\1\0\1\x10" * 1024, [])],
    ids=["no answer", "cut", "a loop"],
)
def test_garbled_capabilities(sysroot, space, bridges):
    (nvidia_gpu(sysroot).parent / "config").write_bytes(space)
    assert settings().acs_bridges == bridges


@pytest.mark.parametrize(
    ("types", "mode"),
    [
        ([None], "off"),
        (["identity"], "passthrough"),
        (["DMA"], "translated"),
        (["identity", "DMA-FQ"], "translated"),
        (["unknown"], None),
    ],
)
def test_iommu(sysroot, types, mode):
    for number, kind in enumerate(types):
        nvidia_gpu(sysroot, number, iommu=kind)
    nvidia_gpu(sysroot, 7, driver="vfio-pci", iommu="unmanaged")
    assert settings().iommu == mode


@pytest.mark.parametrize(
    ("module", "banner", "kernel", "way"),
    [
        ("nvidia_peermem", CLOSED, "5.4.0", "peermem"),
        ("nvidia", OPEN, "5.15.0-91-generic", "dma-buf"),
        ("nvidia", OPEN, "4.18.0-553.el8", None),
        ("nvidia", CLOSED, "6.8.0", "none"),
        ("nvidia", "", "6.8.0", None),
        ("other", CLOSED, "6.8.0", None),
    ],
)
def test_gpu_direct(sysroot, module, banner, kernel, way):
    nvidia_gpu(sysroot)
    sysroot.write(f"/sys/module/{module}", {"refcnt": 0})
    sysroot.write("/proc", {"driver/nvidia/version": banner, "sys/kernel/osrelease": kernel})
    assert settings().gpu_direct == way


def test_amdgpu_has_dma_buf(sysroot):
    xgmi_board(sysroot, 1)
    sysroot.write("/proc/sys/kernel", {"osrelease": "6.8.0"})
    assert settings().gpu_direct == "dma-buf"


def test_the_governor_is_that_of_most_cpus(sysroot):
    for number, governor in enumerate(["performance", "powersave", "powersave"]):
        files = {"scaling_governor": governor, "scaling_driver": "intel_pstate"}
        sysroot.write(f"/sys/devices/system/cpu/cpufreq/policy{number}", files)
    assert (settings().governor, settings().governor_driver) == ("powersave", "intel_pstate")
