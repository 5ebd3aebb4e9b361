"""The page, in real Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright
from rtsp import program
from served import AWKWARD, NOW, seen, served

from pestwatch.edge.dashboard.server import serve
from pestwatch.edge.dashboard.settings import Dashboard
from pestwatch.edge.dashboard.site import Site
from pestwatch.edge.store.records import Batch, Look, Source
from pestwatch.edge.store.review import regions_of
from pestwatch.edge.store.store import Store

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A phone, far from the site's time zone. No script may fail, and nothing may come from elsewhere."""
    with browser.new_context(
        viewport={"width": 360, "height": 740}, has_touch=True, locale="en-GB", timezone_id="America/Lima"
    ) as phone:
        page, errors, addresses = phone.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console",
            lambda line: line.type == "error" and "Error:" in line.text and errors.append(line.text),
        )
        page.on("request", lambda request: addresses.append(request.url))
        yield page
    assert errors == []
    assert all(address.startswith(("http://127.0.0.1:", "blob:", "data:")) for address in addresses)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_grower_reads_the_day_reviews_catches_and_changes_the_card(tmp_path, page):
    with served(tmp_path) as site:
        page.goto(f"{site.address}?source=trap")
        today = page.locator(".tile").first
        expect(today).to_have_text("New catches today43 whitefly · 1 thrips")
        expect(page.locator("#clock")).to_contain_text("15 Jun 2026, 12:30")
        expect(page.locator("#banners")).to_contain_text("trap has reached its threshold of 3 whitefly")
        expect(page.locator("#health")).to_contain_text("48.5 °C")
        # 28 days, of which two had catches and one had none.
        expect(page.locator("#chart .gap")).to_have_count(25)
        expect(page.locator("#chart .zero")).to_have_count(1)
        expect(page.locator("#chart .bar")).to_have_count(3)
        assert fits_the_screen(page)

        wrong, misnamed, new = (page.locator(f".catch[data-id='{number}']") for number in site.catches[:3])
        expect(wrong.get_by_label("Class")).to_have_value("whitefly")
        wrong.get_by_label("Reject").tap()
        expect(page.locator("#banners")).to_be_empty()
        misnamed.get_by_label("Class").select_option("thrips")
        expect(today).to_contain_text("2 thrips · 1 whitefly")
        new.get_by_label("Class").select_option(label="Another…")
        page.locator("#answer").fill("aphid")
        page.keyboard.press("Enter")
        expect(today).to_have_text("New catches today32 thrips · 1 aphid")
        wrong.get_by_label("Reject").tap()
        expect(today).to_contain_text("1 whitefly")

        page.get_by_text("I changed the card").tap()
        page.get_by_role("button", name="Cancel").tap()
        assert site.store.query("SELECT source FROM card_changes") == []
        page.get_by_text("I changed the card").tap()
        page.get_by_text("Start a new card").tap()
        expect(page.locator("#toast")).to_contain_text("new card")
        assert site.store.query("SELECT source FROM card_changes") == [("trap",)]

        for link, start in (("Download CSV", b"\xef\xbb\xbfstart,source"), ("Export for training", b"PK")):
            with page.expect_download() as download:
                page.get_by_text(link).tap()
            assert download.value.path().read_bytes().startswith(start)


