"""Converts corpora to plain parallel files, and splits them."""
