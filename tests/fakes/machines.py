"""Run folders of made-up machines.

The inventory, the health and the telemetry come through the real backends from a fake NVML or sysfs, and the
figures through the real statistics. Only the step times are invented.
"""

import json
import random
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from appliance.catalog.load import load_catalog
from appliance.hardware import visibility
from appliance.hardware.backend import open_backend
from appliance.hardware.health import Health
from appliance.hardware.kernel_log import KernelLogReader
from appliance.hardware.machine import describe_machine
from appliance.hardware.monitor import Monitor
from appliance.hardware.peaks import whole_card
from appliance.hardware.precisions import optional_precisions
from appliance.judge.rules.card_floors import gpu_floor, measured_floor, siblings_of
from appliance.results.figures import fill_row
from appliance.results.measures import Digests
from appliance.results.model import Planned, Settings
from appliance.results.trace import CaseTrace, Facts, Sample, Trace, Traces
from appliance.runner.plan import Job
from appliance.runner.row import planned_row
from tests.fakes.hardware import Sysroot, geforce, h100, install_nvml, mig_card
from tests.fakes.results import result
from tests.fakes.sysfs import xgmi_board

CATALOG = load_catalog()
SUITE = list(CATALOG.suites["qualify"])
RUN_S = 300
HEALTH = {}  # by a GPU and its card's values
DIGESTS = Digests(values={"made-up": "0123456789abcdef"}, setup={"compute units": "132"})


def h100s(count=8, first=0, **changes):
    return [
        h100(first + n, bus_id=f"00000000:{0x10 + n:02X}:00.0", used_mib=0, **changes) for n in range(count)
    ]


def cloud_card(name, pci_id, memory_mib, watts, generation, width, clock_mhz, **changes):
    values = {"name": name, "pci_id": pci_id, "memory_mib": memory_mib, "width": width, "virtualization": 1}
    values |= dict.fromkeys(["power_limit_mw", "default_power_limit_mw", "power_mw"], 1000 * watts)
    values |= dict.fromkeys(["generation", "max_generation", "card_generation"], generation)
    values |= {"clock_mhz": clock_mhz, "max_clock_mhz": clock_mhz, "used_mib": 0, "nvlinks": None}
    values["fabric"] = None
    return h100(**values | changes)


def real_machines():
    """With the values that nvidia-smi gave on four cloud machines, none of them known to be faulty."""
    replays = [106, 144, 145, 150, 158, 162, 172, 174]
    t4 = {"remapped": None, "retired": [0, 0], "retirement_pending": 0, "ecc_errors": [[0, 1], [0, 0]]}
    return {
        "a100": [cloud_card("NVIDIA A100-SXM4-40GB", 0x20B010DE, 40960, 400, 4, 16, 1410, slowdown_ns=None)],
        "h100": [card | {"replays": count} for card, count in zip(h100s(), replays, strict=True)],
        "l40s": [cloud_card("NVIDIA L40S", 0x26B910DE, 46068, 350, 4, 8, 2520)],
        "t4": [cloud_card("Tesla T4", 0x1EB810DE, 15360, 70, 3, 8, 1590, **t4)],
    }


def desktop():
    """It idles at Gen1."""
    link = {"generation": 1, "max_generation": 4, "card_generation": 4}
    return geforce(
        name="NVIDIA GeForce RTX 4080 SUPER",
        pci_id=0x270210DE,
        memory_mib=16376,
        used_mib=1900,
        display=1,
        clock_mhz=2700,
        max_clock_mhz=3105,
        **link,
    )


def sliced():
    return mig_card(slices=1) | {"ecc_errors": [[None, 0], [None, 0]], "nvlinks": [0] * 18}


