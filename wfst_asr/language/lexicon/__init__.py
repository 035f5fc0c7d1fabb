"""Words with their pronunciations, and the dictionaries that hold them."""
