"""Beam search over a compiled graph."""
