import pytest
import torch
from torch import nn

from appliance.worker.failures import UnsoundError
from appliance.worker.precision import Precision
from appliance.worker.training import Trainer, frozen, sgd
from tests.support.context import context

X = torch.arange(8.0).reshape(4, 2) / 100


def loss_of(model, batch):
    return model(batch).float().square().mean() / 100


def trainer_for(ctx, **options):
    return Trainer(ctx, lambda: nn.Linear(2, 2), sgd(0.1), **options)


@pytest.mark.parametrize(
    ("name", "output", "weights"),
    [
        ("fp32", torch.float32, torch.float32),
        ("tf32-fp16", torch.float16, torch.float32),
        ("bf16", torch.bfloat16, torch.float32),
        ("bf16-weights", torch.bfloat16, torch.bfloat16),
    ],
)
def test_each_precision_is_really_used(tmp_path, name, output, weights):
    ctx, seen = context(tmp_path, name), []
    trainer = trainer_for(ctx)
    trainer.model.register_forward_hook(lambda _, __, result: seen.append(result.dtype))
    trainer.update(loss_of, X.to(weights))
    assert (seen, trainer.model.weight.dtype, ctx.precision.applied) == ([output], weights, name)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    ("name", "on"), [("tf32", True), ("tf32-fp16", True), ("fp16", False), ("fp32", False)]
)
def test_tf32_is_set_for_products_and_convolutions(name, on):
    Precision(name, torch.device("cpu")).set_tf32()
    assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (on, on)


def test_accumulating_two_halves_equals_one_whole(tmp_path):
    whole, halves = trainer_for(context(tmp_path)), trainer_for(context(tmp_path))
    for _ in range(3):
        torch.testing.assert_close(whole.update(loss_of, X), halves.update(loss_of, *X.chunk(2)))
    torch.testing.assert_close(whole.model.weight, halves.model.weight)


def test_a_loss_through_another_trained_model_leaves_it_no_gradient(tmp_path):
    ctx = context(tmp_path)
    maker, critic = trainer_for(ctx), trainer_for(ctx)
    maker.update(lambda model, batch: loss_of(critic.model, model(batch)), X)
    assert critic.model.weight.grad is None
    frozen(ctx, lambda: nn.Linear(2, 1))
    assert ctx.record.parameters == 15


def overflowing(tmp_path, when):
    ctx = context(tmp_path, "fp16")
    trainer, steps = trainer_for(ctx), iter(when)
    trainer.model.weight.register_hook(lambda gradient: gradient * (float("inf") if next(steps) else 1))
    return ctx, ctx.watchers[0], lambda count: [trainer.update(loss_of, X) for _ in range(count)]


def test_warmup_waits_for_a_real_update_and_skipped_ones_do_no_harm(tmp_path):
    _, scaler, train = overflowing(tmp_path, [1, 1, 0, 0, 0])
    first, _ = train(2)
    assert not scaler.is_warm()
    train(1)
    assert scaler.is_warm()
    assert 0 < train(2)[-1] < first


def test_skipped_updates_in_the_timed_window_are_flagged_or_fail(tmp_path):
    ctx, scaler, train = overflowing(tmp_path, [0, 1, 0, 0, 1, 1, 1])
    scaler.begin()
    train(4)
    scaler.end()
    assert "skipped 1 of 4 updates" in ctx.record.findings[0].evidence
    scaler.begin()
    train(3)
    with pytest.raises(UnsoundError, match="skipped every update"):
        scaler.end()
