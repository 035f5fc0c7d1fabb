"""Word lattices and their operations."""
