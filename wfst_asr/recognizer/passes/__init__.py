"""The passes that a multi-pass system is made of."""
