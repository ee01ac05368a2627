"""Items that are like the user's, or like the seeds."""

from collections.abc import Iterator

from reelrank.engine.features import likeness, similarity
from reelrank.engine.features.content import probes
from reelrank.engine.pool import ANY_MERIT, Nominees, depth_factor
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_SIMILAR = 60


def content(request: Request, scope: Scope) -> Iterator[Nominees]:
    known = request.engine.content
    if len(request.profile):
        probe = request.once(probes).sum(axis=0) * known.overall
        yield Nominees(*known.index.nearest(probe, scope, 30 * depth_factor(request)), (10,))


def alike(request: Request, scope: Scope) -> Iterator[Nominees]:
    if len(request.once(likeness.seeds)[0]):
        quota = 60 if len(request.seeds) else 20
        found = request.engine.content.index.nearest(
            request.once(likeness.probe), scope, 2 * quota * depth_factor(request)
        )
        yield Nominees(*found, (quota,))
        yield Nominees(*request.once(likeness.co_likes), (2 * quota,))


def similar(request: Request, scope: Scope) -> Iterator[Nominees]:
    if len(request.seeds):
        # The pool passes over what the request excludes, which on a later page is the most alike.
        count = _SIMILAR * depth_factor(request) + len(request.seeds) + len(request.options.exclude)
        positions, scores = request.once(similarity.likeness).nearest(count, scope.allowed)
        yield Nominees(positions, scores[:, None], (_SIMILAR,), ANY_MERIT)
        yield Nominees(*request.once(likeness.co_likes), (2 * _SIMILAR,))
