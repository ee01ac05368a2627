"""The limits on a connection. They lean on uvicorn's internals, so these also test a new uvicorn."""

import asyncio
import json
import re
import select
import socket
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from pathlib import Path

import pytest
from starlette.responses import Response
from uvicorn import Config
from uvicorn.server import ServerState

from reelrank.api.protocol import MAX_BUFFERED_BYTES, MAX_HEAD_BYTES, Protocol
from tests.harness import Server, wait_until

MIB = 2**20


@pytest.fixture(scope="module")
def server(new_home):
    with Server(new_home(), client_timeout=600) as running:
        yield running
    assert '"level":"error"' not in running.log


@pytest.fixture(scope="module")
def impatient(new_home):
    with Server(new_home(), client_timeout=1, max_in_flight=1) as running:
        yield running
    assert '"level":"error"' not in running.log


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def head(length, extra=b""):
    return b"POST /rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%s\r\n" % (length, extra)


def reply_to(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.load(reply)


def readable(*connections, seconds=0):
    return select.select(connections, [], [], seconds)[0]


def is_established(server, connection):
    """As the server's end of the connection has it."""
    ends = rf":{server.port:04X} \w+:{connection.getsockname()[1]:04X} 01 "
    return re.search(ends, Path("/proc/net/tcp").read_text())


def test_a_replys_head_and_body_arrive_together(server):
    with connect(server) as connection:
        for _ in range(20):
            connection.sendall(head(2) + b"{}")
            assert len(json.loads(connection.recv(MIB).partition(b"\r\n\r\n")[2])["items"]) == 10


@pytest.mark.parametrize(
    ("body", "extra", "status"),
    [
        (b'{"user_id": "1", "item_id": "2", "timestamp": 1000000000}', b"", 200),
        (b'{"item_id": "2", "timestamp": 1000000000}', b"Connection: close\r\n", 200),
        (b'{"item": "2"}', b"", 422),
        (b'{"item_id": "2"}', b"Host: elsewhere.example\r\n", 403),
    ],
)
def test_a_request_gets_the_same_reply_whole_and_in_parts(server, body, extra, status):
    """Whole, it takes the shortcut past ASGI."""
    request, replies = head(len(body), extra).replace(b"/rank", b"/predict") + body, []
    for cut in (len(request), len(request) - 5, 20):
        with connect(server) as connection, HTTPResponse(connection) as reply:
            connection.sendall(request[:cut])
            if cut < len(request) and not readable(connection, seconds=0.1):
                connection.sendall(request[cut:])
            reply.begin()
            headers = dict(reply.getheaders())
            assert headers.pop("date")
            request_id = headers.pop("x-request-id")
            replies.append((reply.status, headers, reply.read()))
            if b"close" in extra:
                assert connection.recv(1) == b""
        wait_until(lambda: f'"request_id":"{request_id}"' in server.log)  # noqa: B023
    assert replies[0] == replies[1] == replies[2]
    assert replies[0][0] == status


def test_an_idle_connection_is_closed_but_not_one_in_use():
    async def app(scope, receive, send):
        await asyncio.sleep(0.3)
        await Response()(scope, receive, send)

    async def lives():
        config = Config(app, timeout_keep_alive=0.1, log_config=None, ws="none")
        listening = asyncio.get_running_loop().create_server(
            lambda: Protocol(config, ServerState(), {}), "127.0.0.1", 0
        )
        async with await listening as listener:
            heard = []
            for sent in (b"", head(0)):
                reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
                writer.write(sent)
                heard.append((await asyncio.wait_for(reader.read(), 60))[:12])
                writer.close()
            return heard

    assert asyncio.run(lives()) == [b"", b"HTTP/1.1 200"]


def test_pipelined_requests_and_a_wait_for_continue_are_served(server):
    with connect(server) as connection:
        connection.sendall(head(2, b"Expect: 100-continue\r\n"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
        padded = head(3000) + b"{}".ljust(3000)
        connection.sendall(b"{}" + padded * 50 + head(0, b"Connection: close\r\n"))
        with connection.makefile("rb") as replies:
            assert replies.read().count(b"HTTP/1.1 200 ") == 52


@pytest.mark.parametrize(
    ("size", "status"), [(MAX_HEAD_BYTES, 200), (MAX_HEAD_BYTES + 1, 431), (27 * MIB, 431)]
)
def test_a_head_has_a_limit(server, size, status):
    padding = size - len(head(2, b"X: \r\n"))
    with connect(server) as connection:
        # On a slow machine, the server may have stopped listening before all is sent.
        with suppress(ConnectionError):
            connection.sendall(head(2, b"X: %s\r\n" % (b"x" * padding)) + b"{}")
        assert reply_to(connection)[0] == status


@pytest.mark.parametrize("sent", [b"\r\n", head(100)[:30], head(100) + b"{"], ids=["blank", "head", "body"])
def test_a_request_that_stalls_is_dropped(impatient, sent):
    with connect(impatient) as connection:
        connection.sendall(sent)
        assert len(impatient.top()) == 10
        assert reply_to(connection) == (408, {"detail": "the request did not arrive within 1 seconds"})
        assert connection.recv(1) == b""


def test_a_trickle_is_dropped_too_and_an_idle_connection_is_not(impatient):
    with connect(impatient) as idle, connect(impatient) as trickling:
        idle.sendall(head(0))
        assert reply_to(idle)[0] == 200
        trickling.sendall(head(1000))
        while not readable(trickling, seconds=0.1):
            trickling.sendall(b" ")
        assert reply_to(trickling)[0] == 408
        idle.sendall(head(0))
        assert reply_to(idle)[0] == 200


def test_a_client_that_takes_no_replies_holds_no_place_and_is_dropped(new_home):
    with Server(new_home(), client_timeout=4, max_in_flight=1) as server, connect(server) as connection:
        connection.sendall(
            b"GET /static/swagger/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 40
        )
        assert is_established(server, connection)
        wait_until(lambda: server.top() and not is_established(server, connection))
    assert '"level":"error"' not in server.log


def test_stalled_uploads_make_way_for_one_that_moves(server):
    fitting = MAX_BUFFERED_BYTES // (3 * MIB)
    with ExitStack() as stack:
        stalled = [stack.enter_context(connect(server)) for _ in range(fitting + 10)]
        for connection in stalled:
            with suppress(ConnectionError):
                connection.sendall(head(4 * MIB) + b" " * 3 * MIB)
        wait_until(lambda: len(readable(*stalled)) >= 10)
        assert {reply_to(connection)[0] for connection in readable(*stalled)} == {503}
        # More in all than the cap: each gives its bytes back.
        for _ in range(MAX_BUFFERED_BYTES // (4 * MIB) + 2):
            assert server.http.post("/rank", content=b"{}".ljust(4 * MIB)).status_code == 200
        assert len(readable(*stalled)) < len(stalled) / 2


def test_more_clients_than_places_wait_their_turn(impatient):
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(impatient)) for _ in range(8)]
        for connection in clients:
            connection.sendall(head(0))
        assert [reply_to(connection)[0] for connection in clients] == [200] * 8