@dataclass
class Machine:
    cards: list = field(default_factory=h100s)
    amd: int = 0  # MI300X cards, in place of `cards`
    host: str = "node"
    rows: list = field(default_factory=lambda: SUITE)
    loaded: dict = field(default_factory=dict)  # by GPU, what changes in its card while rows run
    afterwards: dict = field(default_factory=dict)  # and by the end
    files: dict = field(default_factory=dict)  # in its sysfs; a list holds a file's text before and after
    speed: dict = field(default_factory=dict)  # by GPU or by (row, GPU)
    rates: dict = field(default_factory=dict)  # by row, in place of the usual one
    skipped: dict = field(default_factory=dict)
    noise: float = 0.002
    samples: int = 20
    readings: int = 3
    edit_trace: object = lambda name, trace: trace
    edit_benchmark: object = lambda benchmark: benchmark
    nodes: int = 1
    board: dict = field(default_factory=dict)  # arguments of `xgmi_board`
    build: object = lambda root: None  # adds to its sysfs
    by_the_end: object = lambda root, amd_cards: None
    day: int = 1
    numa: tuple = ((48, 0.5), (48, 0.5))  # each NUMA node's threads, and its share of the host's bandwidth

    def write(self, folder):
        with pytest.MonkeyPatch.context() as patch:
            root = Sysroot(folder.with_name(f".{folder.name}-root"))
            for name in visibility.user_settings():
                patch.delenv(name)
            patch.setenv("BENCH_SYSROOT", str(root.root))
            patch.setenv("BENCH_HOSTNAME", self.host)
            cards = install_nvml(patch, self.cards).machine["cards"]
            boards = xgmi_board(root, self.amd, **self.board) if self.amd else []
            for card in boards:
                (card / "mem_info_vram_used").write_text(str(283 << 20))
            self.build(root)
            self._write_files(root, 0)
            backend = open_backend("rocm" if self.amd else "cuda")
            states = (*self.cards, *self.loaded.values(), *self.afterwards.values())
            if not self.amd and not any(one.get("xids") or one.get("fail") for one in states):
                patch.setattr(backend, "health", partial(_health_read_once, backend.health, cards))
            gpus, monitor = backend.devices(), Monitor(backend, backend.devices())
            before, machine = monitor.look(), describe_machine(gpus, left_out=backend.left_out)
            kernel_log = KernelLogReader(machine)
            for number, card in enumerate(cards):
                card.update({"reasons": 0x4} | deepcopy(self.loaded.get(number, {})))
            (folder / "samples").mkdir(parents=True)
            readings = {gpu.index: backend.read(gpu) for gpu in gpus}  # the cards are the same in every row
            rows = [self._row(name, folder, backend, readings) for name in self.rows]
            for number, changes in self.afterwards.items():
                cards[number].update(deepcopy(changes))
            self._write_files(root, -1)
            self.by_the_end(root, boards)
            later = {
                "time": before.time + timedelta(seconds=RUN_S),
                "monotonic_s": before.monotonic_s + RUN_S,
            }
            after = monitor.look(self.rows[-1]).model_copy(update=later)
            health = [Health(before=before, after=after, kernel_log=kernel_log.look())]
        planned = [Planned(name=row.name, weight=row.weight, definition=row.definition) for row in rows]
        indices = [gpu.index for gpu in gpus]
        settings = Settings(
            device=backend.kind,
            devices=indices,
            size="full",
            suite="qualify",
            benchmarks=planned,
            nodes=self.nodes,
        )
        made = result(
            *rows,
            name=folder.name,
            settings=settings,
            machine=machine,
            health=health,
            started=datetime(2026, 1, self.day, tzinfo=UTC),
        )
        (folder / "result.json").write_text(made.model_dump_json(indent=2))
        return folder

    def _write_files(self, root, when):
        root.write(
            "/", {name: text[when] if isinstance(text, list) else text for name, text in self.files.items()}
        )

    def _row(self, name, folder, backend, readings):
        benchmark, gpus = self.edit_benchmark(CATALOG.benchmark(name, "full", 0)), backend.devices()
        skip = self.skipped.get(name)
        if (benchmark.plan == "nodes" and self.nodes < 2) or benchmark.min_devices > len(gpus):
            skip = "needs more devices"
        code = None
        if benchmark.links and not skip:  # tests/fakes/cluster.py makes such rows
            skip, code = "it has no such links", "no-adapters"
        if name == "fp4" and not (skip or optional_precisions(gpus[0].architecture or "0.0")["fp4"]):
            skip, code = "GPU 0 has no NVFP4", "no-precision"
        gpus = gpus[: benchmark.devices]
        row = planned_row(Job(benchmark, benchmark.fingerprint(), benchmark.precision, skip, code))
        if skip:
            return row
        traces = [
            self.edit_trace(name, self._trace(benchmark, backend, gpu, readings[gpu.index])) for gpu in gpus
        ]
        file = f"samples/{name}.a1.json"
        (folder / file).write_text(
            Traces(unit=row.unit, batch_size=benchmark.batch_size, workers=traces).model_dump_json()
        )
        asked = {"batch_size": benchmark.batch_size, "device_count": len(gpus), "timing": benchmark.timing}
        return fill_row(row.model_copy(update=asked | {"samples_file": file}), traces, "GPU {}".format)

    def _trace(self, benchmark, backend, gpu, reading):
        name, job = benchmark.name, benchmark.plan != "each"
        rate = self.rates.get(name, usual_rate(name, gpu)) * self.speed.get(
            (name, gpu.index), 1 if job else self.speed.get(gpu.index, 1)
        )
        rate /= len(backend.devices()[: benchmark.devices]) if job else 1
        length_s = 1.05 * benchmark.timing.min_s
        step_s, dice = length_s / self.samples, random.Random(f"{name} {gpu.uuid}")
        samples = [Sample("warmup", 1, rate * step_s, 1.0)]
        for _ in range(self.samples):
            seconds = step_s * dice.lognormvariate(0, self.noise)
            samples.append(
                Sample(
                    "measure",
                    4,
                    rate * step_s,
                    seconds,
                    None,
                    (seconds / 4,) * 4 if benchmark.latency else None,
                )
            )
        times_s = [101 + length_s * (n + 0.5) / self.readings for n in range(self.readings)]
        return Trace(
            device=gpu.index,
            launch=0,
            rank=gpu.index if job else None,
            started_s=100,
            samples=samples,
            readings=[reading.model_copy(update={"time_s": time_s, "energy_j": None}) for time_s in times_s],
            facts=Facts(
                precision=benchmark.precision,
                digests=DIGESTS if benchmark.soak else None,
                cases=self._numa_cases(rate) if benchmark.host_only else [],
            ),
        )

    def _numa_cases(self, rate):
        samples = [[Sample("measure", 1, share * rate, 1.0)] * 6 for _, share in self.numa]
        return [
            CaseTrace(name=f"NUMA node {number}", threads=threads, samples=samples[number])
            for number, (threads, _) in enumerate(self.numa)
        ]


