"""The model format: one immutable, checksummed folder per version."""
