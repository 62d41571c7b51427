"""Turns benchmarks and hardware into jobs, then launches, watches and records them, without torch."""
