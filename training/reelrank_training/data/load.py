"""Read clean CSV tables into a data set."""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.schema import Feature, Kind, Schema, Side
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.sources import Sources

ROLES = ("user_id", "item_id", "title", "timestamp", "rating", "clicked")
KINDS: dict[str, Kind] = {"year": "numeric", "age": "numeric", "genres": "list"}
TYPES = {"categorical": pa.string(), "list": pa.list_(pa.string()), "numeric": pa.float64()}


def _read(path: str, side: Side, features: list[Feature]) -> pa.Table:
    raw = duckdb.read_csv(path, all_varchar=True).to_arrow_table()
    table = raw.select([name for name in raw.column_names if name in ROLES])
    for name in raw.column_names:
        if name not in ROLES:
            features.append(feature := Feature(name, side, KINDS.get(name, "categorical")))
            values = [feature.parse(value) for value in raw[name].to_pylist()]
            table = table.append_column(feature.key, pa.array(values, TYPES[feature.kind]))
    return table


def _profiles(path: str | None, side: Side, log: pa.Table, features: list[Feature]) -> pa.Table:
    key = f"{side}_id"
    table = _read(path, side, features) if path else pa.table({key: pa.array([], pa.string())})
    logged = pc.unique(log[key])
    absent = pa.table({key: logged.filter(pc.invert(pc.is_in(logged, table[key])))})
    return pa.concat_tables([table, absent], promote_options="default").sort_by(key)


def load(sources: Sources, schema: Schema | None = None) -> Dataset:
    features: list[Feature] = []
    log = _read(sources.data, "context", features)
    columns = {name: log[name] for name in ("user_id", "item_id")}
    if timed := "timestamp" in log.column_names:
        columns["timestamp"] = log["timestamp"].cast(pa.float64())
    rated = "rating" in log.column_names
    threshold = sources.click_threshold or 4.0
    columns["rating"] = log["rating"].cast(pa.float64()) if rated else pa.nulls(len(log), pa.float64())
    columns["clicked"] = (
        pc.greater_equal(columns["rating"], threshold) if rated else pc.equal(log["clicked"], "1")
    )
    columns |= {feature.key: log[feature.key] for feature in features}
    users = _profiles(sources.users, "user", log, features)
    items = _profiles(sources.items, "item", log, features)
    if "title" not in items.column_names:
        items = items.append_column("title", items["item_id"])
    if schema is None and rated:
        span = pc.min_max(columns["rating"]).as_py()
        schema = Schema(tuple(features), "rating", timed, threshold, (span["min"], span["max"]))
    return Dataset(schema or Schema(tuple(features), "click", timed), pa.table(columns), items, users)
