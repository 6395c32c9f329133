"""Optimisers for NumPy arrays."""
