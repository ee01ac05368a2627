"""Decide whether a candidate may serve."""
