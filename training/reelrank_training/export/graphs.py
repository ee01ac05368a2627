"""The three graphs of `reelrank.bundle.manifest`.

They are written out, not traced: a tracer takes seconds and leaves several times the nodes, and a
request pays for every node. `parity` holds them to the PyTorch models.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from reelrank.bundle import files
from reelrank.bundle.manifest import Graphs
from reelrank.features.encoder import Layout
from reelrank_training.arrays import Floats
from reelrank_training.export.onnx_text import write_graph
from reelrank_training.models.deepfm import DeepFM
from reelrank_training.models.ensemble import Models
from reelrank_training.models.two_tower import USER_FEATURE_WEIGHT, TwoTower

Constants = dict[str, Any]

# From one side's slots to its share of the FM and of the MLP's first layer.
CLICK_SHARE = """
    embedded = Gather(click_table, click_rows)
    slot_weights = Unsqueeze(click_weights, axis_2)
    weighted = Mul(embedded, slot_weights)
    weighted_squares = Mul(weighted, weighted)
    pooled = MatMul(pooling, weighted)
    pooled_squares = MatMul(pooling, weighted_squares)
    squared_pools = Mul(pooled, pooled)
    inner_products = Sub(squared_pools, pooled_squares)
    inner_pairs = MatMul(inner_products, halves)
    terms = Concat<axis = 2>(pooled, inner_pairs)

    flat = Flatten(pooled)
    hidden = Gemm(flat, first_layer, first_bias)

    total = ReduceSum<keepdims = 0>(pooled, axis_1)
    total_squares = ReduceSum<keepdims = 0>(pooled_squares, axis_1)
    squared_total = Mul(total, total)
    products = Sub(squared_total, total_squares)
    own_pairs = Gemm(products, place_pairs, fm_constants)
    fm = Gemm(total, place_total, own_pairs)
    vector = Concat<axis = 1>(fm, taste)
"""

PRESENT = """
    occupied = Cast<to = 9>(history)
    present = Cast<to = 1>(occupied)
"""

HISTORY_SLOTS = """
    presence = MatMul(present, by_presence)
    numerators = Gemm(ratings, by_rating, presence)
    norms = Gemm(present, norm, one)
    scales = Pow(norms, power)
    history_weights = Mul(numerators, scales)
    entries = Gather<axis = 1>(history, entry)
    strides = Mul(entries, stride)
    history_rows = Add(strides, offset)
    click_rows = Concat<axis = 1>(rows, history_rows)
    click_weights = Concat<axis = 1>(weights, history_weights)
"""

NO_HISTORY_SLOTS = """
    click_rows = Identity(rows)
    click_weights = Identity(weights)
"""

# Rows past the users' features all read one row of zeros, which the history's rows follow.
QUERY_TASTE = """
    line = Gemm(ratings, pull_slope, pull_intercept)
    strength = Clip(line, weakest, strongest)
    fades = Mul(present, fading)
    unscaled = Mul(strength, fades)
    energy = ReduceSumSquare(unscaled, axis_1)
    damped = Add(energy, pull_damping)
    length = Sqrt(damped)
    pull = Div(unscaled, length)

    feature_rows = Min(rows, zero_row)
    seen_rows = Add(history, first_seen_row)
    taste_rows = Concat<axis = 1>(feature_rows, seen_rows)
    taste_weights = Concat<axis = 1>(weights, pull)
    taste_embedded = Gather(taste_table, taste_rows)
    taste_bag = Unsqueeze(taste_weights, axis_1)
    taste_sums = MatMul(taste_bag, taste_embedded)
    summed = Flatten(taste_sums)
    tower_sums = Gemm(summed, tower_in, tower_in_bias)
    tower_hidden = Relu(tower_sums)
    correction = Gemm(tower_hidden, tower_out, tower_out_bias)
    taste = Add(summed, correction)