def test_the_live_view_follows_the_camera_and_takes_zones_and_lines(tmp_path, page):
    with served(tmp_path) as site:
        site.camera.counted(seen(0, [(100, 100)]), 0)
        page.goto(f"{site.address}?source=hive")
        expect(page.locator("#boxes rect")).to_have_count(1)
        site.camera.counted(seen(1, [(100, 100), (300, 200)]), 0)
        expect(page.locator("#in-view")).to_have_text("In this picture: 2 whitefly")

        def draw(button, name, points):
            page.get_by_text(button).tap()
            size = page.locator("#overlay").bounding_box()
            for x, y in points:
                page.locator("#overlay").tap(position={"x": x * size["width"], "y": y * size["height"]})
            page.get_by_label("Name").fill(name)
            page.get_by_role("button", name="Save").tap()

        corners, ends = [(0.1, 0.2), (0.5, 0.2), (0.3, 0.7)], [(0.8, 0.9), (0.8, 0.1)]
        draw("Draw a zone", AWKWARD, corners)
        expect(page.locator("#regions")).to_contain_text(AWKWARD)
        draw("Draw a line", "gate", ends)
        expect(page.locator("#regions li")).to_have_count(2)
        regions = regions_of(site.store, "hive")
        drawn = [*regions.zones[0].points, regions.lines[0].start, regions.lines[0].end]
        assert drawn == [pytest.approx(point, abs=0.01) for point in corners + ends]

        page.get_by_label("Remove gate").tap()
        page.get_by_role("button", name="Remove", exact=True).tap()
        expect(page.locator("#regions li")).to_have_count(1)
        assert regions_of(site.store, "hive").lines == ()
    expect(page.locator("#status")).to_have_text("Offline")


def test_names_stay_text(tmp_path, page):
    with served(tmp_path, trap=AWKWARD, classes=(AWKWARD, "x" * 80)) as site:
        site.faults["camera"] = AWKWARD
        page.goto(site.address)
        for choice, panel in ((AWKWARD, "#in-view"), ("", "#source-list")):
            page.locator("#source").select_option(value=choice)
            page.locator(panel).scroll_into_view_if_needed()
            for part in (panel, "#tiles", "#banners", "#legend", "#gallery", "#alert-list"):
                expect(page.locator(part)).to_contain_text(AWKWARD)
            assert page.locator("#bold").count() == 0
            assert fits_the_screen(page)


def test_a_store_that_is_empty_and_then_holds_numbers_present(tmp_path, page):
    with (
        Store(tmp_path, counting=True) as store,
        serve(Site(store, "new", clock=lambda: NOW), Dashboard(port=0)) as address,
    ):
        page.goto(address)
        expect(page.locator("#readout")).to_contain_text("Nothing observed")
        samples = [
            Look(store.new_id(), "leaf", NOW, counts=f'[["", "aphid", {number}]]') for number in (4, 7)
        ]
        store.commit(Batch([Source(store.new_id(), "leaf", "present", '["aphid"]'), *samples]))
        expect(page.locator("#tiles")).to_have_text("In view today, on average5.55.5 aphid")
        expect(page.locator("#catches")).to_be_hidden()


def test_the_page_asks_for_the_token_once(tmp_path, page):
    with served(tmp_path, token="correct horse") as site:
        page.goto(site.address)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#sign-in-problem")).to_contain_text("not this dashboard's token")
        page.get_by_label("Token").fill("correct horse")
        page.keyboard.press("Enter")
        expect(page.locator("#name")).to_have_text("north")
        page.reload()
        expect(page.locator("#tiles")).to_contain_text("Visits today")


def test_another_page_can_neither_read_nor_post(tmp_path, page):
    (tmp_path / "other").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "other")
    with served(tmp_path / "store") as site, ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        script = """async ([address, crop]) => {
            const image = Object.assign(new Image(), {src: `${address}api/catches/${crop}/crop`});
            const post = {method: "POST", body: "{}", headers: {"Content-Type": "application/json"}};
            const tries = [fetch(`${address}api/overview`), image.decode(), fetch(`${address}api/card`, post),
                           fetch(`${address}api/card`, {...post, mode: "no-cors"})];
            return (await Promise.allSettled(tries)).map((each) => each.status);
        }"""
        assert page.evaluate(script, [site.address, site.catches[0]]) == ["rejected"] * 4
        assert site.store.query("SELECT * FROM card_changes") == []
        other.shutdown()


def test_the_page_opens_on_a_running_camera_and_not_on_a_retired_one(tmp_path, page):
    with served(tmp_path, trap="an old trap") as site:
        page.goto(site.address)
        expect(page.locator("#source")).to_have_value("hive")
