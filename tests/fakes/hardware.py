"""Made-up machines, at the edge of the vendors' libraries: a fake NVML library and a fake sysfs tree.

In this process:  install_nvml(monkeypatch, [h100(0), h100(1)])
In a subprocess:  env = os.environ | nvml_env([h100(0)], driver="550.54.15") | Sysroot(tmp_path).env
"""

import importlib
import json
import os
from pathlib import Path

from tests.fakes.nvml.nvml_library import Library

FAKE_NVML = Path(__file__).parent / "nvml"
DRIVER = "580.105.08"
MIB = 1 << 20


def uuid(number, prefix="GPU"):
    return f"{prefix}-{0xAB00 + number:04x}c0de-8ff3-c2dc-3b0d-fafd804516ae"


def h100(number=0, **changes):
    """A value of None is a query that the card does not support."""
    return {
        "name": "NVIDIA H100 80GB HBM3",
        "uuid": uuid(number),
        "serial": f"165000000000{number}",
        "vbios": "96.00.99.00.01",
        "bus_id": f"00000000:{0x53 + 0x0B * number:02X}:00.0",
        "pci_id": 0x233010DE,
        "capability": [9, 0],
        "ecc": [1, 1],
        "virtualization": 0,
        "memory_mib": 81559,
        "reserved_mib": 480,
        "used_mib": 20000,
        "power_limit_mw": 700_000,
        "power_mw": 650_500,
        "energy_mj": 5_000_000,
        "temperature_c": 61,
        "clock_mhz": 1755,
        "max_clock_mhz": 1980,
        "memory_clock_mhz": 2619,
        "busy_pct": 99,
        "reasons": 0,
        "max_generation": 5,
        "max_width": 16,
        "generation": 5,
        "width": 16,
        "mig_mode": [0, 0],
        "mig_slots": 7,
        "slices": [],
        "ecc_errors": [[0, 0], [0, 0]],  # corrected and uncorrected, each since loading and for life
        "remapped": [0, 0, 0, 0],
        "replays": 0,
        "card_generation": 5,
        "nvlinks": [1] * 18,
        "nvlink_errors": [0, 0, 0, 0],
        "slowdown_ns": {"269": 0, "270": 0, "271": 0},
        "default_power_limit_mw": 700_000,
        "display": 0,
        "graphics_pids": [],
        "xids": [],
        "recovery": 0,
        "fabric": [3, 0, 1],  # state, status and health summary: completed, success and healthy
        "sram_worn": 0,
        "unrepairable": 0,
        "repairs": [0, 0],  # pending, of a channel and of a TPC
        "inforom_corrupt": 0,
        "persistence": 1,
        "nvlink5": None,  # Blackwell's counters, by field id
        "link_peers": ["switch"] * 18,  # or bus ids
        "memory_temperature_c": 68,
    } | changes


def geforce(number=0, **changes):
    lacks = dict.fromkeys(
        ["serial", "ecc", "energy_mj", "mig_mode", "slices", "ecc_errors", "remapped", "nvlinks"]
    )
    lacks |= dict.fromkeys(["recovery", "fabric", "sram_worn", "unrepairable", "repairs", "inforom_corrupt"])
    lacks |= dict.fromkeys(["persistence", "link_peers", "memory_temperature_c"])
    own = {"name": "NVIDIA GeForce RTX 3090", "capability": [8, 6], "memory_mib": 24576, "mig_slots": 0}
    return h100(number, **lacks | own | changes)


def v100(number=0, **changes):
    return geforce(number, **{"name": "Tesla V100-SXM2-32GB", "capability": [7, 0]} | changes)


def gb10():
    lacks = dict.fromkeys(["memory_mib", "power_limit_mw"])
    return geforce(
        name="NVIDIA GB10", capability=[12, 1], bus_id="0000000F:01:00.0", generation=1, width=1, **lacks
    )


def vgpu(**changes):
    own = {"name": "NVIDIA L40S-8C", "virtualization": 2, "memory_mib": 8192, "used_mib": 2000}
    return h100(**own | changes)


def mig_card(number=0, slices=2):
    """As an unprivileged container sees it: the card's own memory is forbidden."""
    return h100(
        number,
        mig_mode=[1, 1],
        busy_pct=None,
        fail={"nvmlDeviceGetMemoryInfo": 4},
        slices=[None]  # slots need not be filled in order
        + [
            {
                "name": "NVIDIA H100 80GB HBM3 MIG 1g.10gb",
                "uuid": uuid(16 * (number + 1) + position, "MIG"),
                "memory_mib": 9984,
                "reserved_mib": 0,
                "used_mib": 100 + position,
                "gpu_instance": 7 + position,
                "compute_instance": 0,
            }
            for position in range(slices)
        ],
    )


def nvml_env(cards, driver=DRIVER, fail=None):
    """Variables that give a subprocess these cards. `fail` maps function names to NVML's error codes."""
    return {
        "FAKE_NVML": json.dumps({"cards": cards, "driver": driver, "fail": fail or {}}),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(FAKE_NVML), os.environ.get("PYTHONPATH")])),
    }


