"""Replicas of the service on each kind of Redis, and URLs that are wrong."""

from urllib.parse import quote

import pytest

from tests.harness import Server, event, run, wait_until
from tests.topologies import (
    MASTER,
    PASSWORD,
    SENTINEL_PASSWORD,
    Cluster,
    SentinelGroup,
    Standalone,
    new_certificate,
)

USERS = [str(number) for number in range(1, 41)]


@pytest.mark.parametrize("kind", [SentinelGroup, Cluster])
def test_two_replicas_share_their_state_over_tls_and_refill_an_emptied_master(home, tmp_path, kind):
    with (
        kind(tmp_path, tls=True) as redis,
        Server(home, redis_url=redis.url) as one,
        Server(home, redis_url=redis.url) as other,
    ):

        def rankings():
            replies = [other.rank(user_id=user, timestamp=4e9) for user in USERS]
            return not any(reply["degraded"] for reply in replies) and [reply["items"] for reply in replies]

        best = {user: items[0]["item_id"] for user, items in zip(USERS, wait_until(rankings), strict=True)}
        one.send(*(event(user, item, rating=5, event_id=user) for user, item in best.items()))
        assert all(item not in other.top(user_id=user, k=1000) for user, item in best.items())
        one.call("PUT", "/items/new", {"title": "New"})
        wait_until(lambda: "new" in other.top(k=1000))
        assert all(master.command("DBSIZE") for master in redis.masters)

        expected = wait_until(rankings)
        assert "Archived 41 " in run("reelrank", "archive", home=home, redis_url=redis.url).stdout
        redis.masters[-1].command("FLUSHALL")
        assert wait_until(rankings) == expected


def refusal(home, url):
    done = run("reelrank", "archive", check=False, home=home, redis_url=url)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "s3cret" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("kind", [Standalone, SentinelGroup, Cluster])
def test_a_wrong_password_or_certificate_is_named(home, tmp_path, kind):
    with kind(tmp_path / "redis", tls=True) as redis:
        wrong_password = redis.url.replace(quote(PASSWORD, safe=""), "s3cret-wrong")
        assert "password" in refusal(home, wrong_password)
        stranger = new_certificate(tmp_path / "stranger")
        assert "certificate" in refusal(home, redis.url.replace(quote(str(redis.certificate)), str(stranger)))


@pytest.mark.parametrize("kind", [Standalone, SentinelGroup, Cluster])
def test_a_user_name_and_a_client_certificate_are_sent(home, tmp_path, kind):
    with kind(tmp_path, tls=True) as redis:
        for master in redis.masters:
            master.command("ACL", "SETUSER", "app", "on", ">own", "~reelrank:*", "+@all")
            master.command("CONFIG", "SET", "tls-auth-clients", "yes")
        url = redis.url.replace(f":{quote(PASSWORD, safe='')}@", "app:own@")
        assert "Redis failed" in refusal(home, url)
        url += f"&ssl_certfile={redis.certificate}&ssl_keyfile={redis.certificate.with_suffix('.key')}"
        assert "Archived 0 " in run("reelrank", "archive", home=home, redis_url=url).stdout


def test_mistakes_in_a_sentinel_url_are_named(home, tmp_path):
    with SentinelGroup(tmp_path, tls=False) as group:
        assert "'typo'" in refusal(home, group.url.replace(f"/{MASTER}?", "/typo?"))
        assert "password" in refusal(home, group.url.replace(quote(SENTINEL_PASSWORD), "s3cret-wrong"))
        assert "/master" in refusal(home, group.url.replace(f"/{MASTER}?", "?"))


@pytest.mark.parametrize("scheme", ["redis", "redis+cluster"])
def test_an_unknown_option_in_the_url_is_refused(home, redis_server, scheme):
    assert "--redis-url" in refusal(home, f"{scheme}://:s3cret@127.0.0.1:{redis_server.port}?colour=red")
