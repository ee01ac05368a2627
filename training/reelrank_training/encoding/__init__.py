"""From Arrow tables to the arrays that the models read."""
