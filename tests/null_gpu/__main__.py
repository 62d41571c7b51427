"""Runs a command on the null GPU: `python -m tests.null_gpu [--gpus N] CARD COMMAND...`."""

import argparse
import os

from tests.null_gpu.cards import CARDS, null_gpu_env

parser = argparse.ArgumentParser(prog="python -m tests.null_gpu", description=__doc__)
parser.add_argument("--gpus", type=int, default=1, metavar="N")
parser.add_argument("card", choices=CARDS)
parser.add_argument("program")
parser.add_argument("arguments", nargs=argparse.REMAINDER)
asked = parser.parse_args()
os.execvpe(asked.program, [asked.program, *asked.arguments], null_gpu_env(CARDS[asked.card], asked.gpus))
