"""Builds a model under FSDP2, without any rank ever holding the whole of a large one."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch
from torch import nn

from appliance.worker.context import Context
from appliance.worker.failures import UnsoundError

Model = TypeVar("Model", bound=nn.Module)


def build_sharded(
    ctx: Context, build_on: Callable[[torch.device], Model], gathered_as: torch.dtype | None = None
) -> Model:
    """A model that can initialise one module at a time, as transformers' can, is made block by block.

    Any other is built whole on the device first, since only its constructor knows its starting values.
    """
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy, fully_shard

    initialise = None
    with contextlib.suppress(NotImplementedError, RuntimeError):  # a constructor that reads a tensor
        model = build_on(torch.device("meta"))
        initialise = getattr(model, "_init_weights", None)
    if initialise is None:
        model = build_on(ctx.device)

    mesh = init_device_mesh(ctx.device.type, (ctx.world_size,))
    offload = OffloadPolicy()
    if ctx.strategy == "fsdp-offload":
        offload = CPUOffloadPolicy(pin_memory=ctx.device.type == "cuda")
    types = MixedPrecisionPolicy(gathered_as, gathered_as and torch.float32, cast_forward_inputs=False)
    units: list[nn.Module] = [*_blocks(model), model]
    for unit in units:
        if initialise is not None:
            _materialise(unit, initialise, ctx.device)
        # By default the root stays gathered until its backward pass, which a frozen model never has.
        fully_shard(unit, mesh=mesh, mp_policy=types, offload_policy=offload, reshard_after_forward=True)
    return model


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The members of the outermost lists of modules: a transformer's layers."""
    for child in module.children():
        if isinstance(child, nn.ModuleList):
            yield from (block for block in child if not isinstance(block, nn.ModuleList | nn.ModuleDict))
        else:
            yield from _blocks(child)


@torch.no_grad()
def _materialise(unit: nn.Module, initialise: Callable[[nn.Module], None], device: torch.device) -> None:
    """Give real values to what is still on `meta`. Garbage or zeros would run at another speed."""

    def own(module: nn.Module) -> list[torch.Tensor]:
        return [*module.parameters(recurse=False), *module.buffers(recurse=False)]

    waiting = [(name, module) for name, module in unit.named_modules() if any(t.is_meta for t in own(module))]
    for name, module in waiting:
        for tensor in own(module):
            if tensor.is_meta:
                made = torch.full_like(tensor, torch.nan if tensor.is_floating_point() else 0, device=device)
                if isinstance(tensor, nn.Parameter):
                    made = nn.Parameter(made, tensor.requires_grad)
                torch.utils.swap_tensors(tensor, made)  # in place, so that tied weights stay tied
        with device:
            initialise(module)
        if any(tensor.isnan().any() for tensor in own(module)):
            raise UnsoundError(f"the model's `_init_weights` leaves {name} ({type(module).__name__}) unset")
