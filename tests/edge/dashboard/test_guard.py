import socket

import httpx
import pytest
from served import served

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.edge.dashboard import server
from pestwatch.edge.dashboard.access import Throttle
from pestwatch.edge.dashboard.settings import Dashboard
from pestwatch.edge.dashboard.site import Site
from pestwatch.edge.store.statements import standing
from pestwatch.edge.store.store import Store

TOKEN = "correct horse é"
PATHS = (
    "/api/overview",
    "/api/catches",
    "/api/picture?source=trap",
    "/api/counts.csv",
    "/api/weeks",
    "/api/photos/latest",
    "/healthz",
    "/metrics",
)


@pytest.fixture(autouse=True)
def no_token_in_the_environment(monkeypatch):
    monkeypatch.delenv("PESTWATCH_TOKEN", raising=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "station.example", "127.0.0.1.example", "0"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch):
    with pytest.raises(PestwatchError, match="needs a token"):
        Dashboard(host=host).checked_token()
    monkeypatch.setenv("PESTWATCH_TOKEN", "1234")
    with pytest.raises(PestwatchError, match="easily guessed"):
        Dashboard(host=host).checked_token()
    monkeypatch.setenv("PESTWATCH_TOKEN", f"{TOKEN}\r\n")
    assert Dashboard(host=host).checked_token() == TOKEN


def test_the_default_is_loopback_and_a_taken_port_stops_nothing(tmp_path, monkeypatch):
    with Store(tmp_path, counting=True) as store, socket.create_server(("127.0.0.1", 0)) as taken:
        site, port = Site(store, "north"), taken.getsockname()[1]
        monkeypatch.setattr(server, "DEFAULT_PORT", port)
        with server.serve(site) as address:
            assert address.startswith("http://127.0.0.1:") and not address.endswith(f":{port}/")
        with pytest.raises(PestwatchError, match="already in use"), server.serve(site, Dashboard(port=port)):
            pass


def test_with_a_token_nothing_is_told_or_changed_without_it(tmp_path):
    with served(tmp_path, TOKEN) as site:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
            assert {site.http.get(path, headers=headers).status_code for path in PATHS} == {401}
            assert site.http.post("/api/card", json={}, headers=headers).status_code == 401
        assert standing(site.store) == []
        bearer = {"Authorization": f"Bearer {TOKEN}".encode(), "Host": "station.example"}
        assert {site.http.get(path, headers=bearer).status_code for path in PATHS} == {200}

        assert site.http.post("/api/session", json={"token": "wrong"}).status_code == 401
        cookie = site.http.post("/api/session", json={"token": TOKEN}).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "horse" not in cookie
        assert {site.http.get(path).status_code for path in PATHS} == {200}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_requests_made_for_another_page_are_refused(tmp_path, headers):
    with served(tmp_path) as site:
        assert {site.http.get(path, headers=headers).status_code for path in PATHS} == {403}
        assert site.http.post("/api/card", json={}, headers=headers).status_code == 403
        assert standing(site.store) == []


def test_forms_and_huge_bodies_are_refused_but_a_link_to_the_page_works(tmp_path):
    with served(tmp_path) as site:
        assert (
            site.http.post("/api/card", content="{}", headers={"Content-Type": "text/plain"}).status_code
            == 415
        )
        assert site.http.post("/api/card", json={"source": "x" * 10**6}).status_code == 413
        assert site.http.get("/?from=mail", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_guesses_are_throttled_whichever_way_they_come_and_a_session_goes_on(tmp_path):
    with served(tmp_path, TOKEN) as site, httpx.Client(base_url=site.address, trust_env=False) as guesser:
        site.http.post("/api/session", json={"token": TOKEN}).raise_for_status()

        def by_header(token):
            return guesser.get("/healthz", headers={"Authorization": f"Bearer {token}".encode()})

        def by_form(token):
            return guesser.post("/api/session", json={"token": token})

        assert {by_header("last month's").status_code for _ in range(12)} == {401}
        assert by_header(TOKEN).status_code == 200
        assert {(by_header, by_form)[n % 2](f"guess {n}").status_code for n in range(9)} == {401}
        for answer in (by_header("more"), by_header(TOKEN), by_form(TOKEN)):
            assert (answer.status_code, 0 < int(answer.headers["retry-after"]) <= 600) == (429, True)
        assert site.http.get("/api/overview").status_code == 200


def test_the_throttle_ends_and_many_addresses_do_not_get_round_it():
    now = 0
    throttle = Throttle(lambda: now)
    throttle.record("the grower", b"right", True)
    for number in range(100):
        assert throttle.wait_seconds(f"address {number}") == 0
        throttle.record(f"address {number}", b"wrong", False)
    now = 100
    assert (throttle.wait_seconds("another"), throttle.wait_seconds("the grower")) == (500, 0)
    now = 600
    assert throttle.wait_seconds("another") == 0


def test_a_session_outlasts_a_restart_but_not_a_sign_out_or_a_new_token(tmp_path):
    def statuses(token, *cookies):
        with server.serve(Site(store, "north"), Dashboard(port=0, token=token)) as address:
            url = f"{address}healthz"
            return [httpx.get(url, cookies=each, trust_env=False).status_code for each in cookies]

    with served(tmp_path, TOKEN) as site:
        store = site.store
        phone, laptop = (dict(site.http.post("/api/session", json={"token": TOKEN}).cookies) for _ in "12")
        assert site.http.get("/api/session").json() == {"signed_in": True}
        site.http.delete("/api/session").raise_for_status()
        assert not site.http.cookies
        site.http.cookies = laptop  # a copy that was taken before
        assert site.http.get("/healthz").status_code == 401
        assert statuses(TOKEN, phone, laptop) == [200, 401]
        assert statuses("another token", phone) == [401]
