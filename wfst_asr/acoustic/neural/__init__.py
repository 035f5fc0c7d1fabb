"""Acoustic models that are neural networks."""
