"""What a registry's archive holds."""

from reelrank.archive.contents import ARCHIVE, parquet_sizes
from reelrank.archive.parquet import read_table, to_entries


def archived(registry):
    tables = (read_table(registry, name) for name in parquet_sizes(registry, ARCHIVE))
    return [entry for table in tables for part in to_entries(table) for entry in part]
