"""Renders text and tables for terminals, Markdown, LaTeX and CSV."""
