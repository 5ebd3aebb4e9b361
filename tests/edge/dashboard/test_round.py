"""A round by phone, from the photo's bytes through the bundled model to the page."""

import socket
from contextlib import contextmanager
from types import SimpleNamespace

import cv2
import httpx
import numpy as np
import pytest
from playwright.sync_api import expect
from served import DAY, NOW, jpeg

from pestwatch.edge import Detector
from pestwatch.edge.app.simulation import SimulatedCard
from pestwatch.edge.dashboard.server import serve
from pestwatch.edge.dashboard.settings import Dashboard
from pestwatch.edge.dashboard.site import Site
from pestwatch.edge.station.uploads import PhotoCounter
from pestwatch.edge.store.store import Store

TOKEN = "correct horse"


@pytest.fixture(scope="module")
def detector():
    with Detector() as detector:
        yield detector


@pytest.fixture(scope="module")
def photos():
    """One card with 6 insects and then with 9, and another with 14."""

    def after(card, arrivals):
        assert all(card.catch(45) for _ in range(arrivals))
        return card.photograph()

    first, second = (SimulatedCard((1280, 960), np.random.default_rng(seed)) for seed in (0, 1))
    return after(first, 6), after(first, 3), after(second, 14)


@contextmanager
def adviser(folder, detector, token=None):
    """A store with no camera, whose time is `now` of what this yields."""
    Store(folder, counting=True).close()
    site = SimpleNamespace(now=NOW)
    with Store(folder) as store:
        count = PhotoCounter(store, detector, lambda: site.now)
        with (
            serve(
                Site(store, "round", clock=lambda: site.now, count_photo=count),
                Dashboard(port=0, token=token),
            ) as address,
            httpx.Client(base_url=address, trust_env=False, timeout=60) as site.http,
        ):
            site.address = address
            site.send = lambda content, **query: site.http.post(
                "/api/photos",
                params={"source": "Door", **query},
                content=content,
                headers={"Content-Type": "image/jpeg"},
            )
            site.trap = lambda: site.http.get("/api/overview").json()["sources"][0]
            yield site


def test_an_upload_needs_the_token_is_bounded_and_counts_once(tmp_path, detector, photos):
    with adviser(tmp_path, detector, TOKEN) as site:
        content = jpeg(photos[0])
        assert site.send(content).status_code == 401
        site.http.headers["Authorization"] = f"Bearer {TOKEN}"
        head = (
            f"POST /api/photos?source=Door HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
            "Content-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n"
        )
        with socket.create_connection(("127.0.0.1", site.http.base_url.port)) as link:
            link.sendall(head.format(50_000_001).encode())
            assert link.recv(12) == b"HTTP/1.1 413"
        with socket.create_connection(("127.0.0.1", site.http.base_url.port)) as dropped:
            dropped.sendall(head.format(len(content)).encode() + content[:9000])
        for bad, advice in (
            (b"not a photo", "photo"),
            (content[:9000], "photo"),
            (jpeg(photos[0] // 40), "too dark"),
            (jpeg(cv2.GaussianBlur(photos[0], None, 9)), "blurred"),
        ):
            answer = site.send(bad)
            assert (answer.status_code, advice in answer.json()["error"]) == (400, True), answer.text
        assert site.http.get("/api/overview").json()["sources"] == []

        answers = [site.send(content, fresh_card=True).json() for _ in range(2)]
        assert [(each["on_card"], each["already_counted"]) for each in answers] == [(6, False), (6, True)]
        assert len(site.http.get("/api/steps").json()) == 1
        site.now += 8 * DAY
        assert site.send(jpeg(photos[2]), waited_seconds=DAY).json()["new"] == 14
        assert site.trap()["rate"] == pytest.approx(2)


def test_a_card_change_a_wrong_date_and_a_missed_insect_can_be_put_right(tmp_path, detector, photos):
    with adviser(tmp_path, detector) as site:

        def post(path, **body):
            return site.http.post(f"/api/{path}", json=body).raise_for_status().json()

        def counted():
            return site.http.get("/api/review").json()["total"], site.trap()["card"]["total"]

        first = site.send(jpeg(photos[0]), fresh_card=True).json()["photo"]  # by mistake
        (mistake,) = site.http.get("/api/steps").json()
        post(f"catches/{site.http.get('/api/catches').json()[0]['id']}", verdict="rejected")
        site.now += 3 * DAY
        second = site.send(jpeg(photos[1])).json()["photo"]
        assert counted() == (15, 9)
        joined = post(f"photos/{second}/same-card")
        assert counted() == (9, 8)
        post("undo", **joined)
        post("undo", step=mistake["step"])
        assert (counted(), site.trap()["rate"]) == ((9, 8), pytest.approx(1))

        post(f"photos/{first}/time", time="2026-06-12T00:30Z")
        assert site.trap()["rate"] == pytest.approx(0.5)

        added = post(f"photos/{second}/insects", xyxy=[2, 2, 20, 20], **{"class": "thrips"})
        assert counted() == (10, 9)
        post(f"photos/{second}/boxes", catch=added["id"], xyxy=[1, 1, 30, 12])
        boxes = site.http.get(f"/api/photos/{second}").json()["boxes"]
        assert [(box["id"], box["xyxy"]) for box in boxes if box["class"] == "thrips"] == [
            (added["id"], [1, 1, 30, 12])
        ]
        assert [(box["named_by"], box["verdict"]) for box in boxes if box["id"] == added["id"]] == [
            ("user", "confirmed")
        ]
        for step in site.http.get("/api/steps").json()[:2]:
            post("undo", step=step["step"])
        assert counted() == (9, 8)


def test_a_round_by_phone_goes_on_without_a_signal(tmp_path, detector, photos, page):
    def hand_in(image, answer):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Take a photo").tap()
        chooser.value.set_files({"name": "image.jpg", "mimeType": "image/jpeg", "buffer": jpeg(image)})
        page.get_by_role("button", name=answer).tap()
        expect(page.locator("dialog")).to_be_hidden()

    with adviser(tmp_path, detector) as site:
        page.goto(site.address)
        page.get_by_role("link", name="Photograph a trap").tap()
        page.get_by_label("Its name").fill("House 2")
        newest = page.locator("#uploads li").first
        hand_in(photos[0] // 40, "This card stays")
        expect(newest).to_contain_text("Not counted. The photo is too dark")
        hand_in(photos[0], "A fresh card goes up")
        expect(newest).to_contain_text("6 insects on the card")

        site.now += 7 * DAY

        def lose_the_answer(route):
            site.send(jpeg(photos[2]), source="House 2")
            route.abort()

        page.route("**/api/photos?*", lose_the_answer)
        hand_in(photos[2], "This card stays")
        expect(newest).to_contain_text("The photo is kept here")
        page.reload()
        expect(newest).to_contain_text("The photo is kept here")
        page.unroute_all()
        expect(newest).to_contain_text("14 new, 14 on the card")
        expect(newest).to_contain_text("2 insects a day")
        assert site.http.get("/api/review").json()["total"] == 20

        newest.get_by_role("link", name="Review").tap()
        expect(page.locator("#zoom rect")).to_have_count(14)
        page.get_by_role("button", name="Add insect").tap()
        shown = page.locator("#zoom img").bounding_box()
        page.touchscreen.tap(shown["x"] + 6, shown["y"] + 6)
        expect(page.locator("#progress")).to_contain_text("of 21")
        page.get_by_role("button", name="Undo").tap()
        expect(page.locator("#progress")).to_contain_text("of 20")
