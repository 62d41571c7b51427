"""Fail a build whose torch is not the vendor's build that VARIANT names, unless ANY_TORCH is set."""

import os
import sys

import torch

WANTED = {"cuda": "CUDA 13", "cuda12": "CUDA 12", "rocm": "ROCm"}

variant = os.environ.get("VARIANT", "")
if variant not in WANTED:
    sys.exit(f"VARIANT is {variant!r}. It takes {', '.join(WANTED)}.")
cuda = torch.version.cuda and f"CUDA {torch.version.cuda.split('.')[0]}"
found = "ROCm" if torch.version.hip else cuda or "the CPU"
if found != WANTED[variant] and not os.environ.get("ANY_TORCH"):
    sys.exit(
        f"The {variant} image needs torch for {WANTED[variant]}, and {torch.__version__} is built for "
        f"{found}. Mend TORCH_SOURCE, or set ANY_TORCH=1 to build with it on purpose."
    )
