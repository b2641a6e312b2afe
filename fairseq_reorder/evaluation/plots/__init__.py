"""Plots of word alignments and permutations, as text, SVG or HTML."""
