"""A worker's life: following the registry, syncing with the store, batching and admission."""
