"""Vision and generative rows that a generated test cannot hold for. `rows.py` has the format."""

EXCEPTIONS = {}
