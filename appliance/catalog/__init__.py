"""Loads and selects benchmarks and suites."""
