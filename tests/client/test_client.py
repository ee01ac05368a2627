"""The Python client, against a real server."""

import asyncio
import datetime
import multiprocessing
import re
import socket
import threading
import time
from contextlib import suppress
from decimal import Decimal

import httpx
import pytest

from reelrank_client import (
    AccessError,
    AsyncClient,
    BufferFullError,
    Client,
    EventCounts,
    EventSender,
    InvalidRequestError,
    NotFoundError,
    ReelrankError,
    UnavailableError,
    user_token,
)
from tests.deploy.tools import ROOT, output
from tests.deploy.venvs import Venv
from tests.harness import Server, event, wait_until

KEY = "a-key-for-reading-and-writing"
SECRET = "a-secret-of-at-least-32-characters"


@pytest.fixture(scope="module")
def server(new_home):
    keys = {"read_keys": KEY, "write_keys": KEY, "event_keys": "a-key-for-a-page"}
    with Server(new_home(), max_batch=300, max_body_bytes=40_000, token_secret=SECRET, **keys) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.url, KEY, timeout=60, trust_env=False) as opened:
        yield opened


class Unreliable(httpx.HTTPTransport):
    """Each mishap befalls one request: a reply in the server's place, or an error in place of its reply."""

    def __init__(self, *mishaps):
        super().__init__()
        self.mishaps = list(mishaps)

    def handle_request(self, request):
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if isinstance(mishap, httpx.Response):
            return mishap
        reply = super().handle_request(request)
        if mishap:
            reply.close()
            raise mishap
        return reply


def history(client, user):
    return [entry.item_id for entry in client.user(user).history]


@pytest.mark.slow
def test_the_readme_runs_from_the_wheel_with_nothing_but_httpx(server, tmp_path):
    folder = ROOT / "clients" / "python"
    venv = Venv(tmp_path / "venv", requirement="httpx").install(folder)
    assert not venv.has("numpy")
    (example,) = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    example = example.replace("http://localhost:8000", server.url).replace(
        "key=None", f"key={KEY!r}, timeout=60"
    )
    assert len(output(venv.bin / "python", "-I", "-c", example, env={}).splitlines()) == 5


def test_both_clients_give_the_same_typed_replies(server, client):
    async def ask():
        async with AsyncClient(server.url, KEY, timeout=60, trust_env=False) as other:
            return await asyncio.gather(other.rank(user_id=1, k=3, explain=True), other.item(1))

    ranking, item = asyncio.run(ask())
    assert ranking.item_ids == client.rank(user_id="1", k=3).item_ids
    assert item == client.item("1") == client.search_items("1")[0]
    instances = [{"user_id": 1, "item_id": item_id} for item_id in ranking.item_ids]
    assert [one.probability for one in client.predict_batch(instances * 200)] == pytest.approx(
        [one.probability for one in ranking.items] * 200, abs=1e-5
    )
    assert client.predict(**instances[0]).model_version == client.request("GET", "/model")["model_version"]


@pytest.mark.parametrize("name", ["a/b?c#d", "..", "é %2F"])
def test_any_id_reaches_its_own_path(client, name):
    values = {"attributes": {"price": Decimal("1.5"), "until": datetime.date(2030, 1, 2)}}
    assert client.put_item(name, values).attributes == {"price": 1.5, "until": "2030-01-02"}
    client.put_user(name, {"age": 30})
    client.patch_users([{"user_id": name, "age": 31}])
    assert client.search_users(name)[0].features == client.user(name).features == {"age": 31}
    client.withdraw_item(name)
    client.erase_user(name)
    for read in (client.item, client.user):
        with pytest.raises(NotFoundError):
            read(name)


def test_scenarios(client):
    client.put_scenario("short", k=2)
    assert client.scenarios() == {"short": {"k": 2}}
    assert len(client.rank(scenario="short").items) == 2
    client.delete_scenario("short")
    with pytest.raises(InvalidRequestError) as caught:
        client.rank(scenario="short")
    assert (caught.value.status, caught.value.field) == (422, "scenario")


