"""DINOv2's three losses and the teacher's targets. All are worked out in fp32, with no matrix product."""

import torch
from torch import Tensor, distributed
from torch.nn import functional

STUDENT_TEMPERATURE = 0.1
TEACHER_TEMPERATURE = 0.07
SINKHORN_ROUNDS = 3


def targets_from(scores: Tensor, *, across_ranks: bool = False) -> Tensor:
    """Sinkhorn-Knopp centring: a distribution for each row, such that the prototypes are used evenly.

    The scores are cosines, so their exponentials cannot overflow.
    """
    shares = (scores.float() / TEACHER_TEMPERATURE).exp_()
    for _ in range(SINKHORN_ROUNDS):
        use = shares.sum(0)
        if across_ranks:
            distributed.all_reduce(use)
        shares /= use
        shares /= shares.sum(1, keepdim=True)
    return shares


def dino_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """The mean cross-entropy over pairs of different crops of one image.

    Both are (crop, image, prototype), and the teacher's crops are the student's first.
    """
    log_p = _log_probabilities(scores)
    every_pair = (targets.sum(0) * log_p.sum(0)).sum()
    same_crop = (targets * log_p[: len(targets)]).sum()
    return (same_crop - every_pair) / (len(targets) * (len(scores) - 1) * scores.shape[1])


def ibot_loss(scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of the masked patches' cross-entropies."""
    return -((targets * _log_probabilities(scores)).sum(-1) * weights).sum()


def koleo_loss(features: Tensor) -> Tensor:
    """Minus the mean log distance from each normalised feature to its nearest neighbour."""
    points = functional.normalize(features.float())
    with torch.no_grad():  # by differences, since dot products cannot tell a new network's features apart
        distances = (points[:, None] - points).norm(dim=-1)
        distances.diagonal().fill_(torch.inf)
    nearest = points.index_select(0, distances.argmin(1))
    return -((points - nearest).norm(dim=-1) + 1e-8).log().mean()


def _log_probabilities(scores: Tensor) -> Tensor:
    return (scores.float() / STUDENT_TEMPERATURE).log_softmax(-1)
