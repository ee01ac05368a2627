"""Real Redis deployments: one server, a Sentinel group and a Cluster, each with or without TLS."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import redis

from tests.harness import RedisServer, free_port, wait_until

# With every character that means something in a URL.
PASSWORD = "s3cret@:/?#,%"
SENTINEL_PASSWORD = "watcher&s3cret"
MASTER = "main"
# How long a silent master is waited for, in tests that want a failover.
PATIENCE_MS = 2000
SLOTS = 16384


def new_certificate(folder):
    """Self-signed, for 127.0.0.1. Its key is beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    output = "-addext subjectAltName=IP:127.0.0.1 -out tls.crt -keyout tls.key"
    subprocess.run(
        ["openssl", *request.split(), *output.split()], cwd=folder, check=True, capture_output=True
    )
    return folder / "tls.crt"


class Node(RedisServer):
    """Asks for a password and, given a certificate, speaks only TLS."""

    def __init__(self, folder, certificate, *settings, password=PASSWORD, sentinel=False):
        self.certificate, self.password, self.sentinel = certificate, password, sentinel
        super().__init__(folder, *settings)

    def start(self):
        lines = [f"port {self.port}"]
        if self.certificate:
            lines = [
                "port 0",
                f"tls-port {self.port}",
                f'tls-cert-file "{self.certificate}"',
                f'tls-key-file "{self.certificate.with_suffix(".key")}"',
                f'tls-ca-cert-file "{self.certificate}"',
                "tls-auth-clients optional",
                "tls-replication yes",
                "tls-cluster yes",
            ]
        lines += ["bind 127.0.0.1", f'dir "{self.folder}"', f'requirepass "{self.password}"']
        if not self.sentinel:
            lines += ['save ""', f'masterauth "{self.password}"', "repl-diskless-sync-delay 0"]
        config = self.folder / "redis.conf"
        config.write_text("\n".join([*lines, *self.options, ""]))
        self.launch(["redis-server", config, *["--sentinel"] * self.sentinel], self.folder / "redis.log")
        self.wait_ready(self._answers)

    def command(self, *words):
        tls = {"ssl_ca_certs": str(self.certificate)} if self.certificate else {}
        url = f"redis{'s' * bool(tls)}://127.0.0.1:{self.port}"
        with redis.from_url(url, password=self.password, protocol=2, **tls) as client:
            return client.execute_command(*words)

    @property
    def is_master(self):
        # A promotion cuts every client off.
        with suppress(redis.ConnectionError):
            return self.command("ROLE")[0] == b"master"
        return False

    @property
    def is_in_step(self):
        return self.command("INFO", "replication").get("master_link_status") == "up"


class Deployment(ExitStack):
    """`url` is what `--redis-url` takes, and `masters` hold the data. A slow machine causes no failover."""

    def __init__(self, folder, tls, patience_ms=30_000):
        super().__init__()
        self.folder, self.size, self.patience_ms = Path(folder), 0, patience_ms
        self.certificate = new_certificate(self.folder) if tls else None
        with self._stopped_on_failure():
            self.build()

    @contextmanager
    def _stopped_on_failure(self):
        try:
            yield
        except BaseException:
            self.close()
            raise

    def add(self, *settings, **options):
        self.size += 1
        return self.enter_context(Node(self.folder / str(self.size), self.certificate, *settings, **options))

    def url_of(self, mode, nodes, path="", **query):
        query |= {"ssl_ca_certs": self.certificate} if self.certificate else {}
        scheme = "rediss" if self.certificate else "redis"
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in nodes)
        options = "&".join(f"{name}={quote(str(value))}" for name, value in query.items())
        return f"{scheme}{mode}://:{quote(PASSWORD, safe='')}@{hosts}{path}?{options}"

    def flush(self):
        for master in self.masters:
            master.command("FLUSHALL")


class Standalone(Deployment):
    def build(self):
        self.masters = [self.add()]
        self.url = self.url_of("", self.masters)


class SentinelGroup(Deployment):
    def build(self):
        master = self.add()
        self.masters, self.replica = [master], self.add(f"replicaof 127.0.0.1 {master.port}")
        wait_until(lambda: self.replica.is_in_step)
        settings = [
            f"sentinel monitor {MASTER} 127.0.0.1 {master.port} 2",
            f'sentinel auth-pass {MASTER} "{PASSWORD}"',
            f"sentinel down-after-milliseconds {MASTER} {self.patience_ms}",
            f"sentinel failover-timeout {MASTER} {2 * self.patience_ms}",
        ]
        self.sentinels = [self.add(*settings, password=SENTINEL_PASSWORD, sentinel=True) for _ in range(3)]
        self.url = self.url_of("+sentinel", self.sentinels, f"/{MASTER}", sentinel_password=SENTINEL_PASSWORD)

    def wait_for_quorum(self):
        def informed(sentinel):
            state = sentinel.command("SENTINEL MASTER", MASTER)
            return state["num-other-sentinels"] == 2 and state["num-slaves"] == 1

        wait_until(lambda: all(map(informed, self.sentinels)))


class Cluster(Deployment):
    def build(self):
        self.masters = [self._member() for _ in range(3)]
        for place, master in enumerate(self.masters):
            master.command("CLUSTER", "ADDSLOTSRANGE", SLOTS * place // 3, SLOTS * (place + 1) // 3 - 1)
            master.command("CLUSTER", "SET-CONFIG-EPOCH", place + 1)
        for master in self.masters[1:]:
            self._introduce(master)
        wait_until(lambda: all(b"cluster_state:ok" in one.command("CLUSTER", "INFO") for one in self.masters))
        self.url = self.url_of("+cluster", self.masters)

    def _member(self):
        # The default bus port, 10,000 above the client's, may be taken or out of range.
        bus = free_port()
        node = self.add(
            "cluster-enabled yes", f"cluster-port {bus}", f"cluster-node-timeout {self.patience_ms}"
        )
        node.bus = bus
        return node

    def _introduce(self, node):
        self.masters[0].command("CLUSTER", "MEET", "127.0.0.1", node.port, node.bus)

    def add_replica(self, master):
        replica = self._member()
        self._introduce(replica)
        name = replica.command("CLUSTER", "MYID")

        def follows():
            # It refuses until it has heard of the master.
            with suppress(redis.ResponseError):
                return replica.command("CLUSTER", "REPLICATE", master.command("CLUSTER", "MYID"))

        def has_vote_of(voter):
            lines = voter.command("CLUSTER", "NODES").splitlines()
            return any(line.startswith(name) and b"slave" in line for line in lines)

        wait_until(follows)
        wait_until(lambda: replica.is_in_step and all(map(has_vote_of, self.masters)))
        return replica


class ShardedBehindOneAddress(Deployment):
    """As some managed services are: a client that knows nothing of slots must still keep to one."""

    def build(self):
        node = self.add("cluster-enabled yes", f"cluster-port {free_port()}")
        node.command("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        wait_until(lambda: b"cluster_state:ok" in node.command("CLUSTER", "INFO"))
        self.masters = [node]
        self.url = self.url_of("", self.masters)


TOPOLOGIES = {
    "sharded": (ShardedBehindOneAddress, False),
    "tls": (Standalone, True),
    "sentinel-tls": (SentinelGroup, True),
    "cluster-tls": (Cluster, True),
}
