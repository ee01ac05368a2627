"""A trend reaches every replica, and outlasts a swap, a restart and the loss of the store."""

from reelrank.registry import Registry
from tests.harness import Server, event, publish_variant, run, wait_until


def hottest(server):
    return server.top(order_by="trending", k=1)[0]


def test_a_trend_is_shared_and_durable(home, redis_url, request):
    with Server(home, redis_url=redis_url) as first, Server(home, redis_url=redis_url) as second:
        item = first.top(order_by="trending", k=160)[-1]
        first.send(*(event(f"fan{number}", item) for number in range(30)))
        assert hottest(first) == item
        wait_until(lambda: hottest(second) == item)

        registry = Registry.at(home)
        version = registry.promote(publish_variant(registry)).active
        second.wait_for_version(version)
        assert hottest(second) == item
    with Server(home, redis_url=redis_url) as restarted:
        wait_until(lambda: hottest(restarted) == item)

    run("reelrank", "archive", home=home, redis_url=redis_url)
    if redis_url:
        request.getfixturevalue("redis_server").command("FLUSHALL")
    else:
        for path in home.glob("store.sqlite*"):
            path.unlink()
    with Server(home, redis_url=redis_url) as refilled:
        wait_until(lambda: hottest(refilled) == item)
