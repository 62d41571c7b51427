"""What a worker on an AMD card is given, and what it makes of it."""

import pytest
import torch

from appliance.hardware.model import Device
from appliance.runner.rocm import CHANNELS_LAST, KEEP_SCRATCH, rocm_env
from appliance.worker.device import open_device
from appliance.worker.settings import library_settings
from tests.workloads.rows import running


@pytest.fixture(autouse=True)
def unset(monkeypatch):
    for name in CHANNELS_LAST | KEEP_SCRATCH:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def on_amd(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.2.0")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)


@pytest.mark.parametrize(
    ("kind", "architecture", "alone", "in_job"),
    [
        ("rocm", "gfx942", CHANNELS_LAST, CHANNELS_LAST | KEEP_SCRATCH),
        ("rocm", "gfx950", CHANNELS_LAST, CHANNELS_LAST | KEEP_SCRATCH),
        ("rocm", "gfx1100", {}, {}),
        ("rocm", None, {}, KEEP_SCRATCH),
        ("cuda", None, {}, {}),
    ],
)
def test_the_variables_follow_the_card(kind, architecture, alone, in_job):
    devices = [Device(kind=kind, index=0, architecture=architecture)]
    assert (rocm_env(devices, in_job=False), rocm_env(devices, in_job=True)) == (alone, in_job)


def test_the_users_own_value_stands(monkeypatch):
    monkeypatch.setenv("PYTORCH_MIOPEN_SUGGEST_NHWC", "0")
    env = rocm_env([Device(kind="rocm", index=0, architecture="gfx942")], in_job=False)
    assert "PYTORCH_MIOPEN_SUGGEST_NHWC" not in env


@pytest.mark.parametrize(("hip", "searches"), [("7.2.0", "False"), (None, "True")])
def test_only_cudnn_searches_for_convolutions_and_the_row_says_so(monkeypatch, hip, searches):
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    assert library_settings(open_device("rocm" if hip else "cuda"))["cudnn.benchmark"] == searches


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["resnet50", "resnet50-noio", "infer-resnet50-b16", "stargan", "super-slomo"]
)
@pytest.mark.parametrize("honoured", [True, False])
def test_convolutions_get_the_layout_that_miopen_will_use(on_amd, monkeypatch, tmp_path, name, honoured):
    monkeypatch.setenv("PYTORCH_MIOPEN_SUGGEST_NHWC", str(int(honoured)))
    layout, seen = torch.channels_last if honoured else torch.contiguous_format, []

    def look(module, inputs):
        if isinstance(module, torch.nn.Conv2d):
            seen.append([tensor.is_contiguous(memory_format=layout) for tensor in (module.weight, inputs[0])])

    with (
        torch.nn.modules.module.register_module_forward_pre_hook(look),
        running(name, tmp_path, precision="fp32", batch_size=2) as (_, steps),
    ):
        next(steps)
    assert all(weight for weight, _ in seen)
    assert honoured or all(images for _, images in seen)
    assert library_settings(torch.device("cuda"))["image layout"] == ("NHWC" if honoured else "NCHW")
    assert seen
