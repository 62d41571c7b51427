"""The machine and the software, for `bench info`."""

from rich.console import Console

from appliance.hardware.model import Device, Machine
from appliance.report.text import gib, joined, plain, say, show_table, table
from appliance.results.model import Info, Software


def show_info(out: Console, info: Info) -> None:
    facts = table(("", " "), left=("", " "))
    facts.show_header = False
    for name, value in [*_machine(info.machine), *_software(info.software)]:
        facts.add_row(plain(name, "bold"), plain(value or "unknown"))
    show_table(out, facts)
    say(out)
    for note in [*info.machine.notes, *info.notes]:
        say(out, f"Note: {note}", "yellow")
    for problem in info.problems:
        say(out, f"Problem: {problem}", "red")
    if not info.problems:
        say(
            out,
            f"Ready: `bench run` will use {'the CPU' if info.device == 'cpu' else 'these GPUs'}.",
            "green",
        )


def _machine(machine: Machine) -> list[tuple[str, str | None]]:
    cpu, board, limits = machine.cpu, machine.board, machine.container
    return [
        ("Host", machine.hostname),
        *([(gpu.label, _gpu(gpu)) for gpu in machine.gpus] or [("GPUs", "none")]),
        ("CPU", joined(cpu.model, _of(cpu.cores, "{} cores"), _of(cpu.threads, "{} threads"))),
        ("Memory", gib(machine.memory_mib)),
        ("Board", joined(board.system, board.motherboard, _of(board.bios, "BIOS {}"))),
        ("Disks", "; ".join(joined(disk.name, disk.model, gib(disk.size_mib)) for disk in machine.disks)),
        (
            "Network",
            "; ".join(
                joined(adapter.name, adapter.driver, _of(adapter.speed_mbit_s, "{} Mbit/s"))
                for adapter in machine.network_adapters
            ),
        ),
        (
            "System",
            joined(machine.os, _of(machine.kernel, "kernel {}"), _of(machine.hypervisor, "hypervisor {}")),
        ),
        (
            "Limits",
            joined(
                _of(limits.cpu_limit, "{:g} CPUs"),
                _of(gib(limits.memory_limit_mib), "{} of memory"),
                _of(limits.shm_mib, "{} MiB of /dev/shm"),
            ),
        ),
    ]


def _gpu(gpu: Device) -> str:
    driver = _of(gpu.driver, "driver {}")
    return joined(gpu.model, gpu.partition, gib(gpu.memory_mib), gpu.pci_address, driver, gpu.uuid)


def _software(software: Software) -> list[tuple[str, str | None]]:
    runtime = _of(software.cuda, "built for CUDA {}") or _of(software.rocm, "built for ROCm {}")
    others = (f"{name} {version}" for name, version in software.packages.items() if name != "torch")
    return [
        ("bench", joined(software.bench, _of(software.commit, "commit {}"), _of(software.image, "{} image"))),
        ("Python", software.python),
        ("torch", joined(software.packages.get("torch", "not installed"), runtime)),
        ("Packages", joined(*others)),
    ]


def _of(value: object, template: str) -> str | None:
    return None if value is None else template.format(value)
