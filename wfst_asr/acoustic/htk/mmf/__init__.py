"""The syntax of HTK's master macro files (MMFs), in text and binary form."""
