"""Reviewing catches, in real Chromium."""

import io
import re
import zipfile

import numpy as np
import pytest
from bugs import bug_card
from playwright.sync_api import expect
from rtsp import wait_until
from served import NOW, add_photo, served

from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.dashboard.server import serve
from pestwatch.edge.dashboard.settings import Dashboard
from pestwatch.edge.dashboard.site import Site
from pestwatch.edge.reports.refresh import refresh
from pestwatch.edge.store.crops import crop_jpeg
from pestwatch.edge.store.learning import learning
from pestwatch.edge.store.records import Batch, Event, Source
from pestwatch.edge.store.review import insects_among
from pestwatch.edge.store.statements import standing
from pestwatch.edge.store.store import Store

CROWD = [(100 + 70 * column, 100 + 100 * row) for row in range(10) for column in range(20)]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def tile(page, catch):
    return page.locator(f".catch[data-id='{catch}']")


def on_screen(page, point):
    """Where a point of the photo is shown, by the picture's own place and not by the boxes'."""
    image = page.locator("#zoom img")
    shown, width = (
        image.bounding_box(),
        image.evaluate("image => image.decode().then(() => image.naturalWidth)"),
    )
    return np.array([shown["x"], shown["y"]]) + np.multiply(point, shown["width"] / width)


def touch(page, *paths):
    """Each finger moves from its first point to its last."""
    session = page.context.new_cdp_session(page)
    for kind, share in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)):
        points = [np.add(start, share * np.subtract(end, start)).tolist() for start, end in paths]
        fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_timeout(200)  # fingers that lift while moving fling, and Chromium swallows the next tap
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def said(site, catch):
    insect = insects_among(site.store, [catch])[catch]
    return insect.label, insect.verdict


def test_a_crop_leads_to_its_place_and_a_box_to_its_catch_and_two_fingers_zoom(tmp_path, page):
    with served(tmp_path) as site:
        catches = add_photo(site.store, "trap", CROWD)
        page.goto(f"{site.address}?view=review&source=trap")
        expect(page.locator("#zoom rect")).to_have_count(200)
        expect(page.locator("#progress")).to_have_text("0 of 205 reviewed")

        middle, apart = on_screen(page, (800, 600)), np.array([20, 0])
        before = on_screen(page, (900, 600)) - middle
        touch(page, (middle - apart, middle - 3 * apart), (middle + apart, middle + 3 * apart))
        assert on_screen(page, (900, 600)) - on_screen(page, (800, 600)) == pytest.approx(3 * before, abs=2)
        assert on_screen(page, (800, 600)) == pytest.approx(middle, abs=12)

        page.touchscreen.tap(*on_screen(page, np.add(CROWD[110], 4)) + 9)  # beside it, and far down the list
        expect(tile(page, catches[110])).to_have_class("catch chosen")
        expect(tile(page, catches[110])).to_be_in_viewport()

        tile(page, catches[190]).locator("img").tap()
        page.wait_for_url(re.compile(f"catch={catches[190]}"))
        page.reload()
        chosen = page.locator("#zoom .chosen")
        expect(chosen).to_have_attribute("data-id", str(catches[190]))
        box = chosen.bounding_box()
        assert box["width"] > 40
        centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        assert on_screen(page, np.add(CROWD[190], 4)) == pytest.approx(centre, abs=2)

        button(page, "Show more").tap()
        expect(page.locator(".catch")).to_have_count(96)
        add_photo(site.store, "trap", CROWD[:2], time=NOW)
        page.evaluate("dispatchEvent(new Event('refresh'))")
        button(page, "Show 2 new catches").tap()
        expect(page.locator("#progress")).to_have_text("0 of 207 reviewed")


