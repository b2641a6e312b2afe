"""Blind A/B evaluation of two systems by human judges."""
