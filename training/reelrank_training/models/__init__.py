"""The click model, the two-tower model and the item-to-item table."""
