import itertools
import math

import pytest
import timm
import torch
from torch import multiprocessing

from benchmarks.vision.dinov2 import losses
from benchmarks.vision.dinov2.model import Backbone, Network, Shape, add_branch
from benchmarks.vision.dinov2.train import make_masks
from tests.workloads import probes
from tests.workloads.dinov2_rank import share_targets
from tests.workloads.rows import running

ROW = "dinov2-giant-single"
SMALL = Shape(image_size=28, width=48, layers=2, heads=2, head_width=16, prototypes=16)


@pytest.mark.slow
def test_backbone_is_timms_giant_with_a_mask_token():
    with torch.device("meta"):
        ours, theirs = Backbone(Shape()), timm.create_model("vit_giant_patch14_dinov2", img_size=224)
    count = lambda model: sum(p.numel() for p in model.parameters())  # noqa: E731
    assert count(ours) == count(theirs)  # timm gives the class token a position too, of the same size
    assert [p.shape for p in ours.blocks.parameters()] == [p.shape for p in theirs.blocks.parameters()]


def test_backbone_computes_what_timms_does():
    ours = Backbone(SMALL).eval()
    theirs = timm.create_model("vit_giant_patch14_dinov2", img_size=28, embed_dim=48, depth=2, num_heads=2)
    with torch.no_grad():
        for parameter in ours.parameters():
            parameter.normal_(std=0.2)
        for mine, other in [(ours.embed, theirs.patch_embed.proj), (ours.blocks, theirs.blocks)]:
            other.load_state_dict(mine.state_dict())
        theirs.norm.load_state_dict(ours.norm.state_dict())
        theirs.cls_token.copy_(ours.class_token)
        theirs.pos_embed.zero_()[:, 1:] = ours.positions.flatten(2).mT
    images = torch.randn(3, 3, 28, 28)
    torch.testing.assert_close(ours([images])[0], theirs.eval().forward_features(images))


def test_student_cannot_see_a_masked_patch():
    network, images = Network(SMALL).eval(), torch.randn(1, 3, 28, 28)
    mask, chosen = torch.tensor([[False, True, False, False]]), torch.tensor([1])
    painted = images.clone()
    painted[..., :14, 14:] = 9
    hidden, shown = ([network([x], chosen, m).patch_scores for x in (images, painted)] for m in (mask, None))
    assert torch.equal(*hidden) and not torch.allclose(*shown)


def test_stochastic_depth_runs_a_fixed_share_and_keeps_the_mean():
    seen = []
    result = add_branch(torch.ones(10, 1), lambda x: seen.append(len(x)) or 3 * x, drop=0.4)
    assert seen == [6]
    assert sorted(result.flatten().tolist()) == pytest.approx([1] * 4 + [6] * 6)  # whose mean is 1 + 3


def test_masks_are_of_the_same_sizes_every_time():
    for _ in range(3):
        made = make_masks(crops=8, patches=100)
        assert sorted(made["mask"].sum(1).tolist()) == [0, 0, 0, 0, 15, 25, 35, 45]
        assert made["mask"].flatten()[made["chosen"]].all()
        by_crop = torch.zeros(8).index_add(0, made["chosen"] // 100, made["weights"])
        torch.testing.assert_close(by_crop, made["mask"].any(1) / 8)


def test_dino_loss_is_the_mean_over_pairs_of_different_crops():
    scores, targets = torch.randn(5, 3, 7), torch.randn(2, 3, 7).softmax(-1)
    pairs = [(t, s) for t, s in itertools.product(range(2), range(5)) if t != s]
    each = [torch.nn.functional.cross_entropy(scores[s] / 0.1, targets[t]) for t, s in pairs]
    torch.testing.assert_close(losses.dino_loss(scores, targets), torch.stack(each).mean())


def test_ibot_loss_of_a_worked_case():
    scores = 0.1 * torch.tensor([[0.5, 0.5], [0.25, 0.75]]).log()
    targets, weights = torch.tensor([[1.0, 0.0], [0.5, 0.5]]), torch.tensor([1.0, 0.5])
    expected = math.log(2) + 0.5 * (0.5 * math.log(4) + 0.5 * math.log(4 / 3))
    assert losses.ibot_loss(scores, targets, weights).item() == pytest.approx(expected)


def test_koleo_loss_of_a_worked_case():
    """On the unit circle at 0°, 60° and 180°, the nearest neighbours are 1, 1 and √3 away."""
    features = torch.tensor([[2.0, 0.0], [1.0, math.sqrt(3)], [-5.0, 0.0]])
    assert losses.koleo_loss(features).item() == pytest.approx(-math.log(math.sqrt(3)) / 3)


@pytest.mark.parametrize("count", [1, 3])
def test_koleo_loss_of_equal_features_has_a_finite_gradient(count):
    features = torch.ones(count, 4, requires_grad=True)
    loss = losses.koleo_loss(features)
    loss.backward()
    assert loss.isfinite() and features.grad.isfinite().all()


def test_targets_ignore_a_prototype_that_every_image_likes():
    """Plain softmax would give both images to the first prototype."""
    lead = losses.TEACHER_TEMPERATURE * math.log(3)
    targets = losses.targets_from(torch.tensor([[0.8 + lead, -1], [0.8, -1 + lead]]))
    torch.testing.assert_close(targets, torch.tensor([[0.75, 0.25], [0.25, 0.75]]))


@pytest.mark.slow
def test_two_ranks_make_the_targets_of_the_joined_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    scores = torch.rand(6, 5)
    multiprocessing.spawn(share_targets, (tmp_path, scores), nprocs=2)
    shared = torch.cat([torch.load(tmp_path / f"{rank}.pt") for rank in range(2)])
    torch.testing.assert_close(shared, losses.targets_from(scores))


@pytest.mark.slow
def test_teacher_starts_as_the_student_and_follows_its_average(tmp_path, monkeypatch):
    models = probes.collect_models(monkeypatch, ROW)
    flat = lambda model: torch.nn.utils.parameters_to_vector(model.parameters())  # noqa: E731
    with running(ROW, tmp_path, precision="fp32", params={"teacher_momentum": 0.75}) as (_, steps):
        next(steps)
        student, teacher = models
        before = flat(teacher)
        assert 0 < (before - flat(student)).abs().max() < 0.001  # one step of Adam moves a weight by its lr
        next(steps)
    torch.testing.assert_close(flat(teacher), 0.75 * before + 0.25 * flat(student), atol=1e-6, rtol=0)
