import re
from pathlib import Path

import pytest

from pestwatch import configs
from pestwatch.edge import PestwatchError
from pestwatch.edge.app.settings_file import load_settings
from pestwatch.edge.reports.periods import time_zone
from pestwatch.edge.station.settings import Camera

STATION = """\
name: 010
timezone: Europe/Madrid
tile: Off
store: counts
conf: {whitefly: 0.4}
cameras:
  - &door
    name: no
    source: rtsp://admin:${CAMERA_PASSWORD}@127.0.0.1/1
    hours: 20:30-6:00
    interval:
  - <<: *door
    name: piège
    source: photos/north
    watch: yes
    interval: 1.5 hours
thresholds:
  - {class: whitefly, per_day: 5, window: 7d}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", "s3cret: #${X}")

    def load(text, encoding="utf-8"):
        (path := tmp_path / "station.yaml").write_bytes(text.encode(encoding))
        return load_settings(path)

    return load


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_values_mean_what_they_say(load, tmp_path, encoding, newline):
    settings = load(STATION.replace("\n", newline), encoding)
    door, trap = settings.cameras
    assert (settings.name, settings.tile, settings.store) == ("010", "off", tmp_path / "counts")
    assert (door.name, door.source, door.interval) == ("no", "rtsp://admin:s3cret: #${X}@127.0.0.1/1", None)
    assert (trap.name, trap.source, trap.watch) == ("piège", str(tmp_path / "photos/north"), True)
    assert (trap.interval, trap.hours, settings.thresholds[0].window) == (5400, (1230, 360), 7 * 86400)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("timezone:", "timzone:", "line 2: timzone: unknown key; did you mean 'timezone'?"),
        (
            "source: photos",
            "sourse: photos",
            "line 14: cameras[2].sourse: unknown key; did you mean 'source'?",
        ),
        (
            "interval:\n",
            "intervall:\n",
            "line 11: cameras[1].intervall: unknown key; did you mean 'interval'?",
        ),
        ("{class:", "{clas:", "line 18: thresholds[1].clas: unknown key; did you mean 'class'?"),
        (
            "watch: yes",
            "count: vists",
            "line 15: cameras[2].count: unknown value 'vists'; did you mean 'visits'?",
        ),
        (
            "Europe/Madrid",
            "Madrid",
            "line 2: timezone: 'Madrid' is no time zone; give one such as Europe/Madrid",
        ),
        ("window: 7d", "window: 7", "line 18: thresholds[1].window: '7' is no duration"),
        ("per_day: 5", "per_day: nan", "line 18: thresholds[1].per_day: it should be a finite number"),
        ("per_day: 5", "per_day: 5, count: 3", "line 18: thresholds[1]: give either count or per_day"),
        ("0.4}", "40}", "line 5: conf: it should be less than or equal to 1"),
        ("tile: Off", "tile: of", "line 3: tile: unknown value 'of'; did you mean 'off'?"),
        ("20:30-6:00", "20:30-25:00", "line 10: cameras[1].hours: '20:30-25:00' is no span of the day"),
        ("name: piège", "name: no", "two cameras are called 'no'"),
        ("store: counts", "store: a\nstore: b", "line 5: store is given twice"),
        ("CAMERA_PASSWORD", "UNSET_PASSWORD", "line 9: the environment has no UNSET_PASSWORD"),
        ("    hours", "\thours", "indent with spaces"),
        ("source: rtsp://admin:${CAMERA_PASSWORD}", "source: rtsp://admin:s3cret: x", "line 9: "),
        (
            "watch: yes",
            "zones: [{name: a, pints: []}]",
            "cameras[2].zones[1].pints: unknown key; did you mean 'points'?",
        ),
        (STATION, "", "line 1: cameras: this is needed"),
        (
            STATION,
            f"```yaml\n{STATION}```",
            "line 1: this cannot be read as YAML; remove any line of backticks",
        ),
        (STATION, "just words", "it should be lines of `key: value`"),
        (STATION, "a: &a [*a]", "nested too deeply"),
        (STATION, "#" * 300_000, "is over 256 kB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_place(load, right, wrong, message):
    with pytest.raises(PestwatchError) as raised:
        load(STATION.replace(right, wrong))
    assert (
        message in str(raised.value) and "s3cret" not in str(raised.value) and "\n" not in str(raised.value)
    )


MQTT = "cameras: [{source: '0'}]\nmqtt:\n  broker: mqtts://127.0.0.1\n  username: me\n  password: %s\n"


@pytest.mark.parametrize(
    "typed",
    [
        "*XQZ",
        "!XQZ",
        "!!XQZ",
        "!X!QZ",
        "&XQZ",
        "&XQ Z",
        "! XQZ",
        "#XQZ",
        "XQ #Z",
        "@XQZ",
        "|XQZ",
        "%XQZ",
        "{XQZ}",
        "[XQZ]",
        "XQ: Z",
    ],
)
def test_a_password_that_yaml_would_change_is_refused_unseen_and_works_in_quotes(load, typed):
    with pytest.raises(PestwatchError, match="line 5") as raised:
        load(MQTT % typed)
    assert not set("XQZ") & set(str(raised.value).partition("line 5")[2])
    assert load(MQTT % f"'{typed}'  #mine").mqtt.password.get_secret_value() == typed


@pytest.mark.parametrize("section", ["{token:XQZXQZXQZ}", "{token: abcdefgh,XQZ}"])
def test_a_piece_of_a_password_is_not_echoed_as_a_key(load, section):
    with pytest.raises(PestwatchError, match="line 19: a key has no value") as raised:
        load(f"{STATION}dashboard: {section}")
    assert "XQZ" not in str(raised.value)


def test_no_break_spaces_are_spaces_but_in_quotes_paths_and_passwords(load):
    assert load(STATION.replace(" ", "\xa0").replace("\n", "\xa0\n")) == load(STATION)
    settings = load((MQTT % "a\xa0b  # mine").replace("'0'", "9\u202fPM.mp4, name: 'N\xa01'"))
    assert settings.mqtt.password.get_secret_value() == "a\xa0b"
    assert settings.cameras[0].source.endswith("9\u202fPM.mp4") and settings.cameras[0].name == "N\xa01"


def test_hours_may_span_midnight_and_follow_the_sites_clock():
    camera, june = Camera(source="0", hours="20:30-06:00"), 1_780_272_000  # midnight UTC, 02:00 in Madrid
    works = [camera.works_at(june + 3600 * hour, time_zone("Europe/Madrid")) for hour in range(24)]
    assert works == [True] * 4 + [False] * 15 + [True] * 5


@pytest.mark.parametrize(
    "path", sorted(Path(configs.__file__).with_name("stations").glob("*.yaml")), ids=lambda path: path.stem
)
def test_the_examples_load(path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", path.read_text()):
        monkeypatch.setenv(name, "a-long-enough-secret")
    assert load_settings(path).cameras
