"""DeepFM of our default size, served the usual way on our own stack: what the speed is measured against.

Each request fetches the encoded user and candidates in one Redis round trip, and a flat graph scores a row
for each candidate. It has no access log and no metrics. The weights are random, which costs the same.

    python -m benchmarks.baseline HOME REDIS_URL PORT
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import redis.asyncio
import uvicorn
from fastapi import FastAPI
from onnx import TensorProto, helper, numpy_helper
from pydantic import BaseModel

from benchmarks.load import known_ids

TABLE_ROWS, FACTORS, LAYERS = 20_000, 16, (64, 32)
# Each side has some single-valued fields, and one list that is averaged: the history, and the genres.
USER_FIELDS, HISTORY, ITEM_FIELDS, GENRES = 8, 50, 2, 6


class Request(BaseModel):
    user_id: str
    candidates: list[str] | None = None
    k: int = 10


class Item(BaseModel):
    item_id: str
    title: str
    probability: float


class Reply(BaseModel):
    items: list[Item]


def _session(rng: np.random.Generator) -> onnxruntime.InferenceSession:
    nodes, constants = [], [numpy_helper.from_array(np.array([1]), "axis")]

    def node(operator: str, *inputs: str, **attributes: int) -> str:
        nodes.append(helper.make_node(operator, inputs, [name := f"node{len(nodes)}"], **attributes))
        return name

    def weights(*shape: int) -> str:
        values = rng.normal(0, 0.05, shape).astype(np.float32)
        constants.append(numpy_helper.from_array(values, name := f"weights{len(constants)}"))
        return name

    table, singles = weights(TABLE_ROWS, FACTORS), USER_FIELDS + ITEM_FIELDS
    means = [node("ReduceMean", node("Gather", table, name), "axis") for name in ("history", "genres")]
    fields = node("Concat", node("Gather", table, "fields"), *means, axis=1)
    linear = node("ReduceSum", node("Gather", weights(TABLE_ROWS, 1), "fields"), "axis", keepdims=0)
    summed = node("ReduceSum", fields, "axis", keepdims=0)
    pairs = node("Sub", node("Mul", summed, summed), node("ReduceSumSquare", fields, "axis", keepdims=0))
    hidden, width = node("Flatten", fields), (singles + len(means)) * FACTORS
    for size in LAYERS:
        hidden, width = node("Relu", node("Gemm", hidden, weights(width, size), weights(size))), size
    terms = linear, node("MatMul", pairs, weights(FACTORS, 1)), node("MatMul", hidden, weights(width, 1))
    output = helper.make_tensor_value_info(node("Sigmoid", node("Sum", *terms)), TensorProto.FLOAT, ["n", 1])
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["n", size])
        for name, size in (("fields", singles), ("history", HISTORY), ("genres", GENRES))
    ]
    graph = helper.make_graph(nodes, "deepfm", inputs, [output], constants)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def create_app(users: list[str], items: list[str], redis_url: str) -> FastAPI:
    rng = np.random.default_rng(0)
    with redis.Redis.from_url(redis_url) as filling:
        for key, ids, width in (
            ("users", users, USER_FIELDS + HISTORY),
            ("items", items, ITEM_FIELDS + GENRES),
        ):
            rows = rng.integers(TABLE_ROWS, size=(len(ids), width)).tolist()
            filling.hset(key, mapping=dict(zip(ids, map(json.dumps, rows), strict=True)))
    session, store, app = _session(rng), redis.asyncio.Redis.from_url(redis_url), FastAPI()
    titles = {item: f"The title of item {item}" for item in items}

    @app.post("/rank")
    async def rank(request: Request) -> Reply:
        ids = request.candidates or items
        pipeline = store.pipeline(transaction=False)
        packed_user, packed_items = (
            await pipeline.hget("users", request.user_id).hmget("items", ids).execute()
        )
        user = np.tile(json.loads(packed_user), (len(ids), 1))
        item = np.array(json.loads(b"[%s]" % b",".join(packed_items)))
        feed = {
            "fields": np.hstack([user[:, :USER_FIELDS], item[:, :ITEM_FIELDS]]),
            "history": user[:, USER_FIELDS:],
            "genres": item[:, ITEM_FIELDS:],
        }
        scores = session.run(None, feed)[0].ravel()
        best = np.argsort(-scores)[: request.k]
        return Reply(
            items=[Item(item_id=ids[at], title=titles[ids[at]], probability=scores[at]) for at in best]
        )

    return app


if __name__ == "__main__":
    home, redis_url, port = sys.argv[1:]
    uvicorn.run(create_app(*known_ids(Path(home)), redis_url), port=int(port), access_log=False)
