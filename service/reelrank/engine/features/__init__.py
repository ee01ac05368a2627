"""The columns from which an item is scored. A new group is a file here, and a name below."""

from reelrank.engine.features.content import CONTENT
from reelrank.engine.features.counts import COUNTS
from reelrank.engine.features.fatigue import FATIGUE
from reelrank.engine.features.likeness import STEERING
from reelrank.engine.features.meaning import MEANING
from reelrank.engine.features.models import MODELS
from reelrank.engine.features.neighbours import NEIGHBOURS
from reelrank.engine.features.pace import PACE
from reelrank.engine.features.repeats import REPEATS
from reelrank.engine.features.search import SEARCH
from reelrank.engine.features.similarity import SIMILARITY
from reelrank.engine.features.trending import TRENDING
from reelrank.engine.features.user import USER

# What a fit gives to the ranker.
LEARNED = (COUNTS, PACE, NEIGHBOURS, CONTENT, MEANING, USER, MODELS, REPEATS)
GROUPS = (*LEARNED, STEERING, FATIGUE, SIMILARITY, SEARCH, TRENDING)
PRIORS = {name: prior for group in LEARNED for name, prior in group.priors.items()}
