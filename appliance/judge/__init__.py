"""Judgements on runs, as pure functions of their results."""
