"""Corpus input and output, tokenization, escaping and subword segmentation."""