def install_nvml(monkeypatch, cards, driver=DRIVER, fail=None):
    """Put a copy of these cards under this process's real `pynvml`, and return the fake library."""
    library = Library(json.loads(nvml_env(cards, driver, fail)["FAKE_NVML"]))
    binding = importlib.import_module("pynvml")
    monkeypatch.setattr(binding, "nvmlLib", library)
    monkeypatch.setattr(binding, "_nvmlGetFunctionPointer_cache", {})
    return library


class Sysroot:
    """A folder that stands in for /."""

    def __init__(self, root):
        self.root = Path(root)
        self.env = {"BENCH_SYSROOT": str(root)}
        self._gpu_nodes = 0

    def path(self, name):
        return self.root / str(name).lstrip("/")

    def write(self, folder, files):
        for name, content in files.items():
            path = self.path(folder) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    def link(self, name, target):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).symlink_to(self.path(target))

    def container(self):
        self.write("/", {".dockerenv": ""})

    def pci(self, address, vendor, device, pci_class=0x030200, under="/sys/devices/pci0000:00"):
        folder = f"{under}/{address}"
        self.write(
            folder, {"vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": f"{pci_class:#08x}"}
        )
        self.link(f"/sys/bus/pci/devices/{address}", folder)
        return folder

    def nvidia_card(self, driver=DRIVER, passed_in=True):
        self.pci("0000:53:00.0", 0x10DE, 0x2330)
        if driver:
            self.write("/sys/module/nvidia", {"version": driver})
            if passed_in:
                self.write("/dev", {"nvidiactl": "", "nvidia0": ""})

    def amd_card(self, number=0, *, partitions=1, device_id=0x74A1, unique_id=None, passed_in=True, **node):
        """An MI300X behind its own bridge, in a slot that gives it 8 lanes. Returns the card's folder."""
        bus = 0x0C + 0x10 * number
        bridge = self.pci(f"0000:{bus - 1:02x}:00.0", 0x1002, 0x1500, 0x060400)
        card = self.pci(f"0000:{bus:02x}:00.0", 0x1002, device_id, 0x120000, under=bridge)
        link = {"max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16}
        self.write(bridge, link | {"current_link_speed": "16.0 GT/s PCIe", "current_link_width": 8})
        self.write(card, link | {"current_link_speed": "32.0 GT/s PCIe", "current_link_width": 16})
        self.write(card, MI300X | {"current_compute_partition": "SPX" if partitions == 1 else "CPX"})
        self.write(f"{card}/hwmon/hwmon{number + 2}", MI300X_SENSORS)
        self.write("/sys/module/amdgpu", {"version": "6.12.12"})
        self._node(0, {"cpu_cores_count": 64, "simd_count": 0, "drm_render_minor": 0}, 1 << 40)
        for partition in range(partitions):
            minor = 128 + self._gpu_nodes
            self._gpu_nodes += 1
            properties = {
                "simd_count": 1216 // partitions,
                "gfx_target_version": 90402,
                "device_id": device_id,
                "domain": 0,
                "location_id": bus << 8 | partition,
                "drm_render_minor": minor,
                "unique_id": 0x07C63AC3C3C637F0 + number if unique_id is None else unique_id,
                "max_engine_clk_fcompute": 2100,
            }
            memory = MI300X["mem_info_vram_total"] // partitions
            self._node(self._gpu_nodes, properties | node if passed_in else None, memory)
            platform = f"/sys/devices/platform/amdgpu_xcp_{minor}"
            self.path(platform).mkdir(parents=True)
            self.link(f"/sys/class/drm/renderD{minor}/device", platform if partition else card)
            if passed_in:
                self.write("/dev", {"kfd": "", f"dri/renderD{minor}": ""})
        return self.path(card)

    def _node(self, number, properties, memory_bytes):
        folder = f"/sys/class/kfd/kfd/topology/nodes/{number}"
        self.write(folder, {"mem_banks/0/properties": f"heap_type 1\nsize_in_bytes {memory_bytes}"})
        if properties is None:  # listed but unreadable, even for root
            self.path(f"{folder}/properties").mkdir()
        else:
            self.write(folder, {"properties": "\n".join(f"{k} {v}" for k, v in properties.items())})


MI300X = {
    "product_name": "AMD Instinct MI300X OAM",
    "serial_number": "692300000001",
    "vbios_version": "113-M3000100-102",
    "mem_info_vram_total": 196592 * MIB,
    "mem_info_vram_used": 20000 * MIB,
    "gpu_busy_percent": 98,
    "pcie_replay_count": 0,
    "ras/umc_err_count": "ue: 0\nce: 0\nde: 0",
    "ras/gfx_err_count": "ue: 0\nce: 0",
    "ras/xgmi_wafl_err_count": "ue: 0\nce: 0",
    "ras/gpu_vram_bad_pages": "",
}
MI300X_SENSORS = {
    "power1_input": 712_000_000,
    "power1_cap": 750_000_000,
    "power1_cap_default": 750_000_000,
    "temp2_label": "junction",
    "temp2_input": 74_000,
    "temp3_label": "mem",
    "temp3_input": 55_000,
    "freq1_label": "sclk",
    "freq1_input": 1_900_000_000,
    "freq2_label": "mclk",
    "freq2_input": 1_300_000_000,
}
