"""Lists in bulk, from the registry and the store, without a server."""
