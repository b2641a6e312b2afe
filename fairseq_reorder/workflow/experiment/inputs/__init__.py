"""The corpora, test sets and score files that an experiment reads."""
