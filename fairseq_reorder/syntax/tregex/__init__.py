"""Tregex: a pattern language for trees, compiled to Python."""
