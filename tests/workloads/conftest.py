import pytest
import torch

from tests.workloads.rows import seed


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    """Tiny shapes gain nothing from threads, which spin against each other on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    seed()
    yield
    torch.set_num_threads(threads)
