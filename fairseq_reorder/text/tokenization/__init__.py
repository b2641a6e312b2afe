"""The implementations of `text.tokenizer`: boundary rules, joiners and segmenters."""
