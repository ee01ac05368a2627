"""`reelrank serve`, which says what to try once it answers. Usage: serve_demo.py PORT."""

import os
import socket
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from reelrank import cli

HOST = "127.0.0.1"
INVITATION = """
reelrank is up. Ask for user 1's top five:

  curl -s {url}/rank -H 'content-type: application/json' -d '{{"user_id": "1", "k": 5}}'

Console: {url}/    API reference: {url}/docs    Stop: Ctrl-C
An example shop on it: run `make storefront` in another terminal.
"""


def is_ready(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def invite(port: int) -> None:
    while not is_ready(port):
        time.sleep(0.1)
    print(INVITATION.format(url=f"http://{HOST}:{port}"), flush=True)


def main(port: int) -> None:
    # Otherwise another server on this port would be announced as ours.
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        sys.exit(f"error: {error.strerror}. Choose another port: make demo PORT=N")
    os.environ.setdefault("REELRANK_DRAIN_SECONDS", "0")
    # The console polls, which would scroll the invitation away.
    os.environ.setdefault("REELRANK_ACCESS_LOG", "false")
    # The pages of `make storefront`.
    os.environ.setdefault("REELRANK_CORS_ORIGINS", "http://127.0.0.1:8100,http://localhost:8100")
    threading.Thread(target=invite, args=[port], daemon=True).start()
    sys.argv = ["reelrank", "serve", "--host", HOST, "--port", str(port)]
    cli.main()


if __name__ == "__main__":
    main(int(sys.argv[1]))
