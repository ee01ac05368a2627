"""What changes a ranking after the model. No rule changes a probability."""
