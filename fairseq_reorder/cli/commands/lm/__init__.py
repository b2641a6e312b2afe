"""Train feed-forward reordering models, and score or rescore with them."""
