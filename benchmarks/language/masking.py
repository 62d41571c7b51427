"""Random text for a masked language model."""

import torch

from appliance.workload import Tensors

MASK_TOKEN = 103
MASKED_SHARE = 0.15
IGNORED = -100


def masked_text(sequences: int, tokens: int, vocabulary: int) -> Tensors:
    text = torch.randint(vocabulary, (sequences, tokens))
    masked = torch.rand(text.shape) < MASKED_SHARE
    masked[:, 0] = True  # a batch with nothing masked has no loss
    return {
        "input_ids": text.masked_fill(masked, min(MASK_TOKEN, vocabulary - 1)),
        "labels": text.masked_fill(~masked, IGNORED),
    }