"""

ITEM_SLOTS_AND_TASTE = """
    click_rows = Sub(rows, first_row)
    click_weights = Identity(weights)
    taste_embedded = Gather(taste_table, click_rows)
    taste_bag = Unsqueeze(weights, axis_1)
    taste_sums = MatMul(taste_bag, taste_embedded)
    taste = Flatten(taste_sums)
"""

# The items form one matrix per query.
PAIR_FM_AND_FIRST_LAYER = """
    queries = Shape<end = 1>(query_vector)
    queries_by_any = Concat<axis = 0>(queries, flat)
    by_query = Reshape(positions, queries_by_any)

    vectors = Gather(item_vectors, by_query)
    fm_share = Mul(query_vector, is_fm)
    column = Unsqueeze(fm_share, axis_2)
    products = MatMul(vectors, column)
    fm = Reshape(products, flat)

    item_share = Gather(item_hidden, by_query)
    query_share = Unsqueeze(query_hidden, axis_1)
    sums_by_query = Add(item_share, query_share)
    sums_0 = Flatten<axis = 2>(sums_by_query)
"""

PAIR_LAYER = """
    active_{n} = Relu(sums_{n})
    sums_{next} = Gemm(active_{n}, layer_{next}, bias_{next})
"""

AXES = {"axis_1": [1], "axis_2": [2]}


def _pooling(widths: list[int]) -> Floats:
    return np.repeat(np.eye(len(widths)), widths, axis=1)


def _click_share(click: DeepFM, pooling: Floats, is_query: bool) -> Constants:
    """The FM's columns are [sum of v, own terms, 1] for a query, and [sum of v, 1, own terms] for an item."""
    factors = click.table.mean.shape[1] - 1
    own, unit = (factors, factors + 1) if is_query else (factors + 1, factors)
    columns = np.eye(factors + 2)
    halves = np.append(np.full(factors, 0.5), 0)[:, None]
    first_layer, first_bias = torch.zeros(len(pooling) * (factors + 1), 1), torch.zeros(1)
    if click.layers:
        by_field = torch.unflatten(click.first_layer_halves()[0 if is_query else 1], 0, (-1, factors))
        # The linear terms are no input to the MLP.
        first_layer = torch.nn.functional.pad(by_field, (0, 0, 0, 1)).flatten(0, 1)
        first_bias = click.layers[0].get_parameter("bias") * is_query
    return AXES | {
        "pooling": pooling,
        "halves": halves,
        "first_layer": first_layer,
        "first_bias": first_bias,
        "place_pairs": halves * columns[own],
        "place_total": columns[[*range(factors), own]],
        "fm_constants": columns[unit] + columns[own] * click.bias.item() * is_query,
    }


def _query_taste(taste: TwoTower) -> Constants:
    features, seen = taste.table[: taste.history_row], taste.table[taste.history_row : taste.item_row]
    table = torch.cat([features * USER_FEATURE_WEIGHT, seen.new_zeros(1, seen.shape[1]), seen])
    table[:, -1] = 0
    pad = torch.nn.functional.pad
    return {
        "pull_slope": np.eye(len(taste.pull.fading)) * taste.pull.slope,
        "pull_intercept": [taste.pull.intercept],
        "weakest": taste.pull.bounds[0],
        "strongest": taste.pull.bounds[1],
        "fading": taste.pull.fading,
        "pull_damping": 1.0,
        "zero_row": taste.history_row,
        "first_seen_row": taste.history_row + 1,
        "taste_table": table,
        "tower_in": pad(taste.hidden.weight, (0, 1)).T,
        "tower_in_bias": taste.hidden.bias,
        "tower_out": pad(taste.output.weight.T, (0, 1)),
        "tower_out_bias": pad(taste.output.bias, (0, 1), value=1.0),
    }


