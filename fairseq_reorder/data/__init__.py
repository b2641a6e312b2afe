"""The on-disk format of a prepared dataset. This package imports neither fairseq nor torch."""
