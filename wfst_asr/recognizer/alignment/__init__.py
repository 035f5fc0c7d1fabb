"""Aligning recordings to their transcripts."""
