"""Which slow libraries the fork server imports, so that each worker need not.

A wrong answer costs only time: a worker imports what it needs in any case.
"""

import re
from collections.abc import Iterable

from appliance.catalog.model import HARDWARE_TAGS, Benchmark

FOR_TRAINING = ("torch._dynamo",)  # every optimizer imports it
FOR_MODELS = (*FOR_TRAINING, "torchvision", "timm", "transformers.modeling_utils")
# Words in a user's workload.
TRAINING_WORDS = re.compile(rb"\b(Trainer|training|optim|compile|compiled)\b")
MODEL_WORDS = re.compile(
    rb"\b(torchvision|timm|transformers|diffusers|peft"
    rb"|benchmarks(?!\.(compute|memory|stress|communication|storage)))\b"
)


def preloads_for(benchmarks: Iterable[Benchmark]) -> tuple[str, ...]:
    """The modules that any of these rows is likely to import."""
    return max(map(_preloads_of_row, benchmarks), key=len, default=())


def _preloads_of_row(benchmark: Benchmark) -> tuple[str, ...]:
    if benchmark.file:
        source = benchmark.file.read_bytes()
        if MODEL_WORDS.search(source):
            return FOR_MODELS
        return FOR_TRAINING if TRAINING_WORDS.search(source) else ()
    if set(benchmark.tags).isdisjoint(HARDWARE_TAGS):
        return FOR_MODELS
    return FOR_TRAINING if benchmark.parameters else ()
