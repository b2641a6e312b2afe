"""Generators and search strategies for fairseq models."""
