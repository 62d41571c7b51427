"""The choice among kernels. The rehearsal covers its capture and timing on a GPU."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from appliance.worker import kernels
from appliance.worker.precision import Precision
from appliance.workload import Context

CPU = torch.device("cpu")
RIGHT = torch.arange(1.0, 33).view(4, 8)


class Kernel:
    def __init__(self, time_ms=1.0, last_row_times=1.0, error=None):
        self.time_ms, self._factors, self._error = time_ms, torch.tensor([1, 1, 1, last_row_times]), error

    def __call__(self):
        if self._error:
            raise self._error
        return RIGHT * self._factors[:, None]


def chosen(first, second, device="cuda"):
    ctx = Context(device=CPU, batch_size=1, precision=Precision(None, CPU), scratch=Path())
    ctx = replace(ctx, device=torch.device(device))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "_time_ms", lambda _, kernel: kernel.time_ms)
        trials = {"first": first, "second": second, "plain": Kernel(0.1)}
        name = kernels.choose_kernel(ctx, "attention", trials, "plain")
    assert ctx.record.kernels == {"attention": name}
    return name, [f"{one.code}: {one.evidence}" for one in ctx.record.findings]


@pytest.mark.parametrize(("second_ms", "name"), [(2, "first"), (0.99, "first"), (0.9, "second")])
def test_the_fastest_is_kept_unless_they_are_level(second_ms, name):
    assert chosen(Kernel(1), Kernel(second_ms, last_row_times=1.01)) == (name, [])


@pytest.mark.parametrize("factor", [1.1, 0, torch.nan, torch.inf])
def test_a_faster_kernel_with_one_wrong_vector_is_refused_and_named(factor):
    said = "the first kernel's values differ from the plain kernel's, so attention ran on the second kernel"
    assert chosen(Kernel(0.5, factor), Kernel()) == ("second", [f"kernel-fallback: {said}"])


def test_with_no_sound_kernel_the_reference_runs():
    name, [said] = chosen(Kernel(error=ImportError("no triton")), Kernel(last_row_times=2))
    assert name == "plain" and "first kernel cannot run (ImportError: no triton) and the second" in said


def test_a_second_choice_that_the_card_lacks_is_no_finding():
    assert chosen(Kernel(), Kernel(error=RuntimeError("needs Ampere"))) == ("first", [])


def test_running_out_of_memory_is_not_taken_for_a_missing_kernel():
    with pytest.raises(torch.OutOfMemoryError):
        chosen(Kernel(error=torch.OutOfMemoryError()), Kernel())


def test_the_cpu_takes_the_reference():
    assert chosen(Kernel(error=AssertionError()), Kernel(), "cpu") == ("plain", [])
