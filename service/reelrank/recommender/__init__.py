"""The use cases: predict, rank, explain, record, and follow the registry."""
