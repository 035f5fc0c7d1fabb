"""Occupancies and the accumulator."""
