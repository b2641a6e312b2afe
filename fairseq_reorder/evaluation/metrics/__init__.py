"""Kernels that compute the sufficient statistics of translation metrics."""
