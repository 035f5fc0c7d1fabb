"""The text syntax that several formats share."""
