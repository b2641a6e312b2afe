"""The work that the steps of an experiment perform."""
