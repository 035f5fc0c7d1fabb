"""Deciding whether a stage has to run: finding its folder from its inputs, and checking what is in it."""
