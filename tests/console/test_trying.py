import re
from csv import DictReader
from statistics import mean
from typing import get_args

import pytest
from playwright.sync_api import expect

from reelrank.engine.reasons import Cause
from tests.console.driver import PHONE, chances, paste, try_example
from tests.console.fits import quick_fit
from tests.harness import Server, event, wait_until
from tests.synthetic import START, write_csv, write_movies


def test_rating_changes_the_ranking_and_stores_nothing_until_saved(console, server):
    stored, backlog = server.get("/users/2"), server.get("/model")["store"]["backlog"]
    liked = server.rank(user_id="2")["items"][0]
    console.become("2")
    console.expect_ranking(server.rank(user_id="2"))
    console.rate(liked["title"], 5)

    after = server.rank(user_id="2", history=[{"item_id": liked["item_id"], "rating": 5}], explain=True)
    console.expect_ranking(after)
    expect(console.ranking.locator(".changes")).to_contain_text("new")
    rows = console.ranking.locator(".ranking > li")
    at, personal = next(one for one in enumerate(after["items"]) if "item_id" in one[1]["why"])
    expect(rows.nth(at)).to_contain_text(f"Because you rated {personal['because']['title']}")
    first = rows.first
    expect(first).to_contain_text(f"{after['items'][0]['probability']:.0%}")
    expect(first).to_contain_text("chance of rating 4+")
    assert chances(paste(console.ranking)[0]) == chances(after)
    assert {url for method, url in console.requests if method != "GET"} == {f"{server.url}/rank"}
    assert (server.get("/users/2"), server.get("/model")["store"]["backlog"]) == (stored, backlog)

    console.press("Save to history")
    expect(console.card("Your ratings")).to_contain_text("Saved 1 rating for user 2")
    *earlier, newest = server.get("/users/2")["history"]
    assert (earlier, newest["item_id"], newest["rating"]) == (stored["history"], liked["item_id"], 5)


def test_options_reach_the_ranking(console, server):
    page = console.page
    console.unfold("Filters", "Context", "User features")
    page.get_by_label("Drama").check()
    page.get_by_label("Year from").fill("1980")
    page.get_by_label("Device").select_option("tv")
    page.get_by_label("Age", exact=True).fill("30")
    page.get_by_label("Diversity").fill("0.5")
    page.get_by_label("Order").select_option("Highest chance")
    expected = server.rank(
        filter={"genres": ["Drama"], "year": {"min": 1980}},
        context={"device": "tv"},
        user={"age": 30},
        diversity=0.5,
        order_by="probability",
        explain=True,
    )
    console.expect_ranking(expected)
    assert chances(paste(console.ranking)[0]) == chances(expected)

    page.get_by_label("Year from").fill("3000")
    expect(console.ranking).to_contain_text("Nothing to rank")
    console.press("Reset")
    console.expect_ranking(server.rank())


def waterfall(console, name):
    shown = console.dialog.get_by_role("table", name=name).locator("td:last-child")
    expect(shown.last).to_be_visible()
    return [float(text.replace("\N{MINUS SIGN}", "-")) for text in shown.all_text_contents()]


def test_an_item_opens_into_the_reasons_for_its_place_and_similar_items(console, server):
    ranked = server.rank(user_id="9", explain=True)["items"]
    at, item = next(one for one in enumerate(ranked) if "item_id" in one[1]["why"])
    console.become("9")
    console.expect_ranking({"items": ranked})
    console.titles.nth(at).click()
    expect(console.dialog).to_contain_text(f"Place {at + 1} Because you rated {item['why']['title']}")
    below = ranked[at + 1]
    expect(console.dialog).to_contain_text(f"Place {at + 2}, {below['title']}, has {below['score']:.2f}")
    *leads, lead = waterfall(console, "against the list's average")
    assert lead == pytest.approx(item["score"] - mean(one["score"] for one in ranked), abs=0.01)
    assert sum(leads) == pytest.approx(lead, abs=0.01)

    console.unfold("How the chance is made up")
    *terms, logit = waterfall(console, "logit")
    _, explained, alike = paste(console.dialog)
    assert logit == pytest.approx(explained["logit"], abs=1e-3)
    assert sum(terms) == pytest.approx(logit, abs=0.01)
    assert alike == server.get(f"/items/{item['item_id']}/similar?k=7")
    expect(console.dialog.locator(".title")).to_have_text([one["title"] for one in alike["items"]])

    console.press("Close")
    rated = server.get("/users/9")["history"][0]["title"]
    console.search(rated)
    console.press(rated, console.card("Rate a few"))
    expect(console.dialog).to_contain_text("Not in the list")
    expect(console.dialog).to_contain_text("the list's average")


