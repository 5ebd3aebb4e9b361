import base64
import csv
import io
import json
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import yaml
from dots import card
from prometheus_client.parser import text_string_to_metric_families
from rtsp import wait_until
from served import AWKWARD, NOW, jpeg, seen, served

from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.store.crops import crop_jpeg
from pestwatch.edge.store.records import Batch, Event, Photo
from pestwatch.edge.store.regions import regions_of
from pestwatch.edge.store.statements import standing


@pytest.fixture
def site(tmp_path):
    with served(tmp_path) as site:
        yield site


def source(site, name):
    return next(each for each in site.http.get("/api/overview").json()["sources"] if each["name"] == name)


def samples(site):
    families = text_string_to_metric_families(site.http.get("/metrics").text)
    order = "station", "camera", "source", "class"
    return {
        (each.name, *(each.labels[key] for key in order if key in each.labels)): each.value
        for family in families
        for each in family.samples
    }


def test_today_is_the_sites_day_and_stands_against_the_thresholds(site):
    trap = source(site, "trap")
    assert trap["today"] == {"whitefly": 3, "thrips": 1}
    assert [(each["value"], each["limit"]) for each in trap["thresholds"]] == [(3, 3)]
    assert (trap["card"]["total"], trap["card"]["undated"]) == (5, 1)
    assert trap["last_seen"] == "2026-06-15T12:29:00+12:00"


def test_a_gap_is_null_and_an_empty_day_is_zero(site):
    counts = site.http.get("/api/counts", params={"source": "trap", "days": 5}).json()
    assert [start[:10] for start in counts["starts"]] == [f"2026-06-{day}" for day in range(11, 16)]
    assert {each["class"]: each["count"] for each in counts["series"]} == {
        "whitefly": [1, 0, None, None, 3],
        "thrips": [0, 0, None, None, 1],
    }


def test_verdicts_change_the_counts_and_can_be_undone(site):
    first, second, *_ = site.catches
    site.http.post(f"/api/catches/{first}", json={"verdict": "rejected"}).raise_for_status()
    site.http.post(
        f"/api/catches/{second}", json={"verdict": "relabelled", "class": "aphid"}
    ).raise_for_status()
    assert source(site, "trap")["today"] == {"whitefly": 1, "thrips": 1, "aphid": 1}
    (aphid,) = site.http.get("/api/catches", params={"class": "aphid"}).json()
    assert (aphid["id"], aphid["model_class"], aphid["verdict"]) == (second, "whitefly", "relabelled")
    site.http.post(f"/api/catches/{first}", json={"verdict": "undone"}).raise_for_status()
    assert source(site, "trap")["today"]["whitefly"] == 2


def test_the_gallery_comes_in_pages_with_crops(site):
    first = site.http.get("/api/catches", params={"source": "trap", "limit": 3}).json()
    rest = site.http.get("/api/catches", params={"source": "trap", "after": first[-1]["id"]}).json()
    assert [each["id"] for each in first + rest][:4] == site.catches[::-1]
    assert [each["crop"] for each in rest] == [True, False]
    assert site.http.get(f"/api/catches/{rest[0]['id']}/crop").content == jpeg(card([(12, 12)], (32, 32)))
    assert site.http.get(f"/api/catches/{rest[1]['id']}/crop").status_code == 404


