import os

import pytest

from appliance.hardware.readiness import explain_no_gpu, gpu_vendors_present
from tests.fakes.hardware import h100, install_nvml, mig_card, v100


def explain(torch_kind="cuda", **changes):
    usual = {"wanted": None, "torch_runtime": "13.0", "torch_error": None, "in_image": True}
    message = explain_no_gpu(torch_kind=torch_kind, **usual | changes)
    assert "`--device cpu`" in message
    return message


@pytest.mark.parametrize(
    ("vendor", "device", "pci_class", "present"),
    [
        pytest.param(0x10DE, 0x2330, 0x030200, {"cuda"}, id="H100"),
        pytest.param(0x10DE, 0x2204, 0x030000, {"cuda"}, id="RTX 3090"),
        pytest.param(0x10DE, 0x22A3, 0x068000, set(), id="NVSwitch"),
        pytest.param(0x1002, 0x74A1, 0x120000, {"rocm"}, id="MI300X"),
        pytest.param(0x1002, 0x744C, 0x030000, {"rocm"}, id="RX 7900"),
        pytest.param(0x1002, 0x164E, 0x030000, set(), id="inside a Ryzen"),
        pytest.param(0x1002, 0x515E, 0x030000, set(), id="ES1000"),
        pytest.param(0x1A03, 0x2000, 0x030000, set(), id="ASPEED"),
    ],
)
def test_gpus_are_seen_on_the_bus_with_no_driver(sysroot, vendor, device, pci_class, present):
    sysroot.pci("0000:01:00.0", vendor, device, pci_class)
    assert gpu_vendors_present() == present


@pytest.mark.parametrize("file", ["dev/nvidia3", "usr/lib/wsl/lib/libcuda.so.1"])
def test_the_drivers_files_count_where_the_bus_is_hidden(sysroot, file):
    sysroot.write("/", {file: ""})
    assert gpu_vendors_present() == {"cuda"}


def test_no_gpu_at_all():
    assert "`--gpus all`" in explain()
    assert "No NVIDIA GPU was found in this machine" in explain(in_image=False)
    assert "--device /dev/kfd --device /dev/dri" in explain("rocm")
    assert "CPU only" in explain("cpu")


def test_the_hosts_nvidia_gpu_was_not_passed_in(sysroot):
    sysroot.nvidia_card(passed_in=False)
    assert "none was passed into this container. Start the container with `--gpus all`" in explain()


def test_no_nvidia_driver(sysroot):
    sysroot.nvidia_card(driver=None)
    assert "driver is not loaded. Install the driver, version 580 or later, on the host" in explain()


@pytest.mark.parametrize(
    ("driver", "runtime", "remedy"),
    [
        ("570.148.08", "13.0", "to 580 or later, or use the cuda12 image"),
        ("470.57.02", "13.0", "to 580 or later. "),
        ("470.57.02", "12.6", "to 525 or later. "),
    ],
)
def test_the_driver_is_too_old(monkeypatch, driver, runtime, remedy):
    install_nvml(monkeypatch, [h100()], driver=driver)
    message = explain(torch_runtime=runtime)
    assert f"driver, {driver}, is too old" in message
    assert remedy in message


def test_an_old_driver_is_found_without_nvml(sysroot):
    sysroot.nvidia_card(driver="550.54.15")
    assert "550.54.15, is too old" in explain()


def test_an_old_card_comes_before_an_old_driver_which_is_not_its_cure(monkeypatch):
    install_nvml(monkeypatch, [v100()], driver="535.1")
    message = explain(in_image=False)
    assert "V100-SXM2-32GB (compute capability 7.0) is too old" in message
    assert "install a CUDA 12.6 build" in message


def test_one_old_card_among_good_ones_can_be_left_out(monkeypatch):
    install_nvml(monkeypatch, [h100(0), v100(1)])
    assert "leave it out with `--gpus`" in explain()


def test_a_card_too_new_for_the_build(monkeypatch):
    install_nvml(monkeypatch, [h100(name="NVIDIA B200", capability=[10, 0])])
    assert "is too new" in explain(torch_runtime="12.6")


def test_libraries_that_do_not_match_the_driver(sysroot, monkeypatch):
    sysroot.nvidia_card()
    install_nvml(monkeypatch, [], fail={"nvmlInit": 18})
    assert "Reboot" in explain()


def test_mig_mode_with_no_slices(monkeypatch):
    install_nvml(monkeypatch, [mig_card(slices=0)])
    assert "MIG mode" in explain()


@pytest.mark.parametrize("value", ["", "-1", "4"])
def test_a_variable_hides_every_gpu(sysroot, monkeypatch, value):
    install_nvml(monkeypatch, [h100()])
    sysroot.amd_card()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    for kind in ("cuda", "rocm"):
        assert f"CUDA_VISIBLE_DEVICES='{value}' hides every GPU" in explain(kind)


def test_the_other_vendors_card(sysroot):
    sysroot.amd_card(passed_in=False)
    message = explain()
    assert "has an AMD GPU, but this image's torch is built for NVIDIA GPUs only" in message
    assert "use the rocm image" in message


def test_the_other_vendor_was_asked_for(sysroot):
    assert "`--device rocm` needs an AMD GPU" in explain(wanted="rocm")
    sysroot.nvidia_card()
    assert "Use `--device cuda`" in explain(wanted="rocm")


def test_a_cpu_only_torch_beside_a_gpu(sysroot):
    sysroot.nvidia_card()
    message = explain("cpu", torch_runtime=None, in_image=False)
    assert "built for the CPU only. To use such a GPU, install a CUDA build" in message


def test_no_amd_driver(sysroot):
    sysroot.pci("0000:0c:00.0", 0x1002, 0x74A1, 0x120000)
    assert "amdgpu driver is not loaded" in explain("rocm")


def test_the_hosts_amd_gpu_was_not_passed_in(sysroot):
    sysroot.amd_card(passed_in=False)
    assert "none was passed into this container" in explain("rocm")


def test_no_permission_on_kfd(sysroot, monkeypatch):
    sysroot.amd_card()
    access = os.access  # root may open anything, so file modes cannot show this
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.F_OK and access(path, mode))
    assert "--group-add" in explain("rocm")
    assert "groups `render` and `video`" in explain("rocm", in_image=False)


def test_otherwise_torchs_error_is_passed_on(sysroot, monkeypatch):
    install_nvml(monkeypatch, [h100()])
    sysroot.amd_card()
    for kind in ("cuda", "rocm"):
        assert "Error 802: system not ready. " in explain(kind, torch_error="Error 802:\nsystem not ready.")
