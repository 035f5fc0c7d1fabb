"""The file formats of lattices."""
