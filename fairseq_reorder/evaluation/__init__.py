"""Evaluation metrics, significance tests and plots."""
