"""Steps that join the others: preparing a corpus, experiments, translating and the report."""