def test_a_page_has_fields_and_rules_with_dates(client):
    ended = {"item_id": "1", "position": 1, "until": datetime.date(2019, 1, 1)}
    pin = {"item_id": "2", "position": 1, "from": datetime.date(2020, 1, 1)}
    page = client.page(
        [{"k": 2, "fields": ["year"], "pin": [ended, pin]}, {"for_each": "history", "count": 1}],
        history=[{"item_id": "3"}],
    )
    first, second = page.shelves
    assert (first.item_ids[0], first.items[0].fields) == ("2", {"year": client.item(2).features["year"]})
    assert (second.value, second.title) == ("3", client.item(3).title)


def test_a_ranking_takes_a_query_a_window_and_a_rotation(client):
    assert client.rank(query=client.item(3).title).item_ids[0] == "3"
    client.send_events([event(f"fan-{number}", "17") for number in range(9)])
    assert client.rank(order_by="trending", within=3600).item_ids[0] == "17"
    shown = client.rank(user_id="2", k=3).item_ids
    client.send_events([event("2", item_id, "impression") for item_id in shown])
    assert set(client.rank(user_id="2", k=3, rotate=3600).item_ids).isdisjoint(shown)


def test_any_number_of_items_is_read_in_order(client):
    client.put_item("a,b", {})
    unknown = [f"{number:0200}" for number in range(400)]
    assert [item.item_id for item in client.items([3, *unknown, "a,b", "4,5", 1])] == ["3", "a,b", "1"]
    client.withdraw_item("a,b")
    assert "a,b" in [item.item_id for item in client.search_items(withdrawn=True)]


def test_a_token_lets_an_event_key_act_as_its_user(server, client):
    def as_page(token):
        with Client(server.url, "a-key-for-a-page", user_token=token, timeout=60, trust_env=False) as page:
            page.send_events([event("signed é", "1")])

    as_page(user_token(SECRET, "signed é"))
    for token in (user_token(SECRET, "other"), user_token(SECRET, "signed é", -60), None):
        with pytest.raises(AccessError):
            as_page(token)
    assert history(client, "signed é") == ["1"]


def test_an_order_after_a_merge_is_credited_in_the_results(client):
    day = datetime.date(2020, 2, 2)
    shown = {"request_id": client.rank().request_id}
    client.send_events([event("visitor-7", "1", timestamp=f"{day}T10:00Z", **shown)])
    client.merge_user("customer/7", "visitor-7")
    client.send_events(
        [event("customer/7", "1", "purchase", value=Decimal("9.5"), timestamp=f"{day}T11:00Z")]
    )
    assert history(client, "customer/7") == ["1", "1"]
    found = client.results(day, day)
    assert [(row.day, row.credited_value) for row in found.rows] == [(day, 9.5)]
    assert (found.previous.last, found.previous.rows) == (datetime.date(2020, 2, 1), [])


def test_bulk_changes_are_split_to_fit_and_an_error_counts_as_the_caller_does(client):
    items = [{"item_id": f"bulk-{number}", "title": "x" * 100, "year": 2000} for number in range(700)]
    assert client.patch_items(iter(items)) == 700
    items[650]["year"] = "soon"
    with pytest.raises(InvalidRequestError, match=r"^items\.650\.year") as caught:
        client.patch_items(items)
    assert 350 <= caught.value.done <= 650


def test_an_event_key_sends_any_number_of_events_and_reads_nothing(server):
    with Client(server.url, "a-key-for-a-page", timeout=60, trust_env=False) as page:
        assert page.send_events([event("visitor-1", "1", "impression")] * 250) == EventCounts(250, 0)
        with pytest.raises(AccessError):
            page.rank()