def test_every_cause_and_every_term_of_a_score_has_a_name_in_plain_words(server):
    named = re.findall(r'\["(\w+)", "', server.http.get("/static/js/try/why.js").text)
    ranked = server.rank(user_id="9", history=[{"item_id": "1", "rating": 5}], explain=True)
    worded = re.findall(r"^  (\w+): ", server.http.get("/static/js/try/wording.js").text, re.M)
    assert set(get_args(Cause)) <= set(worded)
    # The click term is named after what the model's probability means.
    assert {term for item in ranked["items"] for term in item["why"]["terms"]} <= {*named, "click"}


def test_a_user_is_picked_from_a_search_or_at_random(console, server):
    who, field = console.card("Who is visiting"), console.page.get_by_role("textbox", name="User id")
    field.fill("23")
    console.press("230", who)
    console.expect_ranking(server.rank(user_id="230"))
    with console.page.expect_response("**/users?random=*") as picked:
        console.press("Random user")
    user_id = picked.value.json()["users"][0]["user_id"]
    expect(field).to_have_value(user_id)
    console.expect_ranking(server.rank(user_id=user_id))
    assert paste(who) == [server.get(f"/users/{user_id}")]


def test_the_search_takes_an_id_and_any_punctuation(console, server):
    titles = {"w": "WALL\N{MIDDLE DOT}E", "s": "Spider-Man", "o": "Ocean's Eleven"}
    for item_id, title in titles.items():
        server.call("PUT", f"/items/film-{item_id}", {"title": title})
    typed = {"wall-e": "w", "spiderman": "s", "ocean\N{RIGHT SINGLE QUOTATION MARK}s": "o", "film-w": "w"}
    for query, item_id in typed.items():
        console.search(query)
        expect(console.card("Rate a few").locator(".title").first).to_have_text(titles[item_id])

    server.send(*(event("fan", str(n)) for n in range(1, 12)), event("fan", "film-s"), event("fan", "film-w"))
    console.become("fan")
    who = console.card("Who is visiting")
    who.get_by_text("Stored history").click()
    for query, item_id in {"spiderman": "s", "man spider": "s", "wall-e": "w"}.items():
        who.get_by_role("searchbox").fill(query)
        expect(who.locator(".history bdi")).to_have_text([titles[item_id]])


def test_a_search_is_a_ranking_with_its_reasons(console, server):
    server.call("PUT", "/items/film-g", {"title": "The Godfather"})
    console.become("2")
    console.page.get_by_role("radio", name="Search").check()
    expect(console.page.get_by_label("Include seen items")).to_be_checked()
    typed = console.page.get_by_label("What the visitor searches for")
    typed.fill("godfater")
    console.expect_ranking(server.rank(user_id="2", query="godfater"))
    expect(console.ranking.locator(".what").first).to_contain_text("The GodfatherMatches godfather")
    typed.fill("zzzqqq")
    expect(console.ranking).to_contain_text("No item matches these words")


def test_the_keyboard_alone_rates_and_inspects(console, server):
    page, focused = console.page, console.page.locator(":focus")
    first = server.rank()["items"][0]
    expect(console.titles).to_have_count(10)
    page.get_by_role("button", name="Reset").focus()
    for key in ["Tab"] * 2 + ["ArrowRight"] * 3 + ["Enter"]:
        page.keyboard.press(key)
    after = server.rank(history=[{"item_id": first["item_id"], "rating": 4}])
    console.expect_ranking(after)
    expect(focused).to_have_accessible_name("4 of 5")

    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(console.dialog).to_have_accessible_name(after["items"][0]["title"])
    page.keyboard.press("Escape")
    expect(console.titles.first).to_be_focused()


