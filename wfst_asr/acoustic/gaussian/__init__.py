"""The Gaussian model: its parameters, their scoring and their transforms."""
