"""A first recipe for a user's own corpus."""
