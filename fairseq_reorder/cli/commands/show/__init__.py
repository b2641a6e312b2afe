"""Plot word alignments or permutations, in the terminal or as SVG or HTML."""
