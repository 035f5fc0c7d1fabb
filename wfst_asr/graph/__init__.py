"""H, C, L and G, and their compilation."""
