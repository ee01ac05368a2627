"""Where a pool's items come from. A new source is a file here, and a name below."""

from reelrank.engine.options import Purpose, RankOptions
from reelrank.engine.pool import Source
from reelrank.engine.sources.content import alike, content, similar
from reelrank.engine.sources.models import likeliest, taste
from reelrank.engine.sources.neighbours import neighbours
from reelrank.engine.sources.new import new, untried
from reelrank.engine.sources.promoted import promoted
from reelrank.engine.sources.repeats import repeats
from reelrank.engine.sources.search import boosted_matches
from reelrank.engine.sources.trending import most_liked, trending

# These know nothing but the events before the request, so a fit can use them all along the log.
COUNTED = (trending, neighbours, repeats, content)
_PERSONAL = (*COUNTED, taste, alike, new)
_BY_PURPOSE: dict[Purpose, tuple[Source, ...]] = {
    "next": _PERSONAL,
    "basket": _PERSONAL,
    "similar": (similar,),
    "search": (taste, boosted_matches),
}


def sources_for(options: RankOptions) -> tuple[Source, ...]:
    own = (
        (likeliest,) if options.order_by == "probability" else _BY_PURPOSE.get(options.purpose, (most_liked,))
    )
    return *own, promoted, untried
