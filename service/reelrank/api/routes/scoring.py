"""Predictions, rankings and explanations."""

from fastapi import Request, Response

from reelrank.api import metrics
from reelrank.api.replies import BatchReply, ExplainReply, PredictReply, RankReply, json_reply
from reelrank.api.requests import BatchRequest, PredictRequest, RankRequest
from reelrank.api.routing import REQUEST_ID, gives, new_router, worker_of
from reelrank.serving.writer import request_id

router = new_router("scoring")


@router.post("/rank", responses=gives(RankReply))
async def rank(request: Request, body: RankRequest) -> Response:
    """The best `k` of the given candidates, or of the whole catalogue."""
    worker, unique = worker_of(request), request.scope[REQUEST_ID]
    if body.scenario is None:
        answer = await worker.reader.rank(body, body.options())
    else:
        answer = await worker.reader.rank(body, body.options_in(await worker.scenarios.named(body.scenario)))
        metrics.count_scenario(body.scenario, answer)
        unique = f"{unique}~{body.scenario}"
    items, unknown, unmatched = answer.result
    metrics.count_answer("/rank", answer, [item.probability for item in items[:1]], [unknown])
    name = request_id(answer.version, unique)
    return json_reply(
        RankReply(items, name, answer.version, unknown, answer.degraded, list(unmatched) or None)
    )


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
