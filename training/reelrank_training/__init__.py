"""Fit, evaluate and export models. The public surface is the `reelrank-train` command."""
