"""Written text to spoken words and back: numbers, money, times and abbreviations."""
