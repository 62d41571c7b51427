"""Ways to watch a workload, or to change its surroundings, without its knowledge."""

import functools
import itertools
import sys
from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry, sdpa_flop_count
from torch_geometric.nn.models import dimenet_utils
from torchvision.models.regnet import BlockParams

from appliance.worker import context, data, device, jpeg, kernels, training
from appliance.worker.loading import load
from tests.workloads.rows import CATALOG

aten = torch.ops.aten
bessel_basis = functools.cache(dimenet_utils.bessel_basis)  # many seconds of SymPy at full size


def wrap(patch, name, function, wrapper):
    """Have the row's workload call `wrapper(function, ...)` in place of a shared helper."""
    load(CATALOG.benchmark(name, "tiny"))  # imported first, or it would keep the wrapper for good

    def wrapped(*args, **options):
        return wrapper(function, *args, **options)

    for title, module in list(sys.modules.items()):
        ours = title.startswith(("benchmarks.", "appliance.worker."))
        if ours and getattr(module, function.__name__, None) is function:
            patch.setattr(module, function.__name__, wrapped)


def fix_the_batch(patch, name):
    def first_for_ever(helper, *args, **options):
        batches = helper(*args, **options)
        yield from itertools.repeat(next(batches))

    for helper in (data.ram_batches, data.device_batches, jpeg.jpeg_batches):
        wrap(patch, name, helper, first_for_ever)


def collect_models(patch, name):
    """A list that every model joins as it is built."""
    models = []

    def collecting(build_model, *args, **options):
        models.append(build_model(*args, **options))
        return models[-1]

    wrap(patch, name, training.build_model, collecting)
    return models


def prepare_full_size(patch, name):
    """Few photos, and RegNet's widths worked out on the CPU, since torchvision reads them from a tensor."""
    patch.setattr(dimenet_utils, "bessel_basis", bessel_basis)
    wrap(patch, name, jpeg.photo_files, lambda make, scratch, _, *rest: make(scratch, 2, *rest))
    widths = BlockParams.from_init_params

    def widths_on_cpu(*args, **options):
        with torch.device("cpu"):
            return widths(*args, **options)

    patch.setattr(BlockParams, "from_init_params", widths_on_cpu)


class Work(TorchDispatchMode):
    """Counts the matrix products outside `backward()`, by `FlopCounterMode`'s formulas.

    `forward` has their FLOPs by type. `total` counts a product three times if its weights are trained,
    twice if they are frozen but a gradient passes through, and otherwise once.
    """

    def __init__(self):
        super().__init__()
        self.forward = Counter()
        self.total = 0
        self.paused = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, op = kwargs or {}, func.overloadpacket
        if op not in flop_registry and func is not torch.ops.prim.device.default:
            with self:  # under inference mode, `linear` and its like arrive whole
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        result = func(*args, **kwargs)
        if self.paused:
            return result
        if op is aten._scaled_dot_product_flash_attention_for_cpu:  # which torch's counter may miss
            self._add(sdpa_flop_count(*(tensor.shape for tensor in args[:3])), *args[:2])
        elif op is aten.addmm_:
            self._add(2 * args[1].numel() * args[2].shape[-1], *args[1:3])
        elif op in flop_registry:
            tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
            operands = tensors[1:3] if op in (aten.addmm, aten.baddbmm) else tensors[:2]
            self._add(flop_registry[op](*args, **kwargs, out_val=result), *operands)
        return result

    def _add(self, flops, inputs, weights):
        passes = 3 if weights.requires_grad else 2 if inputs.requires_grad else 1
        self.forward[inputs.dtype] += flops
        self.total += flops * (passes if torch.is_grad_enabled() else 1)


@contextmanager
def counting():
    work, backward = Work(), torch.Tensor.backward

    def uncounted(*args, **options):
        was_paused, work.paused = work.paused, True  # a reversible layer calls it from inside itself
        backward(*args, **options)
        work.paused = was_paused

    with pytest.MonkeyPatch.context() as patch, work:
        patch.setattr(torch.Tensor, "backward", uncounted)
        yield work


@contextmanager
def fake_cuda(patch, name):
    """Tensors that claim to be on a GPU, under CUDA's own autocast rules. No gradient is worked out."""
    mode = FakeTensorMode(allow_non_fake_inputs=True)

    def moved(tensor):
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cuda:0")

    def build_on_meta(build):
        """Constructors read values from tensors on the CPU, which fake ones do not have."""
        with unset_fake_temporarily(), torch.device("meta"):
            model = build()
        for module in model.modules():
            for key, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
                module._parameters[key] = torch.nn.Parameter(moved(parameter), parameter.requires_grad)
            for held in (module._buffers, vars(module)):
                held.update({k: moved(v) for k, v in held.items() if torch.is_tensor(v) and v.is_meta})
        model.to = lambda *_: model  # `Module.to` cannot swap fake parameters
        return model

    def building(build_model, ctx, build, **options):
        return build_model(ctx, lambda: build_on_meta(build), **options)

    def for_real(helper, *args, **options):
        with unset_fake_temporarily():
            return helper(*args, **options)

    wrap(patch, name, training.build_model, building)
    wrap(patch, name, data.ram_batches, for_real)  # some shapes depend on the data
    wrap(patch, name, jpeg.jpeg_batches, for_real)  # it draws its processes' seeds
    wrap(patch, name, kernels.choose_kernel, lambda *_, reference: reference)  # it reads values and times
    patch.setattr(torch.Tensor, "backward", lambda *_, **__: None)
    patch.setattr(torch.autograd, "grad", lambda _, inputs, **__: (torch.empty_like(inputs),))
    patch.setattr(context, "mark", lambda _: device.HostMark())
    patch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    patch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
    patch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
    patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    patch.setattr(torch.amp.GradScaler, "step", lambda *_: None)
    patch.setattr(torch.amp.GradScaler, "unscale_", lambda *_: None)
    patch.setattr(torch.amp.GradScaler, "update", lambda *_: None)
    with mode:
        yield
