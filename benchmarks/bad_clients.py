"""What a huge header and stalled uploads cost a worker with default settings: today beside the first release.

python -m benchmarks.bad_clients [--uploads N]
"""

import argparse
import math
import select
import socket
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from benchmarks.load import process_status
from benchmarks.side_by_side import Figures, compare
from tests.harness import Server

MIB = 2**20
PATIENCE_SECONDS = 65
HEAD = b"POST /rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%b\r\n"


def sent(server: Server, request: bytes) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE_SECONDS)
    with suppress(ConnectionError):
        connection.sendall(request)
    return connection


def huge_header(server: Server) -> Figures:
    request = HEAD % (2, b"X: %b\r\n" % (b"x" * 27 * MIB)) + b"{}"
    started = time.perf_counter()
    with sent(server, request) as connection:
        status = int(connection.recv(100).split()[1])
    return {"status": status, "ms to the reply": 1000 * (time.perf_counter() - started)}


def stalled_uploads(server: Server, count: int) -> Figures:
    """Each announces 4 MiB and sends 3."""
    with ExitStack() as stack:
        held = {
            stack.enter_context(sent(server, HEAD % (4 * MIB, b"") + b" " * 3 * MIB)) for _ in range(count)
        }
        stalled = time.monotonic()
        while held and time.monotonic() - stalled < PATIENCE_SECONDS:
            held -= set(select.select(list(held), [], [], 1)[0])
            assert server.top()
        return {"s until all are dropped": math.inf if held else time.monotonic() - stalled}


def measure(home: Path, uploads: int) -> Figures:
    figures: Figures = {}
    loads = {
        "A header of 27 MiB": huge_header,
        f"{uploads} stalled uploads": partial(stalled_uploads, count=uploads),
    }
    for name, load in loads.items():
        with Server(home) as server:
            before = process_status(server, "VmRSS")
            found = load(server) | {"MB before": before, "peak MB": process_status(server, "VmHWM")}
        figures |= {f"{name}: {what}": value for what, value in found.items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--uploads", type=int, default=250)
    compare(partial(measure, uploads=parser.parse_args().uploads))


if __name__ == "__main__":
    main()
