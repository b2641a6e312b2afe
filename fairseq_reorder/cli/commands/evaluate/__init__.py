"""Score translations, word alignments, word orders or reordering rules."""
