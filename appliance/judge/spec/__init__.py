"""The spec: reading one, its units, and writing one from a good run."""
