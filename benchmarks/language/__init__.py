"""Language and audio models."""
