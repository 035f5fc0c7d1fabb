"""Training a network by lattice-free MMI. `train.py` has the steps in order."""
