"""The two tasks on the output of `fairseq-preprocess`."""