def test_a_slow_reply_never_replaces_a_newer_one(console, server):
    held = []
    console.expect_ranking(server.rank())
    # Without cancelling, which the page may not rely on: a reply can already be on its way.
    console.page.evaluate(
        "() => { const real = fetch; fetch = (url, init) => real(url, {...init, signal: null}) }"
    )
    console.page.route("**/rank", lambda route: held.append(route), times=1)
    console.become("3")
    wait_until(lambda: console.page.title() and held)
    console.become("4")
    console.expect_ranking(server.rank(user_id="4"))
    with console.page.expect_event("requestfinished", lambda request: request == held[0].request):
        held[0].continue_()
    console.search("zzzqqq")
    expect(console.card("Rate a few")).to_contain_text("Nothing found")
    console.expect_ranking(server.rank(user_id="4"))


def test_a_failure_is_shown_and_can_be_retried(console, server):
    console.tolerated.append("ERR_FAILED")
    console.expect_ranking(server.rank())
    console.become("6")
    expect(console.ranking.locator(".changes")).to_contain_text("new")
    console.page.route("**/rank", lambda route: route.abort(), times=1)
    console.become("5")
    expect(console.ranking.get_by_role("alert")).to_contain_text("does not answer")
    expect(console.ranking.locator(".changes")).to_be_empty()
    console.press("Try again")
    console.expect_ranking(server.rank(user_id="5"))


def test_a_click_log_without_titles_or_features(visit, tmp_path):
    rows = write_movies(tmp_path, users=30, items=40, per_user=12, feedback="click").ratings.read_text()
    cells = (line.split(",") for line in rows.splitlines()[1:])
    log = [{"user_id": f"c{row[0]}", "item_id": f"sku/{row[1]}", "clicked": row[3]} for row in cells]
    with Server(quick_fit(tmp_path, write_csv(tmp_path / "shop.csv", log))) as shop:
        console = visit(shop)
        console.become("c1")
        item_id = shop.top(user_id="c1")[0]
        console.search(item_id)
        console.press(f"Click {item_id}", console.card("Choose a few"))
        console.expect_ranking(shop.rank(user_id="c1", history=[{"item_id": item_id}]))
        expect(console.page.locator("main")).not_to_contain_text(re.compile("rating|rated|Filters|null"))
        console.press("Save to history")
        expect(console.card("Your events")).to_contain_text("Saved 1 event")
        assert shop.get("/users/c1")["history"][-1]["item_id"] == item_id
        console.titles.first.click()
        expect(console.dialog.locator(".title")).to_have_count(7)

        console.page.goto(f"{shop.url}/docs")
        assert try_example(console.page, "GET", "/items/{item_id}/similar") == 200


def test_a_long_history_is_paged_and_searched_and_its_ratings_show(console, server):
    server.send(*(event("avid", str(n), rating=n % 5 + 1, timestamp=START + n) for n in range(1, 151)))
    history = server.get("/users/avid")["history"]
    who = console.card("Who is visiting")
    console.become("avid")
    who.get_by_text("Stored history (150)").click()
    console.press("Older", who)
    expect(who.locator(".history bdi")).to_have_text([past["title"] for past in history[::-1][10:20]])
    who.get_by_role("searchbox").fill(history[0]["title"].upper())
    expect(who.locator(".history li").last).to_contain_text(f"{history[0]['title']}Rated 2")

    console.search(history[0]["title"])
    stars = console.stars(history[0]["title"])
    expect(stars.get_by_role("button", pressed=True)).to_have_accessible_name("2 of 5")


