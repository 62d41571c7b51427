"""Looks at the GPUs' and the RDMA ports' health, and never waits long for a driver."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from appliance.hardware import sysfs
from appliance.hardware.backend import Backend
from appliance.hardware.health import GpuHealth, Port, Snapshot
from appliance.hardware.model import Device

LOOK_LIMIT_S = 10.0
PORT_ERRORS = (
    "link_downed",
    "link_error_recovery",
    "symbol_error",
    "port_rcv_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
)


class Monitor:
    """Each source is read in a daemon thread. One that hangs is left behind, and costs no second wait."""

    def __init__(self, backend: Backend, devices: Sequence[Device]) -> None:
        self._gpus = [device for device in devices if device.kind != "cpu"]
        self._sources: dict[str, Callable[[], Any]] = {
            "ports": read_ports,
            **{gpu.label: partial(backend.health, gpu) for gpu in self._gpus},
        }
        self._threads: dict[str, threading.Thread] = {}

    def look(self) -> Snapshot:
        answers: dict[str, Any] = {}

        def ask(name: str) -> None:
            with contextlib.suppress(Exception):  # an answer of a shape that no header describes
                answers[name] = self._sources[name]()

        free = [
            name for name in self._sources if name not in self._threads or not self._threads[name].is_alive()
        ]
        for name in free:
            self._threads[name] = threading.Thread(
                target=ask, args=(name,), name=f"health {name}", daemon=True
            )
            self._threads[name].start()
        deadline_s = time.monotonic() + LOOK_LIMIT_S
        for name in free:
            self._threads[name].join(max(0.0, deadline_s - time.monotonic()))
        return Snapshot(
            time=datetime.now(UTC),
            gpus=[answers.get(gpu.label) or GpuHealth(device=gpu.index) for gpu in self._gpus],
            ports=answers.get("ports", []),
        )


def read_ports() -> list[Port]:
    ports = []
    for port in sysfs.matching(sysfs.at("/sys/class/infiniband"), "*/ports/*"):
        state = sysfs.text(port / "state")
        rate = re.match(r"([0-9]+(?:\.[0-9]+)?) Gb/sec", sysfs.text(port / "rate") or "")
        counts = {name: sysfs.integer(port / "counters" / name) for name in PORT_ERRORS}
        ports.append(
            Port(
                name=f"{port.parents[1].name}/{port.name}",
                link_layer=sysfs.text(port / "link_layer"),
                active=None if state is None else "ACTIVE" in state,
                rate_gbit_s=float(rate[1]) if rate else None,
                errors={name: count for name, count in counts.items() if count is not None},
            )
        )
    return ports
