"""Error rates, their reports and their significance."""
