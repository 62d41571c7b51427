"""Gives the CPU telemetry that hangs while the file in HANG_TELEMETRY exists."""

import os
import time
from pathlib import Path

from appliance.hardware.cpu import CpuBackend

read = CpuBackend.read


def hanging(backend, device):
    while Path(os.environ["HANG_TELEMETRY"]).exists():
        time.sleep(1)
    return read(backend, device)


CpuBackend.read = hanging
