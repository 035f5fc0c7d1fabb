"""Errors, files, storage, kernels and parallel work."""
