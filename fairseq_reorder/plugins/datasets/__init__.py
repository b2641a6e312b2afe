"""fairseq datasets and the dictionary."""
