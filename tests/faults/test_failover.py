"""The master that holds the data goes away, and a replica takes over."""

import signal
import time

import pytest
from redis.crc import key_slot

from reelrank.store.records import digest
from tests.faults.load import WRITER, Load, assert_right_or_degraded, stored
from tests.harness import Server, event, wait_until
from tests.topologies import MASTER, PASSWORD, PATIENCE_MS, SENTINEL_PASSWORD, SLOTS, Cluster, SentinelGroup

FAULTS = pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])


def replicated(load, master, replica):
    """The acknowledged events that the replica is known to hold."""
    acknowledged = load.acknowledged()
    offset = master.command("INFO", "replication")["master_repl_offset"]
    wait_until(lambda: replica.command("INFO", "replication")["slave_repl_offset"] >= offset)
    return acknowledged


def assert_service_resumes(home, url, master, replica, fault):
    with Server(home, redis_url=url) as server:
        server.send(event("1", "20", rating=1))
        with Load(server.url) as load:
            load.wait_until_healthy()
            safe = replicated(load, master, replica)
            master.signal(fault)
            failed = time.monotonic()
            wait_until(lambda: replica.is_master)
            load.wait_until_healthy()
        assert safe | load.acknowledged(since=failed) <= set(stored(server))
    assert_right_or_degraded(load)
    assert not any(secret in server.log + str(load.exchanges) for secret in (PASSWORD, SENTINEL_PASSWORD))


@FAULTS
def test_sentinel_failover(home, tmp_path, fault):
    with SentinelGroup(tmp_path, tls=fault == signal.SIGKILL, patience_ms=PATIENCE_MS) as group:
        group.wait_for_quorum()
        # The first in the URL goes too, as when it shares the master's machine.
        group.sentinels[0].signal(fault)
        assert_service_resumes(home, group.url, group.masters[0], group.replica, fault)


@FAULTS
def test_cluster_failover(home, tmp_path, fault):
    with Cluster(tmp_path, tls=fault == signal.SIGKILL, patience_ms=PATIENCE_MS) as cluster:
        writers_shard = digest(WRITER)[0].encode()
        master = cluster.masters[key_slot(writers_shard) * len(cluster.masters) // SLOTS]
        assert_service_resumes(home, cluster.url, master, cluster.add_replica(master), fault)


def test_writes_follow_a_planned_failover_while_the_old_master_still_takes_them(home, tmp_path):
    with SentinelGroup(tmp_path, tls=False) as group:
        group.wait_for_quorum()
        # Sentinel would demote the old master some seconds later. Until then, writes to it are lost.
        group.masters[0].command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
        with Server(home, redis_url=group.url) as server, Load(server.url) as load:
            load.wait_until_healthy()
            group.sentinels[0].command("SENTINEL FAILOVER", MASTER)
            wait_until(lambda: group.replica.is_master)
            log = f"reelrank:*{{{digest(WRITER)[0]}}}:log:2"
            (key,) = group.replica.command("KEYS", log)
            length = group.replica.command("LLEN", key)
            wait_until(lambda: group.replica.command("LLEN", key) > length + 3, seconds=30)
            assert group.masters[0].is_master
    assert_right_or_degraded(load)
