"""Grammars: their notations, their compilation, and their tags and slots."""
