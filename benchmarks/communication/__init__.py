"""Collectives and links between devices."""
