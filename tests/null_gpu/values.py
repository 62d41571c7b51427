"""Answers for the few places in a worker that need a value from the device. No kernel computes one there."""

from contextlib import suppress
from functools import wraps

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torchvision.models.regnet import BlockParams

from appliance.worker import main
from appliance.worker.scaler import LossScaler
from appliance.workload import Context, WrongResultError


class OnTheHost(TorchDispatchMode):
    """Computes each operator on the CPU, and copies its result to the device. It suits only small tensors."""

    def __torch_dispatch__(self, operator, _, arguments=(), options=None):
        options = dict(options or {})
        given = [one.device for one in arguments if isinstance(one, torch.Tensor)]
        device = options.get("device") or next((one for one in given if one.type == "cuda"), None)
        if device is None or operator._schema.is_mutable:
            return operator(*arguments, **options)
        if "device" in options:
            options["device"] = torch.device("cpu")
        result = operator(*tree_map_only(torch.Tensor, torch.Tensor.cpu, arguments), **options)
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), result)


def on_the_host(function):
    @wraps(function)
    def call(*arguments, **options):
        with OnTheHost():
            return function(*arguments, **options)

    return call


def install():
    main.probe = on_the_host(main.probe)
    # RegNet works out the widths of its stages with tensors.
    BlockParams.from_init_params = on_the_host(BlockParams.from_init_params)
    dist.all_gather_object = _gather_copies
    DistributedDataParallel._pre_forward = _after_nccl_lets_go(DistributedDataParallel._pre_forward)
    # The scale reads as zero, as if every update had overflowed.
    LossScaler._skipped = lambda *_: 0
    # A final check still runs, since it can crash or run out of memory. What it finds means nothing.
    check_at_end = Context.check_at_end
    Context.check_at_end = lambda ctx, check: check_at_end(ctx, _without_a_verdict(check))


def _after_nccl_lets_go(pre_forward):
    """DDP makes new buckets in its second step. NCCL's watchdog frees the old ones within 0.1 s.

    A step here can be shorter than that. Without this wait, the peak would hold both sets by chance.
    """

    def call(model, *arguments, **options):
        if not model._has_rebuilt_buckets:
            model.process_group._get_backend(torch.device("cuda"))._wait_for_pending_works()
        return pre_forward(model, *arguments, **options)

    return call


def _gather_copies(gathered, own):
    gathered[:] = [own] * len(gathered)


def _without_a_verdict(check):
    def run():
        with suppress(WrongResultError):
            check()

    return run
