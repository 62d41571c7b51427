"""Steps written by hand with no part of bench, and timed two ways: by a loop, and by torch's Timer."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import NoReturn

import torch
import torchvision
from torch.nn.functional import cross_entropy
from torch.utils.benchmark import Timer
from transformers import BertConfig, BertForMaskedLM

from scripts.kinds import Json

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
WARMUP_S = 2


def product(size: int, dtype: torch.dtype) -> tuple[Callable[[], object], float]:
    a, b, out = torch.randn(3, size, size, device=DEVICE, dtype=dtype)
    return lambda: torch.mm(a, b, out=out), 2 * size**3 / 1e12


def copy(size_bytes: int) -> tuple[Callable[[], object], float]:
    source, target = torch.randn(2, size_bytes // 4, device=DEVICE)
    return lambda: target.copy_(source), 2 * size_bytes / 1e9


def resnet(batch_size: int) -> tuple[Callable[[], object], float]:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    model = torchvision.models.resnet50().to(DEVICE, memory_format=torch.channels_last)
    optimizer, scaler = (
        torch.optim.SGD(model.parameters(), 0.01, 0.9, fused=True),
        torch.amp.GradScaler(DEVICE, 1024),
    )
    images = torch.randn(batch_size, 3, 224, 224, device=DEVICE).to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (batch_size,), device=DEVICE)

    def step() -> None:
        with torch.autocast(DEVICE, torch.float16, enabled=GPU):
            loss = cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    return step, batch_size


def bert(batch_size: int, tokens: int = 512) -> tuple[Callable[[], object], float]:
    model = BertForMaskedLM(BertConfig(max_position_embeddings=tokens, attn_implementation="sdpa")).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    text = torch.randint(30522, (batch_size, tokens), pin_memory=GPU)
    labels = text.where(torch.rand(text.shape) < 0.15, -100).to(DEVICE)

    def step() -> None:
        model(input_ids=text.to(DEVICE, non_blocking=True), labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step, batch_size


def inference(batch_size: int) -> tuple[Callable[[], object], float]:
    model = torchvision.models.resnet50().to(DEVICE, memory_format=torch.channels_last).eval()
    images = torch.randn(batch_size, 3, 224, 224).to(memory_format=torch.channels_last)
    images = images.pin_memory() if GPU else images
    return torch.inference_mode()(lambda: model(images.to(DEVICE, non_blocking=True)).cpu()), 1


STEPS = {
    "fp32": lambda size: product(size, torch.float32),
    "bf16": lambda size: product(size, torch.bfloat16),
    "copy": copy,
    "resnet50-noio": resnet,
    "bert-fp32": bert,
    "infer-resnet50-b1": inference,
}


def timed(step: Callable[[], object], count: int) -> float:
    start_s = time.perf_counter()
    for _ in range(count):
        step()
    if GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - start_s) / count


def timer(step: Callable[[], object]) -> Timer:
    return Timer("step()", globals={"step": step}, num_threads=torch.get_num_threads())


def rates(step: Callable[[], object], items: float, seconds: float) -> dict[str, float]:
    step_s = timed(step, 1)
    burst_s = timed(step, max(1, round(0.1 / step_s)))
    count = max(3, round(seconds / timed(step, max(1, round(WARMUP_S / burst_s)))))
    loop_s = timed(step, count)
    timer_s = timer(step).timeit(count).mean
    return {"burst": items / burst_s, "loop": items / loop_s, "timer": items / timer_s}


def for_ever(step: Callable[[], object], items: float, way: str) -> NoReturn:
    """Prints the start, the end and the items of each block of steps."""

    def note(count: int, seconds: float) -> None:
        end_s = time.monotonic()
        print(end_s - seconds, end_s, count * items, flush=True)

    while way == "timer":
        timer(step).blocked_autorange(note, min_run_time=100)
    while True:
        note(1, timed(step, 1))


def main(
    name: str, shape: Json, seconds: float | None = None, way: str | None = None, core: int | None = None
) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = not torch.version.hip
    if way:
        os.sched_setaffinity(0, {core})
        torch.set_num_threads(1)
    step, items = STEPS[name](**shape)
    timed(step, 1)
    print(json.dumps(for_ever(step, items, way) if way else rates(step, items, seconds)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
