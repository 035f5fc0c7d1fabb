"""What compiled loops are built from: the decorators, their cache, and vector types."""
