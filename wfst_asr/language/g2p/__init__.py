"""Grapheme-to-phoneme conversion: pronunciations for words that no dictionary has."""
