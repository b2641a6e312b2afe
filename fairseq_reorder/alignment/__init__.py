"""Word alignments, permutations and the word aligner."""
