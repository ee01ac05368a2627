"""The click model, the retrieval tower and the item-to-item table."""
