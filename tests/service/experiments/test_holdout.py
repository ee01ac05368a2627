"""A holdout on a running server."""

import pytest

from reelrank.experiments import holdout
from reelrank.registry import Registry
from reelrank.state import State
from tests.harness import Server, event, run, wait_until


def test_another_share_starts_again_and_another_goal_does_not():
    first = holdout.started(State(), 5, "positive")
    held = sum(holdout.is_held_out(first.running[0], str(user)) for user in range(20_000))
    assert held == pytest.approx(1000, abs=200)
    assert holdout.started(first, 5, "revenue").running[0].id == first.running[0].id
    assert [one.outcome for one in holdout.started(first, 10, "positive").experiments] == ["replaced", None]


@pytest.mark.slow
def test_held_out_users_get_the_popular_list_and_the_verdict_is_in_money(home):
    with Server(home) as server:
        rules = {"exclude_seen": False, "exclude": ["1"], "pin": [{"item_id": "40", "position": 2}]}
        known = list(map(str, range(1, 41)))

        def lists(**fields):
            return {user: tuple(server.top(user_id=user, **fields)) for user in known}

        own, similar = lists(**rules), lists(similar_to=["2"])
        run("reelrank", "models", "holdout", "--share", 50, "--goal", "revenue", home=home)
        (experiment,) = Registry.at(home).state().running
        wait_until(lambda: lists(**rules) != own)
        held, now = {user for user in known if holdout.is_held_out(experiment, user)}, lists(**rules)
        (popular,) = {now[user] for user in held}
        assert (popular[1], "1" in popular) == ("40", False)
        assert all(now[user] == own[user] for user in known if user not in held)
        assert lists(similar_to=["2"]) == similar
        assert server.top(user_id=min(held), query=server.get("/items/3")["title"])[0] == "3"
        shelves = [rules, {"for_each": "history", "count": 1}]
        first, _ = server.call("POST", "/page", {"user_id": min(held), "shelves": shelves})["shelves"]
        assert tuple(item["item_id"] for item in first["items"]) == popular

        # Personalised users keep 30 of their order, and the others 10.
        buyers = {f"u{at}": holdout.is_held_out(experiment, f"u{at}") for at in range(3000)}
        server.send(
            *(event(user, "1", "purchase", value=15 if out else 35) for user, out in buyers.items()),
            *(event(user, "1", "return", value=5) for user in buyers),
        )
        results = server.get("/models")["experiments"][0]["results"]
        revenue, personalised = results["measures"]["revenue"], list(buyers.values()).count(False)
        assert (results["lift"]["verdict"], revenue["treatment"]["total"]) == ("better", 30 * personalised)
        assert revenue["added"][0] == pytest.approx(20 * personalised, rel=0.15)
        assert f"about {revenue['added'][0]:,.0f} more" in results["summary"]

        ended = run("reelrank", "models", "holdout", "--end", home=home).stdout
        assert results["summary"] in ended
        wait_until(lambda: any(tuple(server.top(user_id=user, **rules)) != popular for user in held))
