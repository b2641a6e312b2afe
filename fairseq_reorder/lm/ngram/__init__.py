"""Count-based n-gram models: the language model and the operation sequence models."""
