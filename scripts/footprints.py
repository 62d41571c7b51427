"""Measures each row's peak memory and launches on the null GPU, and writes benchmarks/footprints.yaml.

It measures the rows that the file lacks, or those that `--select` names. Then it writes docs/memory.md.
"""

import argparse
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from appliance.catalog.footprints import FILE, Footprint, footprint_of, footprints
from appliance.catalog.load import load_catalog
from appliance.catalog.select import select
from scripts import memory_page
from tests.null_gpu.footprint import measure_in_a_child, rows_by_work

HEADER = """\
# Written by `make footprints`, on the null GPU as an H100. No figure here was measured on a real GPU.
# A point is [ranks, batch size, peak memory of one rank in MiB, launches in one step].
"""


def as_yaml(measured: Mapping[str, Footprint]) -> str:
    lines = []
    for name, footprint in measured.items():
        lines += [
            f"{name}:",
            f'  work: "{footprint.work}"',
            *["  compiled: true"] * footprint.compiled,
            "  points:",
        ]
        lines += [f"    - {list(point)}" for point in footprint.points]
    return HEADER + "".join(f"{line}\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--select", action="append", default=[], help="rows to measure again, as for bench run"
    )
    words = parser.parse_args().select
    catalog = load_catalog()
    again = select(catalog, include=words).weights if words else {}
    groups = rows_by_work(catalog)
    found = {name: known for name, rows in groups.items() if (known := footprint_of(rows[0]))}
    wanted = [
        name for name, rows in groups.items() if name not in found or any(r.name in again for r in rows)
    ]
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        for measured in pool.map(measure_in_a_child, filter(None, (wanted[n::cores] for n in range(cores)))):
            found |= measured
    FILE.write_text(as_yaml({name: found[name] for name in groups if name in found}), encoding="utf-8")
    footprints.cache_clear()
    memory_page.PAGE.write_text(memory_page.page(catalog), encoding="utf-8")
    if failed := [name for name in wanted if name not in found]:
        sys.exit(f"These rows could not be measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