def _health_read_once(read, cards, gpu):
    """A card's health takes 140 calls to NVML, and most cards are as in other tests.

    This is not for a machine with Xids or failing calls, where a read depends on those before it.
    """
    key = gpu, repr([card for card in cards if card["uuid"] in (gpu.uuid, gpu.parent_uuid)] or cards)
    if key not in HEALTH:
        HEALTH[key] = read(gpu)
    return HEALTH[key]


def usual_rate(name, gpu):
    if name in ("all-gather", "reduce-scatter", "all-to-all", "peer-to-peer"):
        card = whole_card(gpu)
        return 0.7 * card.link_gb_s.value if card and card.link_gb_s else 100.0
    floor = gpu_floor(gpu, name, 1755) if name != "memory-test" else None
    if floor is None and name == "all-reduce":
        floor = next(filter(None, (measured_floor(card, name) for card in siblings_of(gpu))), None)
    if floor is None:
        return 350.0 if name.endswith("multinode") else 100.0
    if floor.fail == floor.known:  # a vendor's floor
        return 1.25 * floor.known
    return (0.6 if floor.basis == "the peak" else 0.9 / 0.94 if name == "burn" else 0.95) * floor.known


def port(name, state="4: ACTIVE", rate=400, layer="InfiniBand", **counters):
    folder = f"sys/class/infiniband/{name}/ports/1"
    files = {"state": state, "rate": f"{rate} Gb/sec (4X NDR)", "link_layer": layer}
    files |= {
        f"counters/{key}": value for key, value in ({"link_downed": 2, "symbol_error": 9} | counters).items()
    }
    return {f"{folder}/{key}": value for key, value in files.items()}


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