def test_a_card_change_and_regions_reach_the_store(site):
    assert site.http.post("/api/card", json={}).json()["source"] == "trap"
    assert len(standing(site.store, ["card changed"])) == 1
    regions = {"zones": [], "lines": [{"name": "gate", "start": [0.5, 0.0], "end": [0.5, 1.0]}]}
    assert site.http.post("/api/regions", json={"source": "hive", "regions": regions}).json() == regions
    assert regions_of(site.store, "hive").lines[0].name == "gate"
    assert site.http.post("/api/regions", json={"source": "hive", "regions": None}).json()["lines"] == []


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("counts?by=month", None, 400, "by: "),
        ("counts?days=99999", None, 400, "days: "),
        ("counts?until=0001-01-01", None, 400, "until: "),
        ("counts?sorce=trap", None, 400, "sorce: "),
        ("counts.csv?source=trapp", None, 404, "/api/overview"),
        ("catches?after=99999999999999999999999", None, 400, "after: "),
        ("catches/one/crop", None, 400, "id: "),
        ("picture?source=hive", None, 404, "no picture"),
        ("catches/999", '{"verdict": "rejected"}', 400, "no catch"),
        ("catches/12", '{"verdict": "relabelled"}', 400, "label"),
        ("catches/12", '{"verdict": "relabelled", "class": " "}', 400, "class: "),
        ("card", '{"source": "hive"}', 400, "no trap"),
        ("card", "[1", 400, "JSON object"),
        ("card", "7", 400, "JSON object"),
        ("regions", '{"source": "hive", "regions": {"zones": [{"name": "a", "points": []}]}}', 400, "points"),
        ("dataset.zip", None, 400, "nothing has been reviewed"),
        ("catches", '{"ids": [], "verdict": "rejected"}', 400, "ids: "),
        ("undo", '{"step": 7}', 400, "no step"),
        ("photos/999", None, 404, "does not hold"),
        ("photos/12/same-card", "{}", 404, "first photo of a card"),
        ("weeks?weeks=0", None, 400, "weeks: "),
        ("thresholds", '{"threshold": {"count": 5, "camera": "trapp"}}', 404, "/api/overview"),
        ("thresholds", '{"threshold": {"count": 5, "per_day": 1}}', 400, "either"),
        ("treatments", '{"kind": "note"}', 400, "what was done"),
        ("treatments", '{"kind": "spray", "time": "0001-01-01T00:00"}', 400, "out of range"),
        ("shapes", '{"source": "hive"}', 400, "either a zone or a line"),
    ],
)
def test_a_bad_request_is_told_why(site, path, body, status, cause):
    headers = {"Content-Type": "application/json"}
    answer = site.http.request("POST" if body else "GET", f"/api/{path}", content=body, headers=headers)
    assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text


def test_names_stay_text_in_queries_csv_and_metrics(tmp_path):
    with served(tmp_path, trap=AWKWARD, classes=(AWKWARD + "\n", "thrips")) as site:
        asked = {"source": AWKWARD, "class": AWKWARD + "\n"}
        assert len(site.http.get("/api/catches", params=asked).json()) == 4
        text = site.http.get("/api/counts.csv", params={"source": AWKWARD}).content.decode("utf-8-sig")
        rows = list(csv.DictReader(io.StringIO(text, newline="")))
        assert {row["source"] for row in rows} == {f"'{AWKWARD}"}
        assert sum(int(row["count"]) for row in rows) == 5
        assert samples(site)["pestwatch_insects_today", AWKWARD, AWKWARD + "\n"] == 3
        assert "<b id" not in site.http.get("/api/report.html").raise_for_status().text


def test_health_for_probes_and_for_prometheus(site):
    site.camera.counted(seen(0, []), 0.25)
    assert site.http.get("/healthz").status_code == 200
    site.faults["disk"] = "the disk is full"
    answer = site.http.get("/healthz")
    assert (answer.status_code, answer.json()["stations"][0]["faults"]) == (503, site.faults)
    found = samples(site)
    assert (found["pestwatch_ok", "north"], found["pestwatch_temperature_celsius", "north"]) == (0, 48.5)
    assert found["pestwatch_latency_p99_seconds", "north", "hive"] == 0.25


def test_a_frame_is_encoded_only_when_watched_and_once_for_all(site):
    renders = []

    def render(size):
        renders.append(size)
        return card([(100, 200)])

    for index in range(5):
        site.camera.counted(seen(index, [(100, 200)], render), 0)
        for path in ("/api/overview", "/api/health", "/metrics"):
            site.http.get(path).raise_for_status()
    assert renders == []
    picture, again = (site.http.get("/api/picture?source=hive").json() for _ in range(2))
    assert (picture, len(renders)) == (again, 1)
    assert picture["detections"] == [{"class": "whitefly", "xyxy": [100, 200, 108, 208]}]
    image = cv2.imdecode(np.frombuffer(base64.b64decode(picture["jpeg"]), np.uint8), cv2.IMREAD_GRAYSCALE)
    assert image[204, 104] < 50 < image[100, 100]
    unless = {"source": "hive", "unless": picture["version"]}
    assert site.http.get("/api/picture", params=unless).status_code == 204


def test_a_stalled_viewer_holds_up_neither_the_camera_nor_other_viewers(site):
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    site.camera.counted(seen(0, [], lambda _: noise), 0)
    with socket.create_connection(("127.0.0.1", site.http.base_url.port)) as stalled:
        stalled.sendall(
            b"GET /api/picture?source=hive HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100
        )  # never read
        wait_until(lambda: samples(site)["pestwatch_live_frames_encoded_total",])
        counting = threading.Thread(
            target=lambda: [site.camera.counted(seen(n, [(n, n)]), 0) for n in range(100)]
        )
        counting.start()
        counting.join(60)
        wait_until(lambda: site.http.get("/api/picture?source=hive").json()["time"].endswith("31:39+12:00"))


