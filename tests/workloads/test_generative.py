import dataclasses

import pytest
import torch
import torchvision

from appliance.worker.loading import load
from benchmarks.generative import diffusion, stargan, super_slomo
from tests.workloads.rows import CATALOG, running


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def flow_of(right, down, height, width):
    return torch.tensor([right, down], dtype=torch.float32).view(1, 2, 1, 1).expand(1, 2, height, width)


@pytest.mark.slow
def test_diffusion_models_have_stable_diffusions_sizes():
    with torch.device("meta"):
        unet, encoders = diffusion.build_unet(diffusion.Config()), diffusion.Encoders(diffusion.Config())
    assert [count(m) for m in (unet, encoders.vae, encoders.text)] == [859_520_964, 83_653_863, 123_060_480]
    assert {module.heads for module in unet.modules() if hasattr(module, "to_q")} == {8}


def test_warp_by_whole_pixels_is_a_shift():
    images, expected = torch.rand(1, 3, 6, 9), torch.zeros(1, 3, 6, 9)
    expected[..., 1:, :-2] = images[..., :-1, 2:]
    torch.testing.assert_close(super_slomo.warp(images, flow_of(2, -1, 6, 9)), expected)


def test_warp_between_pixels_blends_them():
    images = torch.tensor([0.0, 4.0, 12.0]).view(1, 1, 1, 3)
    assert super_slomo.warp(images, flow_of(0.25, 0, 1, 3)).flatten().tolist() == pytest.approx([1, 6, 9])


def test_given_the_true_flow_the_interpolator_puts_a_moving_picture_in_its_place(monkeypatch):
    """It moves 4 pixels to the right between the frames, so at time ¼ it has moved 1."""
    model, first = super_slomo.Interpolator(2), torch.rand(1, 3, 4, 16)
    flows = torch.cat([flow_of(4, 0, 4, 16), flow_of(-4, 0, 4, 16)], dim=1)
    monkeypatch.setattr(model.flow, "forward", lambda *_: flows)
    monkeypatch.setattr(model.refine, "forward", lambda *_: torch.zeros(1, 5, 4, 16))
    frame, *guesses, _, _ = model(first, first.roll(4, 3), torch.full((1, 1, 1, 1), 0.25))
    for found in (frame, *guesses):
        torch.testing.assert_close(found[..., 1:-3], first.roll(1, 3)[..., 1:-3])


def test_perceptual_network_is_torchvisions_vgg16_up_to_conv4_3():
    with torch.device("meta"):
        assert str(super_slomo.build_vgg(64)) == str(torchvision.models.vgg16().features[:22])


def test_gradient_penalty_of_a_linear_critic():
    """The slope of w·x is w, here of length 5. So the penalty is 16, and its gradient 2 × 4 × w / 5."""
    weights = torch.tensor([3.0, 4.0], requires_grad=True)
    real, fake = torch.randn(2, 3, 1, 1, 2)
    penalty = stargan.gradient_penalty(lambda images: images @ weights, real, fake)
    penalty.backward()
    assert penalty.item() == pytest.approx(16)
    assert weights.grad.tolist() == pytest.approx([4.8, 6.4])


def test_gradient_penalty_is_taken_between_real_and_fake():
    """The slope of x²/2 is x. With x uniform from 1 to 4, the mean of (x − 1)² is 3."""
    real = torch.ones(20_000, 1, 1, 1)
    assert stargan.gradient_penalty(lambda x: x**2 / 2, real, 4 * real).item() == pytest.approx(3, rel=0.03)


def test_a_stargan_step_is_five_critic_updates_and_one_of_the_generator(tmp_path, monkeypatch):
    updated, update = [], stargan.Trainer.update

    def noting(trainer, *args):
        updated.append(type(trainer.model))
        return update(trainer, *args)

    monkeypatch.setattr(stargan.Trainer, "update", noting)
    with running("stargan", tmp_path, batch_size=3) as (_, steps):
        assert next(steps).items == 15
    assert updated == [stargan.Critic] * 5 + [stargan.Generator]


@pytest.mark.slow
def test_stargan_runs_compiled_in_spite_of_its_second_derivative(tmp_path, monkeypatch):
    compile_module = torch.nn.Module.compile
    monkeypatch.setattr(torch.nn.Module, "compile", lambda model: compile_module(model, backend="aot_eager"))
    with running("stargan", tmp_path) as (ctx, _):
        step = next(load(CATALOG.benchmark("stargan", "tiny"))(dataclasses.replace(ctx, compile=True)))
    assert ctx.record.compiled and step.loss.isfinite()
