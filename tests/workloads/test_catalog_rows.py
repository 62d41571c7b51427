"""What must hold for every row of the catalog. `-k NAME` picks a row."""

import math
from fnmatch import filter as matching

import pytest
import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

from appliance.worker.loading import load
from appliance.worker.training import Trainer
from tests.workloads import probes
from tests.workloads.exceptions import EXCEPTIONS
from tests.workloads.rows import CATALOG, CHECKS, ROWS, excuse, rows, running, seed, tagged

has_loss = tagged("training", "gan", "rl")
has_rival_losses = tagged("gan", "rl")
MAX_PARAMETERS_ON_CPU = 300e6


def test_exceptions_name_real_rows_and_checks():
    for pattern, checks in EXCEPTIONS.items():
        assert matching(ROWS, pattern), pattern
        assert set(checks) <= CHECKS and all(checks.values()), pattern


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOG.entries)
def test_entry_is_complete_and_its_parameters_validate(name):
    entry = CATALOG.entries[name]
    for size in ("full", "tiny"):
        assert callable(load(CATALOG.benchmark(name, size)))
    assert entry.description and entry.tags
    if has_loss(entry):
        assert entry.parameters


@pytest.mark.slow
@rows("tiny", by_dtype=True)
def test_tiny_form_runs_in_its_real_precision(name, tmp_path):
    with running(name, tmp_path) as (ctx, steps):
        next(steps)
        with probes.counting() as work:
            step = next(steps)
        for check in ctx.final_checks:
            check()
    assert step.items > 0
    if has_loss(ROWS[name]):
        assert math.isfinite(step.loss)
        assert not (torch.is_tensor(step.loss) and step.loss.requires_grad)
    if ROWS[name].precision:
        assert ctx.precision.applied == ROWS[name].precision
    if ROWS[name].parameters and not excuse(name, "dtype"):
        assert work.forward[ctx.precision.dtype] > 0.9 * work.forward.total(), work.forward


@pytest.mark.slow
@rows("learning", lambda entry: has_loss(entry) and not has_rival_losses(entry))
def test_loss_falls_on_a_fixed_batch(name, tmp_path, monkeypatch):
    probes.fix_the_batch(monkeypatch, name)
    losses = []
    with running(name, tmp_path, precision="fp32") as (_, steps):
        next(steps)
        for _ in range(10):
            seed()  # the same labels, noise and dropout at every step
            losses.append(float(next(steps).loss))
    assert losses[-1] < losses[0], losses


@pytest.mark.slow
@rows("learning", has_rival_losses)
def test_every_trained_network_is_updated(name, tmp_path, monkeypatch):
    models = probes.collect_models(monkeypatch, name)
    with running(name, tmp_path, precision="fp32") as (_, steps):
        next(steps)
        before = [[parameter.clone() for parameter in model.parameters()] for model in models]
        next(steps)
    trained = [any(parameter.requires_grad for parameter in model.parameters()) for model in models]
    changed = [not all(map(torch.equal, m.parameters(), old)) for m, old in zip(models, before, strict=True)]
    assert any(trained) and changed == trained


@pytest.mark.slow
@rows("gradients", has_loss)
def test_every_trained_parameter_gets_a_gradient(name, tmp_path, monkeypatch):
    """DDP waits for ever for one that does not."""
    models, reached = probes.collect_models(monkeypatch, name), set()

    def note(optimizer, *_):
        reached.update(p for group in optimizer.param_groups for p in group["params"] if p.grad is not None)

    with register_optimizer_step_pre_hook(note), running(name, tmp_path, precision="fp32") as (_, steps):
        next(steps)
    trained = {p: key for model in models for key, p in model.named_parameters() if p.requires_grad}
    assert trained and [key for parameter, key in trained.items() if parameter not in reached] == []


@pytest.mark.slow
@rows("items", lambda entry: entry.batch_size and entry.unit != "batches/s")
def test_items_and_work_follow_the_batch(name, tmp_path):
    def one_step(batch_size):
        with running(name, tmp_path, precision="fp32", batch_size=batch_size) as (_, steps):
            next(steps)
            with probes.counting() as work:
                return next(steps).items, work.total

    (items, flops), (more_items, more_flops) = one_step(2), one_step(6)
    assert more_items == pytest.approx(3 * items)
    assert more_flops == pytest.approx(3 * flops, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["convnext_large-fp32", "diffusion-single", "dinov2-giant-single", "llm-lora-single"]
)
def test_a_loss_for_several_devices_only_calls_its_model_and_only_once(name, tmp_path, monkeypatch):
    """Parallel strategies wrap the model, and pair each backward pass with one call."""
    update, calls = Trainer.update, []

    def with_a_bare_function(trainer, loss_of, *batches):
        def counted(model, batch):
            def call(*args, **options):
                calls[-1] += 1
                return model(*args, **options)

            calls.append(0)
            return loss_of(call, batch)

        return update(trainer, counted, *batches)

    monkeypatch.setattr(Trainer, "update", with_a_bare_function)
    with running(name, tmp_path, precision="fp32") as (_, steps):
        next(steps)
    assert set(calls) == {1}


class BuiltError(Exception):
    pass


@pytest.mark.nightly
@rows(where=lambda entry: entry.parameters, size="full")
def test_full_size_has_the_stated_parameters_and_flops(name, tmp_path, monkeypatch):
    """By a whole step on `meta`, which also refuses to let the host read a value."""
    entry, on_meta = ROWS[name], not excuse(name, "meta")
    count_flops = entry.gflop_per_item and not excuse(name, "flops")
    assert on_meta or entry.parameters < MAX_PARAMETERS_ON_CPU
    probes.prepare_full_size(monkeypatch, name)
    where = {"device": "meta", "batch_size": 5} if on_meta else {"precision": "fp32", "batch_size": 1}

    def stop(*_):
        raise BuiltError

    with running(name, tmp_path, size="full", **where) as (ctx, steps):
        if on_meta or count_flops:
            with probes.counting() as work:
                items = next(steps).items
        else:
            with register_module_forward_pre_hook(stop), pytest.raises(BuiltError):
                next(steps)
    assert ctx.record.parameters == entry.parameters
    if count_flops:
        assert entry.gflop_per_item == pytest.approx(work.total / items / 1e9, rel=0.02)


@pytest.mark.nightly
@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@rows("fake-cuda", lambda entry: entry.parameters, size="full")
def test_full_size_forward_pass_keeps_to_the_gpu(name, tmp_path, monkeypatch):
    """Fake tensors refuse to mix devices, and to let the host read a value. `make rehearse` does likewise."""
    probes.prepare_full_size(monkeypatch, name)
    with (
        probes.fake_cuda(monkeypatch, name),
        running(name, tmp_path, size="full", device="cuda:0", batch_size=2) as (_, steps),
    ):
        step = next(steps)
    assert step.items > 0
    if has_loss(ROWS[name]):
        assert step.loss.device.type == "cuda"
