"""Predictions and their explanations."""

from fastapi import Request, Response

from reelrank.api import metrics
from reelrank.api.replies import BatchReply, ExplainReply, PredictReply, json_reply
from reelrank.api.requests import BatchRequest, PredictRequest
from reelrank.api.routing import gives, new_router, worker_of

router = new_router("scoring")


@router.post("/predict", responses=gives(PredictReply))
async def predict(request: Request, body: PredictRequest) -> Response:
    """The chance of a click once the item is in front of the user."""
    answer = await worker_of(request).reader.predict(body)
    one = answer.result
    metrics.count_answer("/predict", answer, [one.probability], [one.unknown])
    return json_reply(PredictReply(one.probability, one.rating, one.unknown, answer.version, answer.degraded))


@router.post("/predict/batch", responses=gives(BatchReply))
async def predict_batch(request: Request, body: BatchRequest) -> Response:
    """One prediction per instance, in order."""
    answer = await worker_of(request).reader.predict_batch(body.instances)
    found = answer.result
    metrics.count_answer("/predict/batch", answer, [p.probability for p in found], [p.unknown for p in found])
    return json_reply(BatchReply(found, answer.version, answer.degraded))


@router.post("/explain", responses=gives(ExplainReply))
async def explain(request: Request, body: PredictRequest) -> Response:
    """A prediction's logit as `base` plus the model's own terms."""
    answer = await worker_of(request).reader.explain(body)
    return json_reply(ExplainReply(*answer.result, answer.version, answer.degraded))
