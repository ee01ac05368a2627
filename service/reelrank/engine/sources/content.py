"""Items that are like the user's, or like the seeds."""

from collections.abc import Iterator, Sequence

from reelrank.engine.features import likeness, similarity
from reelrank.engine.features.content import probes
from reelrank.engine.pool import ANY_MERIT, Nominees, depth_factor, each, nearest
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_SIMILAR = 60


def content(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
    known = requests[0].engine.content
    own = requests[0].batch.once(probes)[[one.row for one in requests]].sum(axis=1) * known.overall
    yield nearest(known.index, own, requests[0], scope, 10)._replace(floor=0.0)


@each
def alike(request: Request, scope: Scope) -> Iterator[Nominees]:
    if len(request.once(likeness.seeds)[0]):
        quota, probe = 60 if len(request.seeds) else 20, request.once(likeness.probe)
        yield nearest(request.engine.content.index, probe[None], request, scope, quota)._replace(floor=0.0)
        yield Nominees(*request.once(likeness.co_likes)[:2], (2 * quota,))


@each
def similar(request: Request, scope: Scope) -> Iterator[Nominees]:
    if len(request.seeds):
        # The pool passes over what the request excludes, which on a later page is the most alike.
        count = _SIMILAR * depth_factor(request) + len(request.seeds) + len(request.options.exclude)
        positions, scores = request.once(similarity.likeness).nearest(count, scope.allowed)
        yield Nominees(positions, scores[:, None], (_SIMILAR,), ANY_MERIT)
        yield Nominees(*request.once(likeness.co_likes)[:2], (2 * _SIMILAR,))
