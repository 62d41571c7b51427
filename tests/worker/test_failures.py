import pytest

from appliance.results.trace import Failure
from appliance.runner.causes import classified
from appliance.worker.failures import describe


def test_a_failing_cleanup_does_not_hide_the_first_cause():
    with pytest.raises(KeyError) as caught:
        try:
            raise RuntimeError("device-side\n  assert")
        finally:
            {}["state"]
    assert describe(caught.value) == "KeyError: 'state' (after RuntimeError: device-side assert)"


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("AcceleratorError: CUDA error: out of memory", "out-of-memory"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "out-of-memory"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "out-of-memory"),
        ("RuntimeError: miopenStatusAllocFailed", "out-of-memory"),
        ("DistBackendError: NCCL error. Last error: Failed to CUDA calloc 10485760 bytes", "out-of-memory"),
        ("JaxRuntimeError: RESOURCE_EXHAUSTED: while trying to allocate 8GiB", "out-of-memory"),
        ("RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried", "out-of-memory"),
        ("AcceleratorError: CUDA error: an illegal memory access was encountered", "error"),
        ("AcceleratorError: CUDA error: uncorrectable ECC error encountered", "error"),
    ],
)
def test_allocation_failures_are_told_from_other_errors(reason, kind):
    assert classified(Failure(reason=reason)).kind == kind