@pytest.mark.parametrize("screen", ["phone", "desktop"])
def test_a_name_outlasts_verdicts_and_any_step_can_be_undone(tmp_path, page, press):
    with served(tmp_path) as site:
        first, second, *_ = site.catches
        page.goto(f"{site.address}?view=review&source=trap")
        for catch, typed in ((first, "Dark-winged fungus gnat"), (second, "dark-winged  Fungus gnat")):
            press(button(tile(page, catch), "whitefly"))
            page.get_by_label("A new name").fill(typed)
            page.keyboard.press("Enter")
            expect(tile(page, catch).locator(".name")).to_have_text("Dark-winged fungus gnat")
        assert tile(page, first).locator(".name").evaluate("name => name.scrollWidth <= name.clientWidth")
        press(button(tile(page, first), "Reject"))
        expect(page.locator("#photo-note")).to_contain_text("1 Dark-winged fungus gnat")
        press(button(tile(page, first), "Reject"))
        press(button(tile(page, second), "Confirm"))
        expect(page.locator("#photo-note")).to_contain_text("2 Dark-winged fungus gnat")
        expect(page.locator("#progress")).to_have_text("2 of 5 reviewed")
        wait_until(lambda: len(site.store.query("SELECT * FROM statements WHERE undone")) == 1)
        assert said(site, first) == said(site, second) == ("Dark-winged fungus gnat", "relabelled")

        page.get_by_label("Show").select_option("unreviewed")
        expect(page.locator(".catch")).to_have_count(3)
        page.reload()
        press(button(page.locator("#inspector"), "Undo"))
        expect(page.locator(".catch")).to_have_count(4)
        assert said(site, second) == ("whitefly", None)


@pytest.mark.parametrize("screen", ["desktop"])
def test_by_keyboard_the_focus_moves_on_and_browsing_stores_nothing(tmp_path, page):
    with served(tmp_path) as site:
        last, third, second, first = site.catches
        page.goto(f"{site.address}?view=review&source=trap")
        expect(page.locator(".catch")).to_have_count(5)
        for key in ("ArrowRight", "ArrowDown", "ArrowUp", "ArrowRight", "ArrowLeft"):
            page.keyboard.press(key)
        expect(tile(page, first)).to_be_focused()
        assert standing(site.store) == []
        for key in ("y", "x", "n", *"moth", "Enter"):
            page.keyboard.press(key)
        expect(tile(page, last)).to_be_focused()
        page.keyboard.press("x")
        page.keyboard.press("Control+z")
        expect(tile(page, last)).to_be_focused()
        wait_until(lambda: site.store.query("SELECT * FROM statements WHERE undone"))
        assert [said(site, each)[1] for each in (first, second, third, last)] == [
            "confirmed",
            "rejected",
            "relabelled",
            None,
        ]


def test_a_verdict_shows_before_the_station_answers_and_is_taken_back_if_it_never_does(tmp_path, page):
    with served(tmp_path) as site:
        held, catch = [], tile(page, site.catches[0])
        page.goto(f"{site.address}?view=review&source=trap")
        page.route("**/api/catches?", lambda route: held.append(route))
        with page.expect_request("**/api/catches?"):
            button(catch, "Reject").tap()
        expect(catch).to_have_class("catch rejected")
        with page.expect_response("**/api/photos/latest*"):
            page.evaluate("dispatchEvent(new Event('refresh'))")
        expect(catch).to_have_class("catch rejected")
        held[0].abort()
        expect(page.locator("#toast")).to_contain_text("Not saved")
        expect(catch).to_have_class("catch")


