"""Counts failed comparisons on the device, so that checking every step never makes the host wait."""

import torch
from torch import Tensor

from appliance.workload import Context, WrongResultError, staged


class Tally:
    def __init__(self, ctx: Context, what: str, error: type[WrongResultError] = WrongResultError) -> None:
        """`what` ends the sentence "3 of 100 ..."."""
        self._what, self._error_type = what, error
        self._compared = 0
        self._wrong = torch.zeros(1, dtype=torch.int64, device=ctx.device)
        self._seen = staged(torch.zeros(1, dtype=torch.int64, device="cpu"), ctx.device)
        ctx.check_at_end(self.check)

    def compare(self, found: Tensor, expected: Tensor) -> None:
        """Give integers where a NaN or a zero is expected: floats do not compare those bit for bit."""
        self.count((found != expected).any())

    def count(self, is_wrong: Tensor) -> None:
        self._wrong += is_wrong
        self._compared += 1

    def compare_rows(self, found: Tensor, expected: Tensor) -> None:
        """Each row of `found` is one comparison with `expected`."""
        self._wrong += (found != expected).any(dim=1).sum()
        self._compared += len(found)

    def glance(self) -> None:
        """Fail as soon as the count reaches the host: a crash later in a soak must not lose the finding."""
        self._seen.copy_(self._wrong, non_blocking=True)
        if wrong := int(self._seen):
            raise self._error(wrong)

    def check(self) -> None:
        if wrong := int(self._wrong):
            raise self._error(wrong)

    def _error(self, wrong: int) -> WrongResultError:
        return self._error_type(f"{wrong:,} of {self._compared:,} {self._what}")
