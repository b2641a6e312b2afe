"""The fairseq plugins. No other package imports fairseq."""
