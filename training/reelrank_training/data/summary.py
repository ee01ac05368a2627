"""Show the user what was inferred."""

from rich.table import Table

from reelrank_training.data.dataset import Dataset


def schema_table(dataset: Dataset) -> Table:
    table = Table("Feature", "Kind")
    for feature in dataset.schema.features:
        table.add_row(feature.key, feature.kind)
    return table
