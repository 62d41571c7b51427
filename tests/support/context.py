import torch

from appliance.worker.precision import Precision
from appliance.workload import Context


def context(scratch, precision=None, device="cpu", **values):
    torch.manual_seed(0)
    device = torch.device(device)
    return Context(
        **{"batch_size": 4} | values, device=device, precision=Precision(precision, device), scratch=scratch
    )
