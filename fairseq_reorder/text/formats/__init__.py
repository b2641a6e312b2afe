"""Streaming readers for the formats in which parallel corpora are distributed."""
