"""The kinds of feature. Each file says how to recognise, check, encode and filter by one."""

from typing import Any

from reelrank.features.kinds.base import Kind
from reelrank.features.kinds.categorical import Categorical, Id
from reelrank.features.kinds.date import Date
from reelrank.features.kinds.list import List
from reelrank.features.kinds.numeric import Numeric, Time
from reelrank.features.kinds.text import Text
from reelrank.features.kinds.vector import Vector

# A column gets the first kind that recognises it.
KINDS: dict[str, Kind[Any]] = {
    "vector": Vector(),
    "date": Date(),
    "list": List(),
    "numeric": Numeric(),
    "text": Text(),
    "categorical": Categorical(),
}
# A layout also has fields that are no features.
FIELD_KINDS: dict[str, Kind[Any]] = {**KINDS, "id": Id(), "time": Time()}
