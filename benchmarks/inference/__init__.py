"""Latency, and how it scales over devices."""
