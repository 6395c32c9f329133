"""Cubic regularisation."""
