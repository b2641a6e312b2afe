"""Train a preorderer, or reorder source sentences."""
