"""The schema, and the one encoder that training and serving share."""
