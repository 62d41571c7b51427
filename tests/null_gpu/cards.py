"""The cards that the null GPU can stand for, and the variables that give them to a process."""

import os
from dataclasses import dataclass
from pathlib import Path

from tests.fakes import hardware as fakes

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "null-gpu"
LIBRARY = BUILD / "libcuda.so.1"


@dataclass(frozen=True)
class Card:
    name: str
    pci_id: int
    capability: tuple[int, int]
    multiprocessors: int
    memory_mib: int  # as nvidia-smi gives it
    reserved_mib: int = 500  # by the driver, so that CUDA does not see it
    nvlinks: int = 0


CARDS = {
    "t4": Card("Tesla T4", 0x1EB8, (7, 5), 40, 15360, reserved_mib=448),
    "a100-40gb": Card("NVIDIA A100-SXM4-40GB", 0x20B0, (8, 0), 108, 40960, reserved_mib=518, nvlinks=12),
    "rtx-4090": Card("NVIDIA GeForce RTX 4090", 0x2684, (8, 9), 128, 24564),
    "l40s": Card("NVIDIA L40S", 0x26B9, (8, 9), 142, 46068, reserved_mib=609),
    "h100": Card("NVIDIA H100 80GB HBM3", 0x2330, (9, 0), 132, 81559, reserved_mib=480, nvlinks=18),
    "b200": Card("NVIDIA B200", 0x2901, (10, 0), 148, 183359, nvlinks=18),
    "rtx-5090": Card("NVIDIA GeForce RTX 5090", 0x2B85, (12, 0), 170, 32607),
}


def as_nvml_shows(card, number):
    return fakes.h100(
        number,
        name=card.name,
        pci_id=card.pci_id << 16 | 0x10DE,
        capability=list(card.capability),
        memory_mib=card.memory_mib,
        reserved_mib=card.reserved_mib,
        used_mib=0,
        nvlinks=[1] * card.nvlinks or None,
        link_peers=["switch"] * card.nvlinks or None,
    )


def null_gpu_env(card, count=1):
    """The whole environment of a process that has `count` such cards, in CUDA and in NVML alike."""
    if not LIBRARY.exists():
        raise FileNotFoundError("The null GPU is not built. Run: make null-gpu")
    listed = [as_nvml_shows(card, number) for number in range(count)]
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    env |= fakes.nvml_env(listed)
    return env | {
        "PYTHONPATH": os.pathsep.join(
            [str(Path(__file__).with_name("startup")), str(ROOT), env["PYTHONPATH"]]
        ),
        "LD_PRELOAD": str(LIBRARY),
        "NULL_GPU_NAME": card.name,
        "NULL_GPU_CAPABILITY": "{}{}".format(*card.capability),
        "NULL_GPU_MULTIPROCESSORS": str(card.multiprocessors),
        "NULL_GPU_MIB": str(card.memory_mib - card.reserved_mib),
        "NULL_GPU_UUIDS": ",".join(one["uuid"] for one in listed),
        "NULL_GPU_BUSES": ",".join(str(int(one["bus_id"].split(":")[1], 16)) for one in listed),
        "TRITON_LIBCUDA_PATH": str(BUILD),
        # Kernels that were tuned here must never reach a real GPU's caches.
        "TORCHINDUCTOR_CACHE_DIR": str(BUILD / "inductor"),
        "TRITON_CACHE_DIR": str(BUILD / "triton"),
        "PYTORCH_KERNEL_CACHE_PATH": str(BUILD),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
