"""A compiled system and its passes."""
