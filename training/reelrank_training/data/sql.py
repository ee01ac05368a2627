"""The one place that starts DuckDB."""

import duckdb
import pyarrow as pa

BATCH_ROWS = 250_000


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def computed(expression: str, cells: pa.ChunkedArray, **parameters: object) -> pa.ChunkedArray:
    """Evaluate an SQL expression of `cell` for every row, in order."""
    with connect() as connection:
        connection.register("cells", pa.table({"cell": cells}))
        result = connection.sql(f"SELECT {expression} FROM cells", params=parameters)
        return result.to_arrow_reader(BATCH_ROWS).read_all().column(0)