def test_with_no_camera_the_picture_is_the_last_photo_kept(site):
    site.http.post(f"/api/catches/{site.catches[0]}", json={"verdict": "rejected"})
    found = site.http.get("/api/picture?source=trap").json()["detections"]
    assert [(each["class"], each["xyxy"][0]) for each in found] == [
        ("whitefly", 128),
        ("whitefly", 192),
        ("thrips", 256),
    ]


def test_reviewed_photos_export_as_a_yolo_data_set_split_by_card(site, tmp_path):
    store, (wrong, misnamed, *_) = site.store, site.catches
    for other_card in (1001, 1002):  # only the second is reviewed
        event = Event(store.new_id(), "trap", "catch", NOW, "thrips", 0.9, 0, 0, 8, 8, "", other_card)
        photo = Photo(store.new_id(), "trap", NOW, 640, 480, json.dumps([[event.id, -4, 0, 64, 48]]))
        store.commit(Batch([event, photo], photos={photo.id: jpeg(card([]))}))
    site.http.post(f"/api/catches/{event.id}", json={"verdict": "confirmed"})
    site.http.post(f"/api/catches/{wrong}", json={"verdict": "rejected"})
    site.http.post(f"/api/catches/{misnamed}", json={"verdict": "relabelled", "class": "no"})
    folder = tmp_path / "set"
    zipfile.ZipFile(io.BytesIO(site.http.get("/api/dataset.zip").content)).extractall(folder)

    description = yaml.safe_load((folder / "data.yaml").read_text())
    assert description == {
        "train": "images/train",
        "val": "images/val",
        "names": ["whitefly", "thrips", "no"],
    }
    (train,), (val,) = (list((folder / "labels" / split).iterdir()) for split in ("train", "val"))
    expected = [
        [label, (64 * n + 4) / 640, (48 * n + 4) / 480, 8 / 640, 8 / 480]
        for n, label in ((2, 2), (3, 0), (4, 1))
    ]
    assert np.loadtxt(train) == pytest.approx(np.array(expected), abs=1e-6)
    assert np.loadtxt(val).tolist() == [1, 0.05, 0.05, 0.1, 0.1]
    assert cv2.imread(str(folder / "images" / "train" / f"{train.stem}.jpg")).shape == (480, 640, 3)
    origins = csv.DictReader((folder / "boxes.csv").read_text("utf-8-sig").splitlines())
    assert [(row["line"], row["class"], row["named_by"]) for row in origins if "train" in row["image"]] == [
        ("1", "no", "user"),
        ("2", "whitefly", "model"),
        ("3", "thrips", "model"),
    ]


def exported(site):
    archive = zipfile.ZipFile(io.BytesIO(site.http.get("/api/dataset.zip").raise_for_status().content))
    verdicts = csv.DictReader(io.StringIO(archive.read("verdicts.csv").decode("utf-8-sig")))
    return archive, {int(row["id"]): row for row in verdicts}


def labels_of(archive, image):
    return np.loadtxt(
        io.BytesIO(archive.read(image.replace("images/", "labels/").replace(".jpg", ".txt"))), ndmin=2
    )


@pytest.mark.parametrize(
    "box", [(300, 200, 320, 210), (2, 3, 22, 13), (100, 50, 400, 300), (600, 100, 640, 300)]
)
def test_a_verdict_with_no_photo_is_exported_on_its_crop_and_one_with_no_crop_is_listed(site, box):
    image = np.full((480, 640, 3), 255, np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 0
    visit = Event(site.store.new_id(), "hive", "visit", NOW, "thrips", 0.9, *box, "")
    site.store.commit(
        Batch([visit], crops={visit.id: crop_jpeg(Frame("hive", 0, NOW, Picture.of(image)), box)})
    )
    bare = site.http.get("/api/catches?source=trap").json()[-1]["id"]
    site.http.post("/api/catches", json={"ids": [visit.id, bare], "verdict": "relabelled", "class": AWKWARD})

    archive, verdicts = exported(site)
    assert {number: (row["class"], bool(row["image"])) for number, row in verdicts.items()} == {
        visit.id: (f"'{AWKWARD}", True),
        bare: (f"'{AWKWARD}", False),
    }
    name, description = verdicts[visit.id]["image"], yaml.safe_load(archive.read("data.yaml"))
    assert name.startswith(description["train"])
    dark = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_GRAYSCALE) < 128
    left, top, width, height = cv2.boundingRect(dark.astype(np.uint8))
    ((number, *place),) = labels_of(archive, name)
    assert description["names"][int(number)] == AWKWARD
    expected = left + width / 2, top + height / 2, width, height
    assert np.multiply(place, dark.shape[::-1] * 2) == pytest.approx(expected, abs=1.5)


