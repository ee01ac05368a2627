"""Real processes for tests: redis-server, `reelrank serve`, and the two commands."""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import redis
from msgspec.structs import replace

from reelrank.bundle import files
from reelrank.bundle.manifest import new_version
from reelrank.registry import Registry

SCRIPTS = Path(sys.executable).parent
# Another environment's, when serving is tested on a Python that has no PyTorch.
TRAINING_SCRIPTS = Path(os.environ.get("TRAINING_SCRIPTS", SCRIPTS))


def _unclaimed_ports():
    """Below the range that systems give to outgoing connections, and locked against other test processes."""
    claims = os.open(Path(tempfile.gettempdir(), f"reelrank-ports-{os.getuid()}"), os.O_CREAT | os.O_RDWR)
    for port in random.Random().sample(range(10_000, 32_000), 22_000):
        with suppress(OSError):
            fcntl.lockf(claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            socket.create_server(("127.0.0.1", port)).close()
            yield port


free_port = _unclaimed_ports().__next__


def wait_until(condition, seconds=120):
    """Return the condition's first true value. The limit only ends a hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.03)
    return value


def environment(**settings):
    """This process's environment without its REELRANK_ variables, plus the given settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("REELRANK_")}
    given = {f"REELRANK_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return {**kept, "OMP_NUM_THREADS": "1", **given}


def run(script, *arguments, check=True, timeout=600, **settings):
    """Run `reelrank` or `reelrank-train` to its end."""
    command = [(TRAINING_SCRIPTS if script == "reelrank-train" else SCRIPTS) / script, *map(str, arguments)]
    variables = environment(**settings)
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=timeout)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def publish_variant(registry: Registry, shift=0.0):
    """Publish the active bundle under a new name with its logits shifted: a new version without a fit."""
    with registry.fetched(registry.active()) as source, registry.staging() as folder:
        shutil.copytree(source, folder, dirs_exist_ok=True)
        manifest = files.read_manifest(folder)
        calibration = replace(manifest.calibration, intercept=manifest.calibration.intercept + shift)
        # The counter keeps names made within one second in order.
        version = f"{new_version()[:15]}-z{len(registry.versions()):03d}{new_version()[-4:]}"
        files.write_manifest(folder, replace(manifest, version=version, calibration=calibration))
        return registry.publish(folder)


class Process:
    """A process group that is killed on leaving the `with` block."""

    def launch(self, command, log, env=None):
        self.log_path = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, env=env, stdout=output, stderr=output, start_new_session=True
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def wait_ready(self, is_ready):
        def ready():
            assert self.process.poll() is None, self.log
            return is_ready()

        try:
            wait_until(ready)
        except BaseException:
            self.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class RedisServer(Process):
    def __init__(self, folder, *options):
        assert shutil.which("redis-server"), "these tests need redis-server 7 or later on PATH"
        self.folder, self.options, self.port = Path(folder), options, free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        """Also starts it again after `kill`, on the same port and folder."""
        place = ["--port", str(self.port), "--bind", "127.0.0.1", "--dir", self.folder, "--save", ""]
        self.launch(["redis-server", *place, *map(str, self.options)], self.folder / "redis.log")
        self.wait_ready(self._answers)

    def _answers(self):
        try:
            return self.command("PING")
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def command(self, *words):
        with redis.from_url(self.url) as client:
            return client.execute_command(*words)


class Server(Process):
    """`reelrank serve` on a free port. Keyword arguments are settings."""

    def __init__(self, home, **settings):
        self.home, self.port = Path(home), settings.pop("port", None) or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # A busy test machine must not pass for a failing Redis.
        settings = {"drain_seconds": 0, "store_timeout": 2, **settings}
        self.redis_url = settings.get("redis_url")
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        command = [SCRIPTS / "reelrank", "serve", "--home", self.home, "--port", str(self.port)]
        self.launch(command, self.home.parent / f"server-{self.port}.log", environment(**settings))
        self.wait_ready(self._answers)

    def _answers(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success
        return False

    def __exit__(self, *_):
        self.http.close()
        self.kill()

    def call(self, method, path, body=None):
        """The JSON of a reply that must be a success."""
        reply = self.http.request(method, path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def get(self, path):
        return self.call("GET", path)

    def predict(self, **body):
        return self.call("POST", "/predict", body)

    def rank(self, **body):
        return self.call("POST", "/rank", body)

    def top(self, **body):
        return [item["item_id"] for item in self.rank(**body)["items"]]

    def send(self, *events):
        return self.call("POST", "/events", {"events": list(events)})

    def wait_for_version(self, version):
        wait_until(lambda: self.get("/readyz")["model_version"] == version)


def event(user_id, item_id, kind="click", **fields):
    kind = "rating" if "rating" in fields else kind
    return {"user_id": user_id, "item_id": item_id, "type": kind, **fields}