def _write_query(path: Path, layout: Layout, models: Models, outputs: str) -> None:
    click, history = models.click, models.click.history
    slots, item_rows = sum(field.width for field in layout.query), _item_rows(layout)
    pooling = _pooling(click.query_widths + history.widths)
    # Slots that the model does not read belong to no field.
    pooling = np.insert(pooling, [sum(click.query_widths)] * (slots - sum(click.query_widths)), 0, axis=1)
    constants = _click_share(click, pooling, is_query=True) | _query_taste(models.taste)
    constants |= {
        "click_table": torch.cat([click.table.mean[: item_rows.start], click.table.mean[item_rows.stop :]]),
        "by_presence": history.by_presence,
        "by_rating": history.by_rating,
        "norm": history.norm,
        "one": [1.0],
        "power": history.power,
        "entry": history.entry,
        "stride": history.stride,
        "offset": history.offset - (item_rows.stop - item_rows.start),
    }
    window = f"[N, {layout.history_length}]"
    signature = (
        f"(int64[N, {slots}] rows, float[N, {slots}] weights, int64{window} history, float{window} ratings)"
        f" => ({outputs}, float{window} pull)"
    )
    body = PRESENT + (HISTORY_SLOTS if history.names else NO_HISTORY_SLOTS) + QUERY_TASTE + CLICK_SHARE
    write_graph(path, signature, body, constants)


def _write_item(path: Path, layout: Layout, models: Models, outputs: str) -> None:
    click, slots = models.click, sum(field.width for field in layout.item)
    pooling = np.pad(_pooling(click.item_widths), ((0, 0), (0, slots - sum(click.item_widths))))
    constants = _click_share(click, pooling, is_query=False) | {
        "first_row": layout.item[0].first_row,
        "click_table": click.table.mean[_item_rows(layout)],
        "taste_table": models.taste.table[models.taste.item_row :],
    }
    signature = f"(int64[N, {slots}] rows, float[N, {slots}] weights) => ({outputs})"
    write_graph(path, signature, ITEM_SLOTS_AND_TASTE + CLICK_SHARE, constants)


def _write_pair(path: Path, click: DeepFM, fm_width: int, width: int, hidden: int) -> None:
    constants: Constants = AXES | {"is_fm": np.arange(width) < fm_width, "flat": [-1]}
    # Without an MLP the first layer is one unit that is always 0, and so is `deep`.
    body, later = PAIR_FM_AND_FIRST_LAYER, click.layers[1:]
    for number, layer in enumerate(later):
        body += PAIR_LAYER.format(n=number, next=number + 1)
        constants[f"layer_{number + 1}"] = layer.get_parameter("weight").T
        constants[f"bias_{number + 1}"] = layer.get_parameter("bias")
    body += f"deep = Reshape(sums_{len(later)}, flat) raw = Add(fm, deep)"
    signature = (
        f"(float[Q, {width}] query_vector, float[Q, {hidden}] query_hidden, float[T, {width}] item_vectors,"
        f" float[T, {hidden}] item_hidden, int64[N] positions)"
        " => (float[N] raw, float[N] deep)"
    )
    write_graph(path, signature, body, constants)


def _item_rows(layout: Layout) -> slice:
    return slice(layout.item[0].first_row, layout.item[-1].first_row + layout.item[-1].size)


@torch.no_grad()
def write_graphs(directory: Path, layout: Layout, models: Models) -> Graphs:
    click = models.click
    fm_width = click.table.mean.shape[1] + 1
    width = fm_width + models.taste.table.shape[1]
    hidden = len(click.layers[0].get_parameter("bias")) if click.layers else 1
    outputs = f"float[N, {width}] vector, float[N, {hidden}] hidden, float[N, F, {fm_width}] terms"
    _write_query(directory / files.QUERY_GRAPH, layout, models, outputs)
    _write_item(directory / files.ITEM_GRAPH, layout, models, outputs)
    _write_pair(directory / files.PAIR_GRAPH, click, fm_width, width, hidden)
    return Graphs(fm_width, click.bias.item(), click.query_names, click.item_names)
