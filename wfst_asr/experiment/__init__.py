"""Recipes, their stages, the cache and the report."""
