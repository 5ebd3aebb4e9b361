"""The page's overview, charts, health and shapes, in real Chromium."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from served import AWKWARD, DAY, NOW, add_trap, seen, served

from pestwatch.edge.dashboard.server import serve
from pestwatch.edge.dashboard.settings import Dashboard
from pestwatch.edge.dashboard.site import Site
from pestwatch.edge.store.records import Batch, Event, Look, Source
from pestwatch.edge.store.regions import regions_of
from pestwatch.edge.store.statements import standing
from pestwatch.edge.store.store import Store

on_both = pytest.mark.parametrize("screen", ["phone", "desktop"])


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


@on_both
def test_a_grower_sets_a_threshold_finds_the_worst_trap_and_notes_a_spray(tmp_path, page, press):
    with served(tmp_path) as site:
        add_trap(site.store, "alley", {14: 0, 7: 7, 0: 7})
        add_trap(site.store, "west", {14: 0, 7: 14, 0: 70})
        add_trap(site.store, "yard", {23: 0, 22: 1, 21: 1})
        page.goto(site.address)
        press(button(page, "Set a threshold"))
        page.locator("dialog").get_by_label("Pest").select_option("whitefly")
        page.get_by_label("Number").fill("5")
        press(button(page, "Set"))
        expect(page.locator(".standing .who")).to_contain_text(
            ["westOver threshold", "trapOver threshold", "yardOverdue", "alleyFine"]
        )
        expect(page.locator(".standing").first).to_contain_text(
            re.compile(r"whitefly10.*threshold 5.*rising.*Card 14 days old4% coveredSeen just now")
        )
        expect(page.locator("#banners")).to_contain_text("yard is overdue")

        press(link(page, "west"))
        expect(page.locator("#banners")).to_have_text(
            re.compile("^west has reached its threshold of 5 whitefly")
        )
        expect(page.locator("#plot text.limit")).to_have_text("threshold 5")
        # The 70 of one photo are spread over the 7 days before it, of which 6 had no photo.
        page.locator("#plot svg").focus()
        for _ in range(3):
            page.keyboard.press("ArrowLeft")
        expect(page.locator("#readout")).to_contain_text("13 Jun 202610 whitefly a day; no photo")

        press(button(page, "Note a treatment"))
        page.get_by_label("Product").fill(AWKWARD)
        page.get_by_label("When").fill("2026-06-10T08:00")
        press(button(page, "Note it"))
        expect(page.locator("#plot .treatment")).to_have_count(1)
        expect(page.locator("#treatment-list")).to_contain_text(f"Spray: {AWKWARD}10 Jun, 08:00")
        assert standing(site.store)[0].at == NOW - 5 * DAY - 4.5 * 3600

        press(link(page.locator("#by"), "Weeks"))
        page.reload()
        expect(page.locator("#readout")).to_contain_text("to 21 Jun 2026")
        expect(page.locator("#legend")).to_contain_text("not over yet")
        page.go_back()
        expect(page.locator("#readout")).to_contain_text("19 May to 15 Jun 2026")

        press(link(page.locator("nav"), "Weeks"))
        west = page.locator("#weeks tbody tr").first
        expect(west.locator("th")).to_have_text("west")
        expect(west.locator("td.over").last).to_have_text("10")
        expect(west.locator("td.gap")).to_have_count(9)
        expect(page.locator("#weeks table")).to_have_count(2)  # visits are not added to catches
        with page.expect_download() as download:
            press(link(page, "Counts, CSV"))
        assert all(name in download.value.path().read_text() for name in ("alley", "west", "hive"))

        press(link(page, "Charts"))
        expect(page.locator("#compared svg")).to_have_count(5)
        top = (
            page.locator("#compared > div")
            .filter(has_text="catches a day")
            .locator("text[text-anchor=end]:text-is('10')")
        )
        expect(top).to_have_count(4)


def test_today_agrees_with_the_chart_and_a_card_change_is_pending_until_undone(tmp_path, page, press):
    with served(tmp_path) as site:
        add_trap(site.store, "new", {0: 18}, "insect", truncated=True)
        page.goto(f"{site.address}?source=new")
        expect(page.locator(".tile").first).to_have_text(
            "New catches today0None so far18 more were on the card already"
        )
        expect(page.locator("#readout")).to_contain_text("0 in all, and 18 on the card already")
        expect(page.locator("#plot .bar")).to_have_count(0)
        expect(page.locator("#banners")).to_contain_text("at least this many")

        page.locator("#source").select_option("trap")
        expect(page.locator(".tile").first).to_have_text("New catches today43 whitefly · 1 thrips")
        expect(page.locator("#clock")).to_contain_text("15 Jun 2026, 12:30")
        expect(page.locator("#plot .gap")).to_have_count(25)
        press(button(page, "I changed the card"))
        press(button(page, "Cancel"))
        assert standing(site.store) == []
        press(button(page, "I changed the card"))
        press(button(page, "Start a new card"))
        expect(page.locator("#toast")).to_contain_text("new card")
        page.reload()
        expect(page.locator("#banners")).to_contain_text("waits for its first photo")
        press(button(page.locator("#banners"), "Undo"))
        expect(page.locator("#banners")).not_to_contain_text("waits")
        assert standing(site.store) == []


def test_wrong_dates_give_a_warning_and_neither_a_rate_nor_a_chart_of_another_year(tmp_path, page):
    with served(tmp_path) as site:
        add_trap(site.store, "ahead", {2: 0, 1: 3, -1662: 2})
        add_trap(site.store, "undated", {0.002: 1, 0.001: 7, 0: 7}, doubtful=True)
        page.goto(f"{site.address}?source=ahead")
        expect(page.locator("#readout")).to_contain_text("to 15 Jun 2026")
        expect(page.locator("#banners")).to_contain_text("1 photo has no date, or one in the future")
        page.locator("#source").select_option("undated")
        expect(page.locator("#banners")).to_contain_text("3 photos have no date")
        expect(page.locator(".tile").nth(1)).to_contain_text("Last 7 days\N{EN DASH}")
        expect(page.locator("#plot .bar")).to_have_count(0)


def test_faults_say_since_when_and_a_silent_station_looks_so(tmp_path, page, press):
    with served(tmp_path) as site:
        site.camera.counted(seen(0, []), 0)
        site.faults["camera"], site.faults_since["camera"] = "door trap does not answer", NOW - 3600
        page.goto(f"{site.address}?view=weeks")
        press(link(page, "1 fault"))
        expect(page.locator("#fault-list")).to_have_text("door trap does not answer.Since 15 Jun, 11:30")
        expect(page.locator("#health")).to_contain_text(re.compile("48.5 °C.*counting"))
    expect(page.locator("#silence")).to_contain_text("No answer since 12:30; these figures are old")
    expect(page.locator("#health")).not_to_contain_text("counting")
    page.go_back()
    press(link(page, "Report"))
    expect(page.locator("#toast")).to_have_text("The station cannot be reached.")


def test_a_frozen_station_looks_silent_too(tmp_path, page):
    with served(tmp_path) as site:
        page.clock.install()
        page.goto(site.address)
        expect(page.locator("#step-list")).to_contain_text("can be undone")
        held = []
        page.route("**/api/health*", lambda route: held.append(route))
        page.clock.run_for(75_000)
        expect(page.locator("#status")).to_have_text("No answer")
        expect(page.locator("main")).to_have_class("stale")
        page.unroute_all()
        page.clock.run_for(5_000)
        expect(page.locator("#silence")).to_be_hidden()


def test_the_live_view_follows_the_camera_and_takes_zones_and_lines(tmp_path, page, press):
    with served(tmp_path) as site:
        site.camera.counted(seen(0, [(100, 100)]), 0)
        page.goto(f"{site.address}?source=hive")
        page.locator("#view").scroll_into_view_if_needed()
        expect(page.locator("#boxes rect")).to_have_count(1)
        site.camera.counted(seen(1, [(100, 100), (300, 200)]), 0)
        expect(page.locator("#in-view")).to_have_text("In this picture: 2 whitefly")

        def mark(*points):
            size = page.locator("#overlay").bounding_box()
            for x, y in points:
                press(page.locator("#overlay"), position={"x": x * size["width"], "y": y * size["height"]})

        corners, ends = [(0.1, 0.2), (0.5, 0.2), (0.3, 0.7)], [(0.8, 0.9), (0.8, 0.1)]
        press(button(page, "Draw a zone"))
        mark(*corners[:2], (0.9, 0.9))
        press(button(page, "Undo point"))
        mark(corners[2])
        press(button(page, "Save"))
        expect(page.locator("#regions")).to_contain_text("zone 1 0 entered today")
        press(button(page, "Draw a line"))
        mark(*ends)
        page.locator("#region-name").fill(" ")
        press(button(page, "Save"))
        expect(page.locator("#drawing-problem")).to_have_text("Give the line a name.")
        page.locator("#region-name").fill(AWKWARD)
        press(button(page, "Save"))
        expect(page.locator("#overlay")).to_contain_text(f"{AWKWARD}: 0 in, 0 out")
        regions = regions_of(site.store, "hive")
        drawn = [*regions.zones[0].points, regions.lines[0].start, regions.lines[0].end]
        assert drawn == [pytest.approx(point, abs=0.01) for point in corners + ends]

        entry = Event(
            site.store.new_id(), "hive", "entry", NOW - 200, "thrips", 1, 0, 0, 8, 8, "", None, 1, "zone 1"
        )
        site.store.commit(Batch([entry]))
        site.camera.state = "finished"
        page.reload()
        expect(page.locator("#regions")).to_contain_text("zone 1 1 entered today")
        expect(page.locator("#recount")).to_contain_text(re.compile("pestwatch recount .* --source hive"))
        press(button(page, "Remove zone 1"))
        expect(page.locator("#regions li")).to_have_count(1)
        press(button(page, "Draw a zone"))
        expect(page.locator("#region-name")).to_have_value("zone 2")
        page.keyboard.press("Escape")
        expect(page.locator("#drawing")).to_be_hidden()


def test_names_stay_text_and_fit_a_phone_in_every_view(tmp_path, page):
    with served(tmp_path, trap=AWKWARD, classes=(AWKWARD, "x" * 80)) as site:
        site.faults["camera"] = AWKWARD
        page.goto(site.address)
        for step, parts in (
            ("Traps", ("#standings", "#banners", "#alert-list", "#threshold-list")),
            (AWKWARD, ("#tiles", "#legend", "#source-name")),
            ("Review", ("#gallery", "#photo-note")),
            ("Weeks", ("#weeks",)),
            ("Charts", ("#compared",)),
            ("Health", ("#fault-list",)),
        ):
            link(page, step).first.tap()
            for part in parts:
                expect(page.locator(part)).to_contain_text(AWKWARD)
            assert page.locator("#bold").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_store_that_is_empty_and_then_holds_numbers_present(tmp_path, page):
    with (
        Store(tmp_path, counting=True) as store,
        serve(Site(store, "new", clock=lambda: NOW), Dashboard(port=0)) as address,
    ):
        for view, part in (("weeks", "#weeks"), ("review", "#gallery"), ("overview", "#standings")):
            page.goto(f"{address}?view={view}")
            expect(page.locator(part).locator(".empty")).to_be_visible()
        samples = [
            Look(store.new_id(), "leaf", NOW, counts=f'[["", "aphid", {number}]]') for number in (4, 7)
        ]
        store.commit(Batch([Source(store.new_id(), "leaf", "present", '["aphid"]'), *samples]))
        link(page, "leaf").tap()
        expect(page.locator(".tile").first).to_have_text("In view today, on average5.55.5 aphid")


def test_the_page_asks_for_the_token_once_until_signed_out(tmp_path, page):
    with served(tmp_path, token="correct horse") as site:
        page.goto(f"{site.address}?view=health")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#sign-in-problem")).to_contain_text("not this dashboard's token")
        page.get_by_label("Token").fill("correct horse")
        page.keyboard.press("Enter")
        expect(page.locator("#name")).to_have_text("north")
        page.reload()
        button(page, "Sign out").tap()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.request.get(f"{site.address}api/overview").status == 401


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
        assert standing(site.store) == []
        other.shutdown()


def test_a_collector_shows_a_silent_station_and_offers_nothing_that_needs_the_photos(tmp_path, page):
    with served(tmp_path) as site:
        site.store.set_note("collector", True)
        site.faults["link"] = "it has stopped reporting"
        page.goto(f"{site.address}?source=trap")
        expect(page.locator("#banners")).to_contain_text("north: it has stopped reporting.")
        expect(page.locator("#plot .bar").first).to_be_visible()
        expect(page.locator("nav a")).to_have_text(["Traps", "Weeks", "Review", "Health"])
        expect(button(page, "I changed the card")).to_be_hidden()
        link(page, "Health").tap()
        expect(page.locator("#stations tr.old")).to_contain_text("northsilent")
        assert site.http.post("/api/card", json={}).status_code == 400
