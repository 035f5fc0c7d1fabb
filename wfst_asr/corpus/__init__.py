"""Utterances, speakers, transcripts and scoring."""
