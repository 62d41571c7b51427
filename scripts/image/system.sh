#!/bin/sh
# The first layer of every image: Debian's packages, and the environment that the rest is installed in.
set -eu

# Triton, torch.compile and DeepSpeed build C and C++ against Python's headers at run time. Without the verbs
# libraries, NCCL and RCCL pass over InfiniBand for TCP and say nothing.
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    ca-certificates g++ ibverbs-providers libibverbs1 libnuma1 librdmacm1 python3 python3-dev python3-venv tini
apt-get clean
rm -rf /var/lib/apt/lists/*

python3 -m venv /opt/bench
/opt/bench/bin/pip install --no-cache-dir --requirement "$(dirname "$0")/pip.txt"
# A new volume takes the mode of the folder that it is mounted on.
install -d -m 1777 /results
