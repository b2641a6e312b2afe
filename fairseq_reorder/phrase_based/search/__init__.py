"""The stack decoder: translation options, future costs, cube pruning and n-best lists."""
