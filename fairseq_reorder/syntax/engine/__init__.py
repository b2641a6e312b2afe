"""Apply Tsurgeon rules to sentences in worker processes."""
