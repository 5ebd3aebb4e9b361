import pytest
from rtsp import program

SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright  # the API's tests run without it

    expect.set_options(timeout=30_000)
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def screen():
    """A test chooses another by a parameter of this name."""
    return "phone"


@pytest.fixture
def page(browser, screen):
    """Far from the site's time zone. No script may fail, and nothing may come from elsewhere."""
    with browser.new_context(**SCREENS[screen], locale="en-GB", timezone_id="America/Lima") as context:
        page, errors, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on(
            "console",
            lambda line: line.type == "error" and "Error:" in line.text and errors.append(line.text),
        )
        page.on("request", lambda request: addresses.append(request.url))
        yield page
        assert (
            page.evaluate("document.querySelector('main')?.scrollWidth ?? 0") <= page.viewport_size["width"]
        )
    assert errors == []
    assert all(address.startswith(("http://127.0.0.1:", "blob:", "data:")) for address in addresses)


@pytest.fixture
def press(screen):
    """By finger on a phone, and else by mouse."""
    return lambda target, **where: (target.tap if screen == "phone" else target.click)(**where)
