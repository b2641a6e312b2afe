"""The code that all translation engines share. No module here imports fairseq."""
