"""Mutable state (users, items, events) and the shared copy of each version's vocabulary."""
