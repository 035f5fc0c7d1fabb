"""The `lm`, `g2p` and `grammar` commands."""
