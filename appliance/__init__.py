"""A GPU benchmark appliance: real deep-learning work, no downloads, honest error bars."""

__version__ = "0.1.0"
