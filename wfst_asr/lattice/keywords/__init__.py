"""Keyword search: words and phrases in many lattices, found through one index."""