def test_an_event_whose_reply_is_lost_counts_once(server, client):
    with Client(server.url, KEY, timeout=60, transport=Unreliable(httpx.ReadTimeout("lost"))) as unlucky:
        assert unlucky.send_events([event("once", "1")]) == EventCounts(0, 1)
    assert history(client, "once") == ["1"]


def test_retries_wait_as_long_as_asked_and_then_give_up(server, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    busy = [
        httpx.Response(503, headers={"Retry-After": seconds}, text="<html>") for seconds in ("7", "x", "0")
    ]
    with Client(server.url, KEY, timeout=60, retries=2, transport=Unreliable(*busy, *busy[:2])) as client:
        with pytest.raises(UnavailableError, match="503"):
            client.rank()
        assert client.rank().items
    assert [int(wait) for wait in waits] == [7, 0, 7, 0]


def test_the_sender_flushes_on_close_and_passes_over_a_refused_event(client):
    refused = []
    with EventSender(
        client, interval=600, on_refused=lambda one, _: refused.append(one["item_id"])
    ) as sender:
        for number in range(400):
            sender.add(**event("buffered", str(number), **({"rating": 99} if number in (3, 390) else {})))
    assert refused == ["3", "390"]
    assert sorted(history(client, "buffered"), key=int) == [str(n) for n in range(400) if n not in (3, 390)]


def test_the_sender_keeps_events_through_an_outage_up_to_its_capacity(server, client):
    transport = Unreliable(*[httpx.Response(503)] * 100_000)
    with (
        Client(server.url, KEY, timeout=60, retries=0, transport=transport) as unlucky,
        EventSender(unlucky, interval=0.02, capacity=2) as sender,
    ):
        sender.add(**event("patient", "1"))
        sender.add(**event("patient", "2"))
        with pytest.raises(BufferFullError):
            sender.add(**event("patient", "3"))
        with pytest.raises(UnavailableError):
            sender.flush()
        transport.mishaps = []
        wait_until(lambda: not sender.unsent)
    assert history(client, "patient") == ["1", "2"]


@pytest.mark.parametrize("field", ["event_id", "user_id", "item_id"])
def test_half_an_emoji_costs_only_its_own_event(client, field):
    refused, user = [], f"emoji-{field}"
    with EventSender(client, interval=600, on_refused=lambda one, _: refused.append(one[field])) as sender:
        for number in range(9):
            sender.add(**event(user, str(number)) | ({field: "a\ud83d"} if number == 5 else {}))
    assert (refused, history(client, user)) == (["a\ud83d"], list("01234678"))
    with pytest.raises(InvalidRequestError):
        client.user("a\ud83d")


def in_children(work, count):
    children = [multiprocessing.get_context("fork").Process(target=work, args=[at]) for at in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * count


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_processes_get_their_own_replies_and_send_their_own_events(server, client):
    def work(number):
        sender.add(**event("forked", str(number)))
        assert {len(client.rank(k=number + 1).items) for _ in range(30)} == {number + 1}
        wait_until(lambda: not sender.unsent)
        with pytest.raises(ReelrankError, match="after the fork"):
            custom.rank()

    custom = Client(server.url, KEY, timeout=60, transport=httpx.HTTPTransport())
    with custom, EventSender(client, interval=0.02) as sender:
        sender.add(**event("forked", "9"))
        assert client.rank().item_ids == custom.rank().item_ids
        in_children(work, 3)
    assert sorted(history(client, "forked")) == ["0", "1", "2", "9"]


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize("start", [b"X-Slow: ", b"Content-Length: 99999\r\n\r\n"], ids=["head", "body"])
def test_the_timeout_ends_a_reply_that_trickles(kind, start):
    def trickle():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\n" + start)
            while not done.wait(0.02):
                connection.sendall(b"x")

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        slow = kind(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.2, retries=0, trust_env=False)
        with pytest.raises(UnavailableError, match="Timeout"):
            asyncio.run(slow.rank()) if kind is AsyncClient else slow.rank()
        done.set()
