"""The types of stage that recipes can name."""