def test_a_rating_is_saved_once_and_with_its_context(console, server):
    title = server.get("/items/7")["title"]
    console.become("twice")
    console.unfold("Context")
    console.page.get_by_label("Device").select_option("tv")
    console.rate(title, 4)
    with console.page.expect_request("**/events") as saving:
        console.press("Save to history")
    assert saving.value.post_data_json["events"][0]["context"] == {"device": "tv"}
    expect(console.card("Who is visiting")).to_contain_text("Stored history (1)")

    console.rate(title, 4)
    expect(console.page.get_by_role("button", name="Save to history")).to_have_count(0)
    console.rate(title, 2)
    console.press("Save to history")
    expect(console.card("Who is visiting")).to_contain_text("Rated 2")
    assert [past["rating"] for past in server.get("/users/twice")["history"]] == [2]


def test_a_new_visitor_keeps_nothing_of_the_last_one(console, server):
    page = console.page
    console.unfold("Filters", "User features")
    page.get_by_label("Drama").check()
    page.get_by_label("Age", exact=True).fill("30")
    console.become("8")
    console.rate(server.get("/items/9")["title"], 5)
    expect(console.ranking.locator(".curl")).to_contain_text('"age": 30')
    page.get_by_role("combobox", name="Event").select_option("click")
    with page.expect_request("**/rank") as asked:
        console.press("New visitor")
    assert asked.value.post_data_json == {"k": 10, "explain": True}
    expect(console.editor).not_to_contain_text("1 set")
    expect(page.get_by_role("combobox", name="Event")).to_have_value("rating")
    expect(page.get_by_label("Search the catalogue")).to_have_value("")
    expect(page.get_by_role("button", name="New visitor")).to_be_focused()


def test_back_closes_the_dialog_and_closing_it_leaves_no_step_behind(visit, server):
    console = visit(server, "/#health")
    page = console.page
    page.get_by_role("link", name="Try it").click()
    console.titles.first.click()
    page.go_back()
    expect(console.dialog).to_be_hidden()
    expect(console.titles.first).to_be_focused()

    console.titles.first.click()
    console.press("Close")
    page.wait_for_function("() => history.state === null")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Health")


def test_a_finger_can_hit_every_star_and_nothing_covers_the_search(visit, server):
    console = visit(server, **PHONE)
    page, giving = console.page, console.card("Rate a few")
    with_halves = server.get("/model") | {"rating_range": [0.5, 5]}
    page.route("**/model", lambda route: route.fulfill(json=with_halves))
    page.reload()
    giving.get_by_role("button", name="4 of 5").first.tap()
    expect(page.get_by_role("button", name="see the ranking")).to_contain_text("new")
    stars = page.get_by_role("toolbar").get_by_role("button")
    assert min(stars.evaluate_all("(all) => all.flatMap((one) => [one.offsetWidth, one.offsetHeight])")) >= 44
    on_top_at_the_screens_edge = """(box) => {
        box.scrollIntoView({ block: "end" });
        scrollBy(0, 20);
        const { x, y, width, height } = box.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === box;
    }"""
    assert page.get_by_label("Search the catalogue").evaluate(on_top_at_the_screens_edge)
    assert not console.overflows()


def test_a_scale_to_ten_and_a_list_with_many_values(visit, tmp_path):
    movies = write_movies(tmp_path, users=40, items=60, per_user=12)
    with movies.ratings.open() as file:
        log = [row | {"rating": 2 * int(row["rating"]) - at % 2} for at, row in enumerate(DictReader(file))]
    items = [{"item_id": n, "title": f"Film {n}.", "tags": f"t{n % 30}|any"} for n in range(1, 61)]
    sources = [write_csv(tmp_path / "ten.csv", log), "--items", write_csv(tmp_path / "tagged.csv", items)]
    with Server(quick_fit(tmp_path, *sources, "--click-threshold", 7)) as server:
        console = visit(server, **PHONE)
        console.search("Film 60.")
        scale = console.stars("Film 60.")
        expect(scale.get_by_role("button")).to_have_text([str(n) for n in range(1, 11)])
        console.press("9 of 10", scale)
        console.unfold("Filters")
        for tag in ("t1", "t2", "t3"):
            console.page.get_by_role("combobox", name="Tags").fill(tag)
            console.page.keyboard.press("Enter")
        console.press("Remove t2")
        console.expect_ranking(
            server.rank(history=[{"item_id": "60", "rating": 9}], filter={"tags": ["t1", "t3"]})
        )
        assert not console.overflows()
