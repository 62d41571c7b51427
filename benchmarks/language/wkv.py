"""RWKV-4's weighted average over the past, computed for all tokens at once (Peng et al., 2023)."""

from typing import Any

import torch
from torch import Tensor


def wkv(decay: Tensor, bonus: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """For each token t, the mean of the values up to t, in at least fp32.

    An earlier token i weighs exp(key[i] - (t - 1 - i) * decay), and t itself exp(key[t] + bonus).
    `key` and `value` are (batch, tokens, channels); `decay`, which is positive, and `bonus` are (channels,).
    """
    dtype = torch.promote_types(key.dtype, torch.float32)
    decay, bonus, key, value = (tensor.to(dtype) for tensor in (decay, bonus, key, value))
    with torch.no_grad():
        # The largest exponent in each token's sums. They are held divided by exp(peak), so that no key can
        # overflow them or empty them. It cancels, so neither its rounding nor its gradient matters.
        aged = torch.arange(key.shape[1], device=key.device)[:, None] * decay
        peak = (key + aged).cummax(1).values - aged
        rise = peak.diff(dim=1, prepend=peak[:, :1])
    weight = (key - peak).exp()
    total, weights = LinearScan.apply((-rise - decay).exp(), torch.stack([weight * value, weight]))
    past = (total / weights)[:, :-1]
    own_share = (key[:, 1:] - peak[:, :-1] + bonus - weights[:, :-1].log()).sigmoid()
    return torch.cat([value[:, :1], past.lerp(value[:, 1:], own_share)], 1)


class LinearScan(torch.autograd.Function):
    """state[t] = gate[t] * state[t - 1] + inflow[t], along the last axis but one.

    `inflow` has one more axis than `gate`, in front. The gradient is the same recurrence run backwards, which
    spares autograd from keeping every round of the scan.
    """

    @staticmethod
    def forward(ctx: Any, gate: Tensor, inflow: Tensor) -> Tensor:
        state = _scan_in_place(gate.clone(), inflow.clone())
        ctx.save_for_backward(gate, state)
        return state

    @staticmethod
    def backward(ctx: Any, of_state: Tensor) -> tuple[Tensor, Tensor]:
        gate, state = ctx.saved_tensors
        of_inflow = _scan_in_place(gate.roll(-1, -2).flip(-2), of_state.flip(-2)).flip(-2)
        of_gate = (of_inflow[..., 1:, :] * state[..., :-1, :]).sum(0)
        return torch.nn.functional.pad(of_gate, (0, 0, 1, 0)), of_inflow


def _scan_in_place(gate: Tensor, state: Tensor) -> Tensor:
    """Brent and Kung's scan: join neighbouring spans of 1, 2, 4, ... tokens, then fill in between them."""
    tokens = state.shape[-2]
    spans = [2**level for level in range(tokens.bit_length() - 1)]

    def pairs(first: int, span: int) -> tuple[Any, Any]:
        earlier, later = slice(first, tokens - span, 2 * span), slice(first + span, tokens, 2 * span)
        return (..., earlier, slice(None)), (..., later, slice(None))

    for span in spans:
        earlier, later = pairs(span - 1, span)
        state[later].addcmul_(gate[later], state[earlier])
        gate[later].mul_(gate[earlier])
    for span in reversed(spans):
        earlier, later = pairs(2 * span - 1, span)
        state[later].addcmul_(gate[later], state[earlier])
    return state
