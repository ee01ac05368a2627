"""The calls, written once as plans, and the two clients that carry them out."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine, Iterable
from datetime import date
from functools import wraps
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, Unpack, cast, overload
from urllib.parse import quote

import httpx

from reelrank_client.deadline import attempt, attempt_async
from reelrank_client.errors import InvalidRequestError, ReelrankError
from reelrank_client.exchanges import Call, Outcome, Plan, encode, exchange, in_parts
from reelrank_client.processes import PerProcess
from reelrank_client.replies import EventCounts, Item, Json, Page, Prediction, Ranking, Results, User
from reelrank_client.requests import Event, Id, Instance, Patch, RankRequest, Scenario, Shelf, Values, Visit

P = ParamSpec("P")
T = TypeVar("T")

# Proxies refuse a longer URL.
_QUERY_CHARACTERS = 4000


def identified(event: Event) -> Event:
    return event if event.get("event_id") is not None else {**event, "event_id": uuid.uuid4().hex}


def _quoted(value: object) -> str:
    try:
        return quote(str(value), safe="")
    except UnicodeEncodeError as error:
        raise InvalidRequestError(str(error)) from None


def _path(folder: str, name: Id) -> str:
    # With the dots, since "." and ".." would be taken for steps of the path.
    return f"/{folder}/{_quoted(name).replace('.', '%2E')}"


def _query(path: str, **parameters: object) -> str:
    given = (f"{name}={_quoted(value)}" for name, value in parameters.items() if value is not None)
    return f"{path}?{'&'.join(given)}"


class _Operation(Generic[P, T]):
    """Makes a plan a blocking method of `Client`, and a coroutine of `AsyncClient`."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None:
        self._plan = plan

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[P, Coroutine[None, None, T]]: ...
    def __get__(self, client: "Client | AsyncClient | None", owner: type) -> object:
        if client is None:
            return self._plan

        @wraps(self._plan.__get__(client))
        def method(*arguments: P.args, **keywords: P.kwargs) -> object:
            return client._follow(self._plan(client, *arguments, **keywords))

        return method


Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _Calls(Generic[Http]):
    _http_class: type[Http]

    def __init__(
        self,
        url: str,
        key: str | None = None,
        *,
        user_token: str | None = None,
        timeout: float = 5,
        retries: int = 3,
        **options: Any,
    ) -> None:
        """`timeout` is in seconds, for each whole attempt. Other options, such as `verify`, go to httpx."""
        if httpx.URL(url).scheme not in ("http", "https"):
            raise ValueError("the URL must start with http:// or https://")
        self._url, self._options, self._headers = url, options, {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key.strip()}"
        if user_token:
            self._headers["X-User-Token"] = user_token
        self._timeout, self._retries, self._used = timeout, retries, False
        self._pools: PerProcess[Http] = PerProcess(self._new_pool)

    def _new_pool(self) -> Http:
        if self._used and (self._options.get("transport") or self._options.get("mounts")):
            raise ReelrankError(
                "your transport's connections are the parent's. Make the client after the fork"
            )
        http = self._http_class(base_url=self._url, timeout=self._timeout, **self._options)
        http.headers.update(self._headers)
        return http

    @property
    def _http(self) -> Http:
        http = self._pools.get()
        self._used = True
        return http

    def _call(self, method: str, path: str, body: object = None) -> Plan[Json]:
        return exchange(Call(method, path, None if body is None else encode(body)), self._retries)

    @_Operation
    def request(self, method: str, path: str, body: object = None) -> Plan[Json]:
        """Any other route, such as `GET /model`."""
        return self._call(method, path, body)

    @_Operation
    def rank(self, **request: Unpack[RankRequest]) -> Plan[Ranking]:
        return Ranking.of((yield from self._call("POST", "/rank", request)))

    @_Operation
    def page(self, shelves: Iterable[Shelf], **visit: Unpack[Visit]) -> Plan[Page]:
        """Several lists with no item twice."""
        return Page.of((yield from self._call("POST", "/page", {**visit, "shelves": list(shelves)})))

    @_Operation
    def predict(self, **instance: Unpack[Instance]) -> Plan[Prediction]:
        return Prediction.of((yield from self._call("POST", "/predict", instance)))

    @_Operation
    def predict_batch(self, instances: Iterable[Instance]) -> Plan[list[Prediction]]:
        replies = yield from in_parts("POST", "/predict/batch", "instances", instances, self._retries)
        return [Prediction.of(reply | one) for reply in replies for one in reply["predictions"]]

    @_Operation
    def send_events(self, events: Iterable[Event]) -> Plan[EventCounts]:
        """An event without an `event_id` gets one, so that it counts once however many attempts it takes."""
        replies = yield from in_parts("POST", "/events", "events", map(identified, events), self._retries)
        return EventCounts(*(sum(reply[name] for reply in replies) for name in ("accepted", "duplicates")))

    @_Operation
    def item(self, item_id: Id) -> Plan[Item]:
        return Item.of((yield from self._call("GET", _path("items", item_id))))

    @_Operation
    def items(self, ids: Iterable[Id]) -> Plan[list[Item]]:
        """In this order, without those that are not on offer."""
        wanted, queries = list(map(str, [ids] if isinstance(ids, str) else ids)), list[str]()
        for parameter in (f"ids={_quoted(one)}" for one in wanted):
            if queries and len(queries[-1]) + len(parameter) < _QUERY_CHARACTERS:
                queries[-1] += f"&{parameter}"
            else:
                queries.append(parameter)
        found: dict[str, Item] = {}
        for query in queries:
            reply = yield from self._call("GET", f"/items?{query}")
            found |= {item.item_id: item for item in map(Item.of, reply["items"])}
        return [found[one] for one in wanted if one in found]

    @_Operation
    def search_items(self, query: str = "", k: int = 10, *, withdrawn: bool = False) -> Plan[list[Item]]:
        reply = yield from self._call("GET", _query("/items", query=query, k=k, withdrawn=withdrawn))
        return list(map(Item.of, reply["items"]))

    @_Operation
    def put_item(self, item_id: Id, values: Patch) -> Plan[Item]:
        """Add an item or replace all its features. `values` may also hold a "title" and "attributes"."""
        return Item.of((yield from self._call("PUT", _path("items", item_id), values)))

    @_Operation
    def patch_items(self, items: Iterable[Patch]) -> Plan[int]:
        """Change the named values alone. Return how many items were created."""
        replies = yield from in_parts("PATCH", "/items", "items", items, self._retries)
        return sum(reply["created"] for reply in replies)

    @_Operation
    def withdraw_item(self, item_id: Id) -> Plan[None]:
        yield from self._call("DELETE", _path("items", item_id))

    @_Operation
    def user(self, user_id: Id) -> Plan[User]:
        return User.of((yield from self._call("GET", _path("users", user_id))))

    @_Operation
    def search_users(self, query: str, k: int = 10) -> Plan[list[User]]:
        reply = yield from self._call("GET", _query("/users", query=query, k=k))
        return list(map(User.of, reply["users"]))

    @_Operation
    def put_user(self, user_id: Id, features: Values) -> Plan[None]:
        yield from self._call("PUT", _path("users", user_id), features)

    @_Operation
    def patch_users(self, users: Iterable[Patch]) -> Plan[None]:
        yield from in_parts("PATCH", "/users", "users", users, self._retries)

    @_Operation
    def merge_user(self, user_id: Id, visitor_id: Id) -> Plan[None]:
        """Give a visitor's history to the user, as at a log-in."""
        yield from self._call("POST", f"{_path('users', user_id)}/merge", {"from": visitor_id})

    @_Operation
    def erase_user(self, user_id: Id) -> Plan[None]:
        yield from self._call("DELETE", _path("users", user_id))

    @_Operation
    def scenarios(self) -> Plan[dict[str, Scenario]]:
        return cast(dict[str, Scenario], (yield from self._call("GET", "/scenarios"))["scenarios"])

    @_Operation
    def put_scenario(self, name: str, /, **fields: Unpack[Scenario]) -> Plan[None]:
        yield from self._call("PUT", _path("scenarios", name), fields)

    @_Operation
    def delete_scenario(self, name: str) -> Plan[None]:
        yield from self._call("DELETE", _path("scenarios", name))

    @_Operation
    def results(
        self,
        first: date | str | None = None,
        last: date | str | None = None,
        *,
        by: Literal["day", "scenario"] = "day",
        scenario: str | None = None,
    ) -> Plan[Results]:
        """Both days are included. Left out, they are the last 30."""
        path = _query("/results", **{"from": first}, to=last, by=by, scenario=scenario)
        return Results.of((yield from self._call("GET", path)))


class Client(_Calls[httpx.Client]):
    """Threads and forked processes may share one."""

    _http_class = httpx.Client

    def _follow(self, plan: Plan[T]) -> T:
        outcome: Outcome = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as end:
                return cast(T, end.value)
            try:
                if isinstance(step, Call):
                    outcome = attempt(self._http, step, self._timeout)
                else:
                    time.sleep(step)
            except httpx.RequestError as error:
                outcome = error

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Calls[httpx.AsyncClient]):
    _http_class = httpx.AsyncClient

    async def _follow(self, plan: Plan[T]) -> T:
        outcome: Outcome = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as end:
                return cast(T, end.value)
            try:
                if isinstance(step, Call):
                    outcome = await attempt_async(self._http, step, self._timeout)
                else:
                    await asyncio.sleep(step)
            except httpx.RequestError as error:
                outcome = error

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
