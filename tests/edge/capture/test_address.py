import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pestwatch.edge import PestwatchError
from pestwatch.edge.capture import address as addresses
from pestwatch.edge.capture.address import Address, name_in_version_1, redact, source_name
from pestwatch.edge.capture.photo import read_photo
from pestwatch.edge.capture.sources import open_source


def untagged(text):
    return re.sub(r"#[\da-f]{6}", "", text)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://cam:554/Streaming/Channels/101", "rtsp://cam:554/Streaming/Channels/101"),
        (
            "rtsp://[::1]/cam/realmonitor?channel=1&subtype=0",
            "rtsp://[::1]/cam/realmonitor?channel=1&subtype=0",
        ),
        ("csi://0?3280x2464@21", "csi://0?3280x2464@21"),
        ("rtsp://u:SE@C%21/R ET@cam:554/live", "rtsp://***@cam:554/live"),
        ("rtsp://me@farm.example:SECRET@cam/live", "rtsp://***@cam/live"),
        ("rtsp:/u:SECRET@cam", "rtsp:/***@cam"),
        ("http://SECRET@cam/", "http://***@cam/"),
        ("http://cam/video?u=admin&p=SECRET", "http://cam/video?***"),
        ("http://cam/video?channel=2&password=x&SECRET", "http://cam/video?channel=2&***"),
        ("http://cam/video#SECRET", "http://cam/***"),
        ("rtsps://cam:7441/SECRET?enableSrtp", "rtsps://cam:7441/***"),
        ("rtsp://cam/live/4711", "rtsp://cam/live/***"),
        ("rtsp://cam/user=admin_password=SECRET_channel=1", "rtsp://cam/***"),
        ("http://10.0.0.9:81/video?p=SEC@RET", "http://10.0.0.9:81/video?***"),
        ("http://cam:81/video?p=SEC@RET", "http://***"),
        ("rtsp://j.doe:4711/SECRET@cam/live", "rtsp://***"),
        ("tgram://SECRET/live", "tgram://***"),
        ("rtsp://admin:SECRET/live", "rtsp://***"),
    ],
)
def test_only_what_is_known_to_be_safe_is_shown(address, shown):
    name = source_name(address)
    assert untagged(name) == shown
    assert source_name(name) == name
    for text in (address, name):
        assert redact(f"camera {text}: it is away") == f"camera {name}: it is away"


@pytest.mark.parametrize(
    "text",
    [
        "photos/card@2x.jpg",
        "C:/traps/north?/*.jpg",
        "trap 1: 12:30",
        "open http://127.0.0.1:8765/ or see https://example.org/docs/start.html",
        "give one such as ntfys://host/topic or mailtos://user:password@host",
        "use rtsp://, http:// or csi://",
        "give mqtts://host[:port], or mqtt://host[:port] for no TLS",
        'run: pip install "pestwatch[train] @ git+https://example.org/pestwatch.git@v1"',
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "typed", ["admin:SECRET@cam:554/x", "/site/admin:SECRET@cam", "cam/video?p=SECRET", "rtps://u:SECRET@cam"]
)
def test_a_mistyped_address_is_not_echoed(typed):
    with pytest.raises(PestwatchError) as raised:
        open_source(typed)
    assert "SECRET" not in str(raised.value)


def test_an_address_given_as_a_photo_is_not_echoed():
    with pytest.raises(PestwatchError, match=r"^http:/\*\*\*@cam/snapshot.jpg#\w+ cannot be read"):
        read_photo(Path("http://u:SECRET@cam/snapshot.jpg"))


def test_any_secret_stays_hidden_wherever_it_is(monkeypatch):
    monkeypatch.setattr(addresses, "_tag", lambda _: "000000")
    places = [
        "u:{}@cam.local/live",
        "{}@10.0.0.9/",
        "cam.local/{}",
        "u:p@cam.local/live?p={}",
        "cam:81/?a=1&{}",
    ]

    @settings(max_examples=300, derandomize=True, deadline=None)
    @given(st.text("Q@:/?#&=%* ", max_size=8), st.sampled_from(places))
    def check(marks, place):
        if place.startswith("{}"):  # a slash there would make a host of it
            marks = marks.replace("/", "")
        name = source_name("http://" + place.format(f"Q{marks}Q"))
        assert "Q" not in name and source_name(name) == redact(name) == name

    check()


def test_cameras_that_differ_in_a_hidden_part_have_different_names():
    forms = ["http://{}@cam/", "http://cam/?token={}", "rtsp://cam/{}", "rtsp://cam/user=u_password=p_id={}"]
    assert len({source_name(form.format(part)) for form in forms for part in ("north", "south")}) == 8


@pytest.mark.parametrize(
    ("address", "stored"),
    [
        ("rtsp://admin:p@ss/word@cam.local/door", "rtsp://admin:***@cam.local/door"),
        ("http://cam/door?user=a&pwd=SECRET&x=1", "http://cam/door?user=a&pwd=***&x=1"),
        ("http://cam/door?u=a&p=SECRET", "http://cam/door?u=a&p=SECRET"),
        ("RTSP://cam/door", "RTSP://cam/door"),
    ],
)
def test_a_name_that_version_1_stored_becomes_todays(address, stored):
    assert name_in_version_1(address) == stored
    assert source_name(stored) == source_name(address)


def test_a_name_never_changes_since_stores_keep_history_under_it():
    assert source_name("rtsp://admin:any@cam/door") == "rtsp://***@cam/***#9aab8c"


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("rtsp://cam.example:554/a@b", "rtsp://cam.example:554/a@b"),
        ("http://u:p@10.0.0.9/?mail=a@b", "http://u:p@10.0.0.9/?mail=a@b"),
        ("RTSP://me@farm:12/3?#@cam/x", "rtsp://me%40farm:12%2F3%3F%23@cam/x"),
        ("rtsp://admin:123/4@cam/x", "rtsp://admin:123%2F4@cam/x"),
    ],
)
def test_a_password_is_escaped_but_an_at_sign_in_the_path_is_not(typed, url):
    assert Address.parse(typed).url == url
