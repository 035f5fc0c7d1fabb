"""Viterbi and forward-backward over the HMMs of a lattice's links."""
