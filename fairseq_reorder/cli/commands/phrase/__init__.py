"""Train, tune and decode with a phrase-based model, on tokenized text."""