def test_on_a_videos_frame_an_insect_is_added_and_a_box_corrected_for_the_export(tmp_path, page):
    with served(tmp_path) as site:
        (visit,) = add_photo(site.store, "hive", [(400, 300)], (800, 600), "visit")
        page.goto(f"{site.address}?view=review&source=hive")
        tools = page.locator("#inspector")
        button(tools, "Add insect").tap()
        for point in ((600, 200), (200, 400)):
            page.touchscreen.tap(*on_screen(page, point))
        expect(page.locator("#zoom rect")).to_have_count(3)
        button(tools, "Undo").tap()
        button(tools, "Done").tap()
        page.touchscreen.tap(*on_screen(page, (600, 200)))
        button(tools, "whitefly").tap()
        button(page.locator("dialog"), "thrips").tap()

        tile(page, visit).locator("img").tap()
        button(tools, "Correct box").tap()
        touch(page, (on_screen(page, (408, 308)), on_screen(page, (416, 312))))
        button(tools, "Save box").tap()
        wait_until(lambda: standing(site.store, ["box corrected"]))
        with page.expect_download() as download:
            page.get_by_text("Export for training").tap()
        archive = zipfile.ZipFile(download.value.path())
        (name,) = (name for name in archive.namelist() if name.startswith("labels/"))
        rows = np.loadtxt(io.BytesIO(archive.read(name))) * (1, 800, 600, 800, 600)
        assert rows[0] == pytest.approx([0, 408, 306, 16, 12], abs=0.6)
        assert (rows[1][0], *rows[1][3:]) == pytest.approx((1, 8, 8), abs=0.2)
        assert (len(rows), *rows[1][1:3]) == pytest.approx((2, 600, 200), abs=3)


def test_look_alikes_are_named_in_one_tap_and_teach_the_rest(tmp_path, page):
    def catch(each, seed):
        species = ["moth", "beetle"] * each
        image, boxes = bug_card(species, seed)
        frame = Frame("card", 0, NOW, Picture.of(image))
        events = [
            Event(store.new_id(), "trap", "catch", NOW, "insect", 0.9, *box, "", seed)
            for box in boxes.tolist()
        ]
        store.commit(Batch(events, crops={event.id: crop_jpeg(frame, event.box) for event in events}))
        return {event.id: name for event, name in zip(events, species, strict=True)}

    def names():
        return {number: insect.label for number, insect in insects_among(store, truth).items()}

    with Store(tmp_path, counting=True) as store:
        store.commit(Batch([Source(store.new_id(), "trap", "trap", '["insect"]')]))
        truth, site = catch(10, 1), Site(store, "north", clock=lambda: NOW)
        with learning(store, site.faults, refresh), serve(site, Dashboard(port=0)) as address:
            page.goto(f"{address}?view=review&show=alike")
            expect(page.locator(".catch")).to_have_count(20)
            odd = page.locator(".group").filter(has_text="Like no other").locator(".catch").all()
            groups = page.locator(".group").filter(has_not_text="Like no other").all()
            assert len(odd) + len(groups) <= 8
            for each in odd + groups:
                tiles = each.locator(".catch").all() or [each]
                (species,) = {truth[int(one.get_attribute("data-id"))] for one in tiles}
                (button(each, "Name all…") if len(tiles) > 1 else each.locator(".name")).tap()
                page.get_by_label("A new name").fill(species)
                page.keyboard.press("Enter")
                expect(each.locator(".name")).to_have_text([species] * len(tiles))
            wait_until(lambda: names() == truth)

            truth = catch(3, 2)
            wait_until(lambda: names() == truth)
            moth = min(truth)
            page.get_by_label("Show").select_option("unreviewed")
            expect(tile(page, moth)).to_contain_text(re.compile("moth.*taught name"))
            expect(page.locator("#learnt-summary")).to_have_text("Taught names: 2 of 2 in use")
            button(tile(page, moth), "Confirm").tap()
            expect(tile(page, moth)).to_contain_text("named by you")
            tile(page, moth).locator("img").tap()
            button(page, "More like this").tap()
            expect(page.locator(".catch .name")).to_have_text(["moth"] * 3 + ["beetle"] * 3)

            page.get_by_label("Show").select_option("alike")
            button(page, "All beetle").first.tap()
            wait_until(lambda: standing(store)[0].text == "beetle" and standing(store)[0].event in truth)
            button(page, "Undo").tap()
            wait_until(lambda: standing(store)[0].event == moth)
            assert names() == truth
