"""Transcripts and the formats that hold them."""
