"""Compare two sides of live traffic: a canary with the active version, or reelrank with another system."""
