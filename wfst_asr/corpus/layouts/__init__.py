"""The ways in which corpora lay out their files."""
