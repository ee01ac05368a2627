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
from reelrank_client.replies import EventCounts, Item, Prediction, RankedItem, Ranking, User
from reelrank_client.requests import Boost, Event, Filter, Instance, Pin, RankRequest, Scenario
from reelrank_client.sender import EventSender

__all__ = [
    "AccessError",
    "AsyncClient",
    "Boost",
    "BufferFullError",
    "Client",
    "Event",
    "EventCounts",
    "EventSender",
    "Filter",
    "Instance",
    "InvalidRequestError",
    "Item",
    "NotFoundError",
    "Pin",
    "Prediction",
    "RankRequest",
    "RankedItem",
    "Ranking",
    "ReelrankError",
    "Scenario",
    "UnavailableError",
    "User",
]
