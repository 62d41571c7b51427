"""The scripted workload with a tiny model to train. In a file of its own, since optimizers load slowly."""

import torch

from appliance.workload import Trainer, sgd
from tests.support import scripted

Config = scripted.Config


def run(config, ctx):
    return scripted.run(config, ctx, lambda: Trainer(ctx, lambda: torch.nn.Linear(2, 2), sgd(0.01)))
