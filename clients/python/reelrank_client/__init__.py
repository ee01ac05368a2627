"""A client for the reelrank recommendation service."""

from reelrank_client.client import AsyncClient, Client
from reelrank_client.errors import (
    AccessError,
    BufferFullError,
    InvalidRequestError,
    NotFoundError,
    ReelrankError,
    UnavailableError,
)
from reelrank_client.replies import (
    EventCounts,
    Figures,
    FilledShelf,
    Item,
    Page,
    Period,
    Prediction,
    RankedItem,
    Ranking,
    Results,
    User,
)
from reelrank_client.requests import Boost, Event, Filter, Instance, Pin, RankRequest, Scenario, Shelf
from reelrank_client.sender import EventSender
from reelrank_client.tokens import user_token

__all__ = [
    "AccessError",
    "AsyncClient",
    "Boost",
    "BufferFullError",
    "Client",
    "Event",
    "EventCounts",
    "EventSender",
    "Figures",
    "FilledShelf",
    "Filter",
    "Instance",
    "InvalidRequestError",
    "Item",
    "NotFoundError",
    "Page",
    "Period",
    "Pin",
    "Prediction",
    "RankRequest",
    "RankedItem",
    "Ranking",
    "ReelrankError",
    "Results",
    "Scenario",
    "Shelf",
    "UnavailableError",
    "User",
    "user_token",
]
