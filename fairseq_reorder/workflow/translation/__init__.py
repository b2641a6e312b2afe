"""Loads a trained system from its directory, and translates with it."""
