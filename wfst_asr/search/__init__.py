"""Beam search, Viterbi and forward-backward over a graph."""
