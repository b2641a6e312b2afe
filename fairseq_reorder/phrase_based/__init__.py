"""Phrase-based translation: training, search and tuning."""
