import pytest

from appliance.errors import UsageError
from appliance.hardware.identity import choose, same_device
from appliance.hardware.model import Device
from tests.fakes.hardware import uuid

HERE, ELSEWHERE = "0000:5e:00.0", "0000:69:00.0"
CARD = Device(kind="cuda", index=1, model="H100", uuid=uuid(1), pci_address=HERE)
SLICE = CARD.model_copy(update={"uuid": uuid(16, "MIG"), "parent_uuid": uuid(1), "partition": "mig"})
AMD = Device(kind="rocm", index=0, uuid="GPU-07c63ac3c3c637f0", pci_address=HERE)
AMD_PARTITION = AMD.model_copy(update={"partition": "cpx"})
AMD_AS_BYTES = "30376336-3361-6333-6333-633633376630"


@pytest.mark.parametrize(
    ("device", "reported", "address", "expected"),
    [
        (CARD, uuid(1)[4:], None, True),
        (CARD, uuid(2)[4:], HERE, False),
        (CARD, None, "00000000:5E:00", True),
        (CARD, None, ELSEWHERE, False),
        (CARD, None, "0001:5e:00.0", False),
        (CARD, "00000000-0000-0000-0000-000000000000", "garbage", None),
        (Device(kind="cuda", index=0), uuid(1)[4:], HERE, None),
        (SLICE, uuid(16)[4:], HERE, True),
        (SLICE, uuid(1)[4:], HERE, None),
        (SLICE, uuid(99)[4:], HERE, None),
        (SLICE, uuid(2)[4:], ELSEWHERE, False),
        (AMD, AMD_AS_BYTES, None, True),
        (AMD, uuid(1)[4:], HERE, True),
        (AMD, uuid(1)[4:], None, None),
        (AMD, uuid(1)[4:], ELSEWHERE, False),
        (AMD_PARTITION, AMD_AS_BYTES, HERE, None),
        (AMD_PARTITION, None, ELSEWHERE, False),
    ],
)
def test_same_device(device, reported, address, expected):
    assert same_device(device, uuid=reported, pci_address=address) is expected


DEVICES = [CARD, Device(kind="cuda", index=3, uuid=uuid(3)), Device(kind="cuda", index=4, uuid="GPU-7abc")]


@pytest.mark.parametrize(
    ("gpus", "indices"), [(None, [1, 3, 4]), ("3, 1", [3, 1]), (f"{uuid(3)},gpu-AB01,7a", [3, 1, 4])]
)
def test_choose_keeps_the_order_given(gpus, indices):
    assert [device.index for device in choose(DEVICES, gpus)] == indices


@pytest.mark.parametrize(
    ("gpus", "problem"),
    [
        ("", "empty entry"),
        ("1,,3", "empty entry"),
        ("0", "not a device"),
        ("7", "not a device"),
        ("-1", "not a device"),
        ("²", "not a device"),
        ("GPU-ab", "fits 2 devices"),
        ("1,GPU-ab01", "GPU 1 twice"),
    ],
)
def test_choose_refuses_and_names_what_exists(gpus, problem):
    with pytest.raises(UsageError, match=problem) as refusal:
        choose(DEVICES, gpus)
    assert f"Available: 1 (H100, {uuid(1)}); 3 " in str(refusal.value)
