"""The features of the log-linear model, scored incrementally during the search."""
