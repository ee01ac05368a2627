"""Predictions and rankings on held-out rows, and the figures that sum them up."""
