"""Models, health and metrics."""

import asyncio

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from reelrank.api import metrics
from reelrank.api.replies import (
    FeatureSummary,
    HealthReply,
    ModelReply,
    ReadyReply,
    StoreSummary,
    json_reply,
)
from reelrank.api.routing import gives, new_router, worker_of
from reelrank.bundle import files
from reelrank.bundle.manifest import against_rules
from reelrank.errors import NotFoundError
from reelrank.events import probability_meaning
from reelrank.serving.overview import Overview, overview

router = new_router("operations")


@router.get("/model", responses=gives(ModelReply))
async def model(request: Request) -> Response:
    """The active version, its schema and figures, and anything that is wrong."""
    worker = worker_of(request)
    deployment, sync = worker.versions.deployment, worker.sync
    engine = deployment.active
    manifest, schema = engine.manifest, engine.schema
    return json_reply(
        ModelReply(
            model_version=engine.version,
            model=manifest.model,
            provider=engine.model.pair_graph.provider,
            as_of=manifest.as_of,
            log_end=manifest.log_end,
            feedback=schema.feedback,
            click_threshold=schema.click_threshold,
            rating_range=schema.rating_range,
            probability=f"The chance of {probability_meaning(schema)}.",
            target=schema.target,
            event_types=schema.event_weights,
            features=[
                FeatureSummary(f.name, f.side, f.kind, engine.examples[f.key]) for f in schema.features
            ],
            attributes=[
                FeatureSummary(one.name, "item", *one.sample())
                for one in engine.catalogue.attributes.values()
            ],
            counts=manifest.counts,
            metrics=manifest.metrics,
            replay=manifest.replay,
            against_rules=against_rules(manifest.replay),
            full_of_repeats=manifest.is_full_of_repeats,
            canary=deployment.canary.version if deployment.canary else None,
            canary_share=deployment.share,
            store=StoreSummary(
                worker.store.name,
                sync.condition,
                sync.status.backlog,
                sync.error,
                lost_writes=sync.status.lost,
            ),
            error=worker.versions.error or sync.archive_error,
        )
    )


@router.get("/models", responses=gives(Overview))
async def models(request: Request) -> Response:
    """Every version with its gate verdict, the experiments with their results, and the history."""
    worker = worker_of(request)
    return json_reply(await overview(worker.registry, worker.store))


@router.get("/models/{version}/report", response_class=HTMLResponse)
async def report(request: Request, version: str) -> Response:
    """A version's training report."""
    page = await asyncio.to_thread(worker_of(request).registry.bundle_file, version, files.REPORT)
    if page is None:
        raise NotFoundError("no such version, or it has no report")
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


@router.get("/healthz", responses=gives(HealthReply))
async def health() -> Response:
    """The process answers."""
    return json_reply(HealthReply("ok"))


@router.get("/readyz", responses=gives(ReadyReply))
async def ready(request: Request) -> Response:
    """A model is warm. This stays 200 without the store, since degraded replies beat none."""
    worker = worker_of(request)
    version, sync = worker.versions.deployment.active.version, worker.sync
    return json_reply(ReadyReply("ready", version, sync.condition != "ok", lost_writes=sync.status.lost))


@router.get("/metrics", response_class=PlainTextResponse)
async def scrape(request: Request) -> Response:
    """Prometheus metrics, summed over the workers."""
    text = await asyncio.to_thread(metrics.exposition, worker_of(request))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
