"""The result model, its store, the statistics and the score."""
