"""Writes docs/memory.md from benchmarks/footprints.yaml: `python -m scripts.memory_page`."""

from pathlib import Path

from appliance.catalog.footprints import Footprint, footprint_of
from appliance.catalog.load import Catalog, load_catalog
from appliance.catalog.model import Benchmark
from scripts.benchmarks_page import table
from tests.null_gpu.known import CANNOT_RUN, KNOWN_WAITS, NO_FOOTPRINT

PAGE = Path(__file__).resolve().parents[1] / "docs" / "memory.md"
USUAL_RANKS = 8

INTRODUCTION = """\
# Memory and launches

<!-- Written by `python -m scripts.memory_page`. Edit that script, or run `make footprints`. -->

To see which rows fit your GPUs, and at what batch size:

```sh
bench list --suite standard         # asks the driver, and takes a second
bench run --dry-run                 # asks torch, and makes every check that a run makes
```

**Nothing on this page was measured on a GPU.** The figures come from [the null GPU](rehearsal.md) as an
H100. There, torch's real CUDA code allocates memory and launches kernels at full size, but no kernel
computes anything.

## What bench does with these figures

A row fits if its peak is no more than the GPU's memory, less 0.5 GiB for CUDA or ROCm. If it does not fit,
bench halves its batch until it does, before launch, and the row gets the warning `batch-reduced`. A row is
skipped if it does not fit at batch 1, or if its batch is fixed or comes from `--batch-size`.

A real GPU needs somewhat more, for the allocator's gaps and cuDNN's workspaces. If it runs out of memory
all the same, the row is [halved again or skipped](measuring.md#skipped-and-failed-rows).

One real figure is at hand to hold these against. milabench's `convnext_large-fp32` at batch 128 filled 44.4
GiB of an L40S ([mila-iqia/milabench](https://github.com/mila-iqia/milabench), April 2025). With CUDA's
0.5 GiB and the driver's 0.6, this page gives the same.

Each row is measured at its own batch, and at halves of it down to 8 GiB. A job whose ranks share a model or
a batch is measured on 1, 2, 4 and 8 GPUs. Between and beyond those points, memory is taken to be linear in
the batch and in one rank's share.

The figures do not hold for a row that a config changes in more than its batch size, or that only
`--compile` compiles. For those, bench counts only the weights, the optimizer state and the KV cache.

## Rows

The peak is that of one GPU's tensors, from building the model to the row's last check. A launch is a
kernel, a copy, a whole CUDA graph, or one call of cuBLAS, cuDNN or NCCL. Many launches in a short step make
a row `host-bound`.
"""


def columns(row: Benchmark, footprint: Footprint) -> dict[str, str]:
    ranks, batch_size = 1 if row.plan == "each" else row.devices or USUAL_RANKS, row.batch_size or 1
    own = [point for point in footprint.points if point.batch_size == batch_size]
    nearest = min(own, key=lambda point: abs(point.ranks - ranks))
    return {
        "Row": f"`{row.name}`",
        "Batch": str(row.batch_size or ""),
        "GPUs in the job": "" if row.plan == "each" else str(ranks),
        "Peak, GiB": f"{nearest.peak_mib / 1024:.1f}",
        "Launches a step": f"{nearest.launches:,}",
    }


def page(catalog: Catalog) -> str:
    rows = [catalog.benchmark(name, "full") for name in catalog.entries]
    measured = [columns(row, footprint) for row in rows if (footprint := footprint_of(row))]
    unrun, unmeasured = (
        [{"Rows": f"`{rows}`", "Why": why} for rows, why in reasons.items()]
        for reasons in (CANNOT_RUN, NO_FOOTPRINT)
    )
    waits = [
        {"Rows": "any under DDP" if rows == "*" else f"`{rows}`", "Why": why}
        for rows, why in KNOWN_WAITS.values()
    ]
    return "\n".join(
        [
            INTRODUCTION,
            table(measured),
            "## Rows with no figures\n",
            "The storage rows use no GPU. These cannot run on the null GPU:\n",
            table(unrun),
            "These run there, but their memory depends on the card:\n",
            table(unmeasured),
            "## Where the host waits\n\nIn no other timed step does the host wait for the GPU.\n",
            table(waits),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(load_catalog()), encoding="utf-8")
