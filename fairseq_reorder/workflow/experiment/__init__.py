"""From an experiment file to trained systems and their report."""
