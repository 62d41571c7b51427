"""Inventory and telemetry for NVIDIA GPUs, AMD GPUs and the CPU, behind one protocol."""
