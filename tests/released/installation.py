"""What a user of a release has on disk, unpacked so that it works here and today."""

import hashlib
import json
import sqlite3
import tarfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from tests.harness import RedisServer, Server, run
from tests.released.release import FIRST

FIXTURES = Path(__file__).parent / "fixtures"
SURFACE, CONFIG, SHOP_CONFIG = (FIXTURES / name for name in ("surface.txt", "config.toml", "shop.toml"))
# Where the packed recipes say that their source files are.
PACKED_AT = Path("/srv/shop")
REMEMBERED_SECONDS = 7 * 24 * 3600


def packed(release):
    return FIXTURES / f"{release}.tar.xz"


def recorded(release):
    """By installation, what the release itself answered."""
    return FIXTURES / f"{release}.json"


def move_sources(folder, old, new):
    """Recipes hold absolute paths. This uses none of today's code, which would write today's format."""
    for seal in folder.glob("home/models/versions/*/checksums.json"):
        sums = json.loads(seal.read_text())
        for path in map(seal.with_name, sums.keys() & {"manifest.json", "report.html"}):
            path.write_bytes(path.read_bytes().replace(bytes(old), bytes(new)))
            sums[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
        seal.write_text(json.dumps(sums))


class Installation(ExitStack):
    """A folder with `sources`, `home` and, where Redis is the store, `redis`."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.home, self.redis = folder, folder / "home", None
        if (folder / "redis").exists():
            self.redis = self.enter_context(RedisServer(folder / "redis"))
        self.settings = {"redis_url": self.redis and self.redis.url}

    @classmethod
    def unpacked(cls, name, parent, release=FIRST):
        with tarfile.open(packed(release)) as archive:
            for member in archive:
                if member.isfile() and member.name.startswith(f"{name}/"):
                    (parent / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (parent / member.name).write_bytes(archive.extractfile(member).read())
        move_sources(parent / name, PACKED_AT, parent / name)
        installation = cls(parent / name)
        installation._restart_expiry()
        return installation

    def _restart_expiry(self):
        """As if the event ids had been sent a moment ago."""
        if self.redis:
            for key in (self.folder / "redis" / "expiring.txt").read_text().split():
                assert self.redis.command("EXPIRE", key, REMEMBERED_SECONDS)
            self._restart_packed_memory("reelrank:1:memory:2")
        elif (store := self.home / "store.sqlite").exists():
            with closing(sqlite3.connect(store)) as database, database:
                database.execute("UPDATE remembered SET expires = ?", [time.time() + REMEMBERED_SECONDS])

    def _restart_packed_memory(self, key):
        """Format 2 packs them into records of 12 bytes, of which the last 3 are the hour."""
        hour = list(int(time.time() // 3600).to_bytes(3, "big"))
        for bucket in set(self.redis.command("HKEYS", key)) - {b"buckets"}:
            records = np.frombuffer(self.redis.command("HGET", key, bucket), np.uint8).reshape(-1, 12).copy()
            records[:, 9:] = hour
            self.redis.command("HSET", key, bucket, records.tobytes())

    def serve(self):
        return Server(self.home, **self.settings)

    def run(self, script, *arguments, **options):
        return run(script, *arguments, home=self.home, **self.settings, **options)


def ask(server, method, path, body=None):
    """One exchange, without what differs from call to call or may be reworded."""
    reply = server.http.request(method, path, json=body)
    content = reply.json()
    for name in ("request_id", "detail", "against_rules"):
        content.pop(name, None)
    content.get("store", {}).pop("backlog", None)
    for version in content.get("versions", ()):
        version.pop("against_rules", None)
    for experiment in content.get("experiments", ()):
        if not experiment["ended"]:
            # Its sums are stored. Its verdict is worked out at each look.
            measures = experiment["results"]["measures"]
            experiment["results"] = {"measures": {name: one | {"lift": {}} for name, one in measures.items()}}
    return {"request": [method, path, body], "status": reply.status_code, "reply": content}


def ndcg(server, held_out):
    """The mean NDCG@10 over pairs of a request and the items that its visitor went on to like."""
    discounts = 1 / np.log2(np.arange(10) + 2)
    gains = [
        np.isin(server.top(**request), liked) @ discounts / discounts[: len(liked)].sum()
        for request, liked in held_out
    ]
    return float(np.mean(gains))
