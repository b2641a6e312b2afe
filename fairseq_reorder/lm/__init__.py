"""Feed-forward reordering models, and the rescoring of n-best lists with them."""
