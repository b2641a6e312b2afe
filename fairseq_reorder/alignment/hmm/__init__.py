"""The HMM alignment model and its training by expectation maximization."""