def test_an_undo_restores_the_name_and_names_differing_in_case_are_one(site):
    first, second, *_ = site.catches

    def say(catch, verdict, name=None):
        return site.http.post(f"/api/catches/{catch}", json={"verdict": verdict, "class": name}).json()

    say(first, "relabelled", "Fungus gnat")
    say(second, "relabelled", "fungus  gnat")
    say(second, "confirmed")
    site.http.post("/api/undo", json=say(first, "rejected")).raise_for_status()
    assert source(site, "trap")["today"] == {"whitefly": 1, "thrips": 1, "Fungus gnat": 2}
    assert site.http.get("/api/review?source=trap").json() | {"cards": []} == {
        "reviewed": 2,
        "total": 5,
        "cards": [],
    }
    assert len(site.http.get("/api/catches?source=trap&unreviewed=true").json()) == 3


def test_the_least_certain_come_first_in_pages(site):
    scores = np.random.default_rng(0).integers(30, 34, 20) / 100
    events = [
        Event(site.store.new_id(), "hive", "visit", NOW, "moth", score, 0, 0, 8, 8, "") for score in scores
    ]
    site.store.commit(Batch(events))
    found, asked = [], {"class": "Moth", "order": "uncertain", "limit": 7}
    while page := site.http.get("/api/catches", params=asked).json():
        found += page
        asked["after"] = page[-1]["id"]
    assert [(each["score"], each["id"]) for each in found] == sorted((each.score, each.id) for each in events)


def test_a_photo_is_sent_once_to_a_browser_that_has_it(site):
    path = f"/api/photos/{site.http.get(f'/api/catches/{site.catches[0]}/photo').json()['id']}/image"
    first = site.http.get(path)
    assert cv2.imdecode(np.frombuffer(first.content, np.uint8), cv2.IMREAD_COLOR).shape == (480, 640, 3)
    assert site.http.get(path, headers={"If-None-Match": first.headers["etag"]}).status_code == 304


def zone(name):
    return {"name": name, "points": [[0.1, 0.1], [0.5, 0.1], [0.3, 0.5]]}


def test_shapes_saved_at_once_from_several_browsers_are_all_kept(site):
    def save(number):
        return site.http.post(
            "/api/shapes", json={"source": "hive", "zone": zone(f"zone {number}")}
        ).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(save, [*range(8), 7])) == [200] * 8 + [400]
    assert len(regions_of(site.store, "hive").zones) == 8


def test_a_shape_added_to_the_settings_counts_whatever_was_drawn_or_removed_before(site):
    def counting():
        return [each.name for each in regions_of(site.store, "hive").zones]

    site.store.set_note("regions", {"zones": [zone("old")]}, "hive")
    site.http.post("/api/shapes", json={"source": "hive", "zone": zone("drawn")})
    for name in ("old", "drawn"):
        site.http.delete("/api/shapes", params={"source": "hive", "name": name}).raise_for_status()
    site.store.set_note("regions", {"zones": [zone("old"), zone("new")]}, "hive")
    assert counting() == ["new"]
    shapes = site.http.get("/api/shapes?source=hive").json()
    assert [(each["shape"]["name"], each["counts"], each["count"]["all"]) for each in shapes["shapes"]] == [
        ("new", True, 0),
        ("old", False, 0),
    ]
    assert shapes["names_used"] == ["drawn", "new", "old"]
    site.http.post("/api/shapes", json={"source": "hive", "zone": zone("old")})
    assert counting() == ["old", "new"]

    site.store.set_note("drawn regions", {"zones": [zone("of version 1")], "lines": []}, "hive")
    assert counting() == ["of version 1"]


def test_a_step_about_several_sources_is_listed_at_each_and_undone_whole(site):
    ids = [site.catches[0], site.http.get("/api/catches?source=hive").json()[0]["id"]]
    step = site.http.post("/api/catches", json={"ids": ids, "verdict": "rejected"}).json()["step"]
    for name in ("trap", "hive"):
        (listed,) = site.http.get("/api/steps", params={"source": name}).json()
        assert (listed["step"], listed["source"], listed["description"]) == (step, None, "Rejected 2 insects")
    site.http.post("/api/undo", json={"step": step})
    assert (site.http.get("/api/steps").json(), site.http.get("/api/review").json()["reviewed"]) == ([], 0)
