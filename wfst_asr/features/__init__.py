"""Audio and the front end."""
