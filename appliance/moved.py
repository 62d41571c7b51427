"""Released names that have since moved. Each still works, with a DeprecationWarning."""

import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A key is `module` or `module:name`. A module that has lost a name sets `__getattr__ = old_names(__name__)`.
MOVED = {
    "appliance.host.output:Voice": "appliance.host.output:HostOutput",
    "appliance.host.voice": "appliance.host.output",
    "appliance.judge.likeness": "appliance.judge.comparability",
    "appliance.report.attention": "appliance.report.findings",
    "appliance.results.warnings:Caution": "appliance.results.warnings:WarningCode",
    "appliance.runner.book": "appliance.runner.result_writer",
    "appliance.runner.devices:Rig": "appliance.runner.devices:DeviceSet",
    "appliance.runner.devices:Seat": "appliance.runner.devices:ProbedDevice",
    "appliance.runner.result_writer:Book": "appliance.runner.result_writer:ResultWriter",
    "appliance.thinning": "appliance.downsample",
    "appliance.worker.liaison": "appliance.worker.relay.main",
}


def _forward(old: str) -> Any:
    warnings.warn(f"{old} is now {MOVED[old]}.", DeprecationWarning, stacklevel=3)
    module, _, name = MOVED[old].partition(":")
    return getattr(import_module(module), name) if name else import_module(module)


def old_names(module: str) -> Callable[[str], Any]:
    def look_up(name: str) -> Any:
        if f"{module}:{name}" not in MOVED:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return _forward(f"{module}:{name}")

    return look_up


class OldModules:
    """An import hook. An old path gives the very module that the new path gives."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        """None asks for an empty module, which `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _forward(module.__name__)
