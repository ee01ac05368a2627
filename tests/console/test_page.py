from playwright.sync_api import expect

from tests.console.driver import paste
from tests.harness import Server


def test_a_page_shows_its_shelves_and_pictures_from_listed_origins_alone(visit, new_shop, server, shop):
    # Two other servers of ours stand for the hosts of pictures.
    listed, unlisted = server.url, shop.url
    with Server(new_shop(), image_origins=listed) as storefront:
        items = [
            {
                "item_id": f"p{n}",
                "attributes": {"image_url": f"{listed if n % 3 else unlisted}/static/logo.svg"},
            }
            for n in range(60)
        ]
        storefront.call("PATCH", "/items", {"items": items})
        storefront.call("PUT", "/scenarios/cheap", {"k": 2, "filter": {"price": {"max": 12}}})
        console = visit(storefront, "/#page")
        console.origins.append(f"{listed}/")
        page = console.page
        console.become("c1")
        expect(page.get_by_role("heading", name="Because you liked Mug")).to_have_count(2)
        page.get_by_role("checkbox", name="Trending").uncheck()
        page.get_by_role("checkbox", name="Scenario cheap").check()
        expect(console.card("Scenario cheap").get_by_role("link")).to_have_count(2)

        shelves = paste(page)[0]["shelves"]
        shown = [item for shelf in shelves for item in shelf["items"]]
        tiles = page.locator(".shelf li")
        expect(tiles).to_have_text([f"{item['title']}{item['fields']['price']:.2f}" for item in shown])
        expect(console.card(f"Brand: {shelves[3]['value']}")).to_be_visible()
        pictured = [item for item in shown if item["fields"]["image_url"].startswith(f"{listed}/")]
        expect(tiles.locator("img")).to_have_count(len(pictured))
        page.wait_for_function("() => document.querySelector('.picture').naturalWidth > 0")
        expect(page.locator(".unlisted")).to_contain_text(f"Pictures from {unlisted} are shown once")
        assert (
            storefront.http.get("/").headers["Content-Security-Policy"].endswith(f"img-src 'self' {listed}")
        )

        page.get_by_role("link", name=pictured[0]["title"]).click()
        expect(console.card(pictured[0]["title"]).locator("img")).to_be_visible()
        page.goto("about:blank")
