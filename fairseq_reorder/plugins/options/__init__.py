"""Validates and normalizes the command-line flags of fairseq for the two tasks."""
