"""The real burn or memory test, with one value spoilt in one worker, once."""

import itertools
from pathlib import Path
from unittest.mock import patch

import torch

from appliance.workload import Params
from benchmarks.stress import burn, memory


class Config(Params):
    fault: str
    once: str  # a file: the fault strikes only the worker that creates it


def flip(tensor):
    """The lowest bit of one value, which no tolerance would notice."""
    tensor.view(-1).view(torch.uint8)[40:41].bitwise_xor_(1)


def spoilt(function, at_call, spoil):
    calls = itertools.count(1)

    def wrapper(*args, **options):
        result = function(*args, **options)
        if next(calls) == at_call:
            spoil(options.get("out", args[0]))
        return result

    return wrapper


def run(config, ctx):
    try:
        Path(config.once).touch(exist_ok=False)
        at_call = 7
    except FileExistsError:
        at_call = None
    if config.fault == "pattern":
        with patch.object(memory, "write", spoilt(memory.write, at_call, flip)):
            yield from memory.run(memory.Config(block_bytes=4096, max_blocks=3), ctx)
    spoil = flip if config.fault == "product" else lambda product: product[3, 4].fill_(float("nan"))
    with patch.object(torch, "mm", spoilt(torch.mm, at_call, spoil)):
        yield from burn.run(burn.Config(size=32), ctx)
