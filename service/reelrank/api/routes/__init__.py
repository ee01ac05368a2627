"""Thin routes, by subject."""
