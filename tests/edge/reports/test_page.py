"""The grower's report, as Chromium shows and prints it."""

import numpy as np
import pypdfium2
import pytest
from catches import DAY, JUNE, Trap, empty_store
from playwright.sync_api import sync_playwright
from rtsp import program

from pestwatch.edge.reports.page import html_page
from pestwatch.edge.reports.tally import tally
from pestwatch.edge.store.records import Statement
from pestwatch.edge.store.statements import state, undo

PESTS = ("whitefly", "thrips", "aphid", "fungus gnat", "leafminer", "hoverfly", "lacewing")


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 360, "height": 740}) as opened:
        yield opened


def add_season(store, traps, weeks, pests):
    """An adviser's weekly round, with a missed trap now and then, and a spray each week."""
    random = np.random.default_rng(0)
    for number in range(traps):
        trap, pressure = (
            Trap(store, f"greenhouse {number // 4 + 1}, bay {number % 4 + 1}", pests),
            random.uniform(0.2, 2),
        )
        for week in range(weeks):
            if week == 0 or random.random() > 0.08:
                means = pressure * (3 + 8 * np.sin(week / 3) ** 2) / np.arange(1, len(pests) + 1)
                trap.photo(7 * week + 0.4, dict(zip(pests, random.poisson(means), strict=True)), fresh=True)
    for week in range(weeks):
        state(
            store,
            Statement(kind="spray", source=trap.name, at=JUNE + (7 * week + 2) * DAY, text="neem oil, 0.5%"),
        )


def cells(page, pest):
    rows = page.locator(".pest", has=page.locator("h2", has_text=pest)).locator("tbody tr").all()
    return [row.locator("th, td").all_text_contents() for row in rows]


@pytest.mark.parametrize(("weeks", "pests"), [(4, 2), (28, 7)])
def test_twenty_traps_print_on_two_pages(tmp_path, page, weeks, pests):
    with empty_store(tmp_path, {"class": "whitefly", "count": 14, "window": "7d"}) as store:
        add_season(store, 20, weeks, PESTS[:pests])
        page.set_content(html_page(store, tally(store, "week"), "Las Lomas"))
    printed = pypdfium2.PdfDocument(page.pdf(width="210mm", height="11in"))  # within both A4 and Letter
    text = " ".join(word for sheet in printed for word in sheet.get_textpage().get_text_range().split())
    assert len(printed) <= 2 and text.startswith("Las Lomas") and "1 Jun 2026 to" in text
    assert text.count("greenhouse 5, bay 3") >= min(pests, 5)
    assert "the threshold is 14" in text and "Spray: neem oil" in text
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("svg text").first.bounding_box()["height"] >= 11


def test_missing_truncated_zero_and_unrated_weeks_differ(tmp_path, page):
    with empty_store(tmp_path, {"class": "Fly", "per_day": 3, "window": "7d"}) as store:
        quiet, busy = Trap(store, "a quiet one"), Trap(store, "busy")
        for day, new in ((0, 18), (7, 0), (21, 7)):
            quiet.photo(day, new)
        for day, new in ((0, 0), (7, 7), (14, 14), (21, 28)):
            busy.photo(day, new, truncated=day == 14)
        state(store, Statement(kind="release", source="busy", at=JUNE + 8 * DAY, text="<b>Encarsia</b>"))
        undo(store, state(store, Statement(kind="spray", at=JUNE + DAY)))
        page.set_content(html_page(store, tally(store)))
    assert cells(page, "fly") == [
        ["busy", "(0)", "1R", "2+", "4", "49+"],
        ["a quiet one", "(18)", "0", "\N{EN DASH}", "0.5", "25"],
    ]
    assert page.locator("td.over").all_text_contents() == ["4"]
    assert page.locator(".act").text_content() == "Over the threshold: busy (4 Fly a day over 1 week)."
    assert "Release: <b>Encarsia</b> (busy)" in page.locator(".list").nth(1).text_content()
    assert "Spray" not in page.locator("body").text_content()


def test_a_photo_dated_years_away_does_not_move_the_table(store, page):
    trap = Trap(store)
    for day in (-20_000, 0, 7, 36_500):
        trap.card = trap.last = None if abs(day) > 7 or not day else trap.last
        trap.photo(day, 7, fresh=True)
    page.set_content(html_page(store, tally(store)))
    assert cells(page, "fly") == [["trap", "(7)", "1", "14"]]
