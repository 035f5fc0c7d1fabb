"""The acoustic model, its scoring, context tying and transforms."""
