"""The `lattice` commands."""
