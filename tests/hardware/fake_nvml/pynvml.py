"""Stands in for nvidia-ml-py. $FAKE_NVML describes the machine, in the JSON that `fakes.nvml_env` writes.

A card's `fail` maps a function's name, or "*", to the code that it raises. Tests may change `machine`.
"""

import json
import os
import time
from types import SimpleNamespace

machine = json.loads(os.environ["FAKE_NVML"])

MIB = 1 << 20
MESSAGES = {
    1: "Uninitialized",
    2: "Invalid Argument",
    3: "Not Supported",
    4: "Insufficient Permissions",
    6: "Not Found",
    9: "Driver Not Loaded",
    10: "Timeout",
    12: "NVML Shared Library Not Found",
    13: "Function Not Found",
    15: "GPU is lost",
    18: "RM has detected an NVML/RM version mismatch.",
    27: "System is not in ready state",
    999: "Unknown Error",
}
nvmlMemory_v2 = 0x02000028


class NVMLError(Exception):
    def __init__(self, value):
        self.value = value

    def __str__(self):
        return MESSAGES[self.value]


def _answer(owner, function, key):
    """A value that the owner lacks is not supported."""
    for failures in (machine["fail"], owner.get("fail", {})):
        if code := failures.get(function) or failures.get("*"):
            raise NVMLError(code)
    if owner.get(key) is None:
        raise NVMLError(3)
    return owner[key]


def _plain(function, key):
    return lambda handle: _answer(handle, function, key)


globals().update(
    (f"nvmlDeviceGet{query}", _plain(f"nvmlDeviceGet{query}", key))
    for query, key in {
        "Name": "name",
        "UUID": "uuid",
        "Serial": "serial",
        "VbiosVersion": "vbios",
        "CudaComputeCapability": "capability",
        "EccMode": "ecc",
        "VirtualizationMode": "virtualization",
        "EnforcedPowerLimit": "power_limit_mw",
        "PowerUsage": "power_mw",
        "MaxPcieLinkGeneration": "max_generation",
        "MaxPcieLinkWidth": "max_width",
        "CurrPcieLinkGeneration": "generation",
        "CurrPcieLinkWidth": "width",
        "CurrentClocksEventReasons": "reasons",
        "CurrentClocksThrottleReasons": "reasons",
        "MigMode": "mig_mode",
        "MaxMigDeviceCount": "mig_slots",
        "GpuInstanceId": "gpu_instance",
        "ComputeInstanceId": "compute_instance",
        "RemappedRows": "remapped",
        "RetiredPagesPendingStatus": "retirement_pending",
        "PcieReplayCounter": "replays",
        "GpuMaxPcieLinkGeneration": "card_generation",
        "PowerManagementDefaultLimit": "default_power_limit_mw",
        "DisplayActive": "display",
    }.items()
)


def nvmlInit():
    _answer(machine, "nvmlInit", "cards")


def nvmlSystemGetDriverVersion():
    return _answer(machine, "nvmlSystemGetDriverVersion", "driver")


def nvmlDeviceGetCount():
    return len(_answer(machine, "nvmlDeviceGetCount", "cards"))


def nvmlDeviceGetHandleByIndex(index):
    card = machine["cards"][index]
    _answer(card, "nvmlDeviceGetHandleByIndex", "name")
    return card


def nvmlDeviceGetMigDeviceHandleByIndex(device, index):
    slices = _answer(device, "nvmlDeviceGetMigDeviceHandleByIndex", "slices")
    if index >= len(slices) or slices[index] is None:
        raise NVMLError(6)
    return slices[index]


def nvmlDeviceGetPciInfo(handle):
    return SimpleNamespace(
        busId=_answer(handle, "nvmlDeviceGetPciInfo", "bus_id"), pciDeviceId=handle["pci_id"]
    )


def nvmlDeviceGetMemoryInfo(handle, version=None):
    function = "nvmlDeviceGetMemoryInfo"
    if version and (code := machine["fail"].get(f"{function}_v2")):
        raise NVMLError(code)
    total = _answer(handle, function, "memory_mib")
    used = handle["used_mib"] + (0 if version == nvmlMemory_v2 else handle["reserved_mib"])
    return SimpleNamespace(total=total * MIB, used=used * MIB)


def nvmlDeviceGetUtilizationRates(handle):
    return SimpleNamespace(gpu=_answer(handle, "nvmlDeviceGetUtilizationRates", "busy_pct"))


def nvmlDeviceGetTotalEnergyConsumption(handle):
    """Counts up at the card's power."""
    start_mj = _answer(handle, "nvmlDeviceGetTotalEnergyConsumption", "energy_mj")
    return start_mj + int((handle["power_mw"] or 0) * time.monotonic())


def nvmlDeviceGetTemperatureV(handle, sensor):
    return [_answer(handle, "nvmlDeviceGetTemperatureV", "temperature_c")][sensor]


def nvmlDeviceGetTemperature(handle, sensor):
    return [_answer(handle, "nvmlDeviceGetTemperature", "temperature_c")][sensor]


def nvmlDeviceGetClockInfo(handle, type):
    return _answer(handle, "nvmlDeviceGetClockInfo", {1: "clock_mhz", 2: "memory_clock_mhz"}[type])


def nvmlDeviceGetMaxClockInfo(handle, type):
    return _answer(handle, "nvmlDeviceGetMaxClockInfo", {1: "max_clock_mhz"}[type])


def nvmlDeviceGetTotalEccErrors(handle, errorType, counterType):
    return _answer(handle, "nvmlDeviceGetTotalEccErrors", "ecc_errors")[errorType][counterType]


def nvmlDeviceGetRetiredPages(device, sourceFilter):
    return list(range(_answer(device, "nvmlDeviceGetRetiredPages", "retired")[sourceFilter]))


def nvmlDeviceGetNvLinkState(device, link):
    links = _answer(device, "nvmlDeviceGetNvLinkState", "nvlinks")
    if link >= len(links):
        raise NVMLError(2)
    return links[link]


def nvmlDeviceGetNvLinkErrorCounter(device, link, counter):
    """The errors are all on the first link."""
    return _answer(device, "nvmlDeviceGetNvLinkErrorCounter", "nvlink_errors")[counter] * (link == 0)


def nvmlDeviceGetFieldValues(handle, fieldIds):
    known = _answer(handle, "nvmlDeviceGetFieldValues", "slowdown_ns")
    return [
        SimpleNamespace(
            fieldId=field,
            nvmlReturn=0 if str(field) in known else 3,
            valueType=3,
            value=SimpleNamespace(ullVal=known.get(str(field), 12345)),
        )
        for field in fieldIds
    ]


def nvmlEventSetCreate():
    return []


def nvmlDeviceRegisterEvents(handle, eventTypes, eventSet):
    _answer(handle, "nvmlDeviceRegisterEvents", "xids")
    eventSet.append((handle, eventTypes))


def nvmlEventSetWait_v2(eventSet, timeoutms):
    for card, types in eventSet:
        if types & 8 and _answer(card, "nvmlEventSetWait_v2", "xids"):
            return SimpleNamespace(eventType=8, eventData=card["xids"].pop(0))
    raise NVMLError(10)
