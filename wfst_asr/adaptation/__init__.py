"""Estimation of speaker transforms and projections."""
