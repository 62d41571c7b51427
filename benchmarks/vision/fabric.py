"""Trains an ImageNet classifier through Lightning Fabric, with Adam."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins import Precision
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.strategies import DDPStrategy, SingleDeviceStrategy
from torch import Tensor

from appliance.workload import Context, LossScaler, Step, adam, build_model
from benchmarks.vision.classifier import Config, batches, build, loss_of


class RowPrecision(Precision):
    """Lightning's mixed precision, but with the loss scaler that the harness watches for skipped updates."""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self._ctx = ctx
        self._scaler = LossScaler(ctx)
        ctx.watchers.append(self._scaler)

    def forward_context(self) -> AbstractContextManager[object]:
        return self._ctx.precision.autocast()

    def backward(self, tensor: Tensor, *args: Any, **options: Any) -> None:
        super().backward(self._scaler.scale(tensor), *args, **options)

    def optimizer_step(self, optimizer: Any, **options: Any) -> None:
        self._scaler.finish(optimizer)


class StartedRanks(LightningEnvironment):
    """Ranks that are already running, each as a node with one device.

    Without an environment Lightning would start processes of its own, or take its ranks from Slurm.
    """

    def __init__(self, rank: int) -> None:
        super().__init__()
        self._rank = rank

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self._rank


def open_fabric(ctx: Context) -> Fabric:
    alone = ctx.world_size == 1
    fabric = Fabric(
        accelerator="cuda" if ctx.device.type == "cuda" else "cpu",
        strategy=(
            SingleDeviceStrategy(ctx.device)
            if alone
            else DDPStrategy(parallel_devices=[ctx.device], gradient_as_bucket_view=True)
        ),
        devices=1,
        num_nodes=ctx.world_size,
        plugins=[RowPrecision(ctx), StartedRanks(ctx.rank)],
    )
    if not alone:
        threads = torch.get_num_threads()
        fabric.launch()  # joins the process group that is up, and gives every rank all the cores
        torch.set_num_threads(threads)
    ctx.record.strategy = "single" if alone else "ddp"
    return fabric


def run(config: Config, ctx: Context) -> Iterator[Step]:
    data = batches(config, ctx)
    fabric = open_fabric(ctx)
    network = build_model(ctx, lambda: build(config))
    model, optimizer = fabric.setup(
        network, adam(config.lr)(list(network.parameters())), move_to_device=False
    )
    for batch in data:
        with fabric.autocast():
            loss = loss_of(model, batch)
        fabric.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        yield Step(items=len(batch["images"]), loss=loss.detach())
