"""Stations and a collector, through a real Mosquitto."""

import json
import os
import time
from contextlib import contextmanager

import pytest
from fleets import agree, collecting, publishing
from mosquitto import Mosquitto, certificate
from paho.mqtt import publish
from paho.mqtt.client import CallbackAPIVersion, Client
from rtsp import wait_until
from served import AWKWARD, NOW, fill

from pestwatch.benchmarks.fleet import exactly_once
from pestwatch.edge.core.errors import PestwatchError
from pestwatch.edge.core.faults import Faults
from pestwatch.edge.dashboard.overview import Asked, overview
from pestwatch.edge.dashboard.site import Site
from pestwatch.edge.fleet.collector import Collector
from pestwatch.edge.fleet.notices import Notices
from pestwatch.edge.fleet.settings import Mqtt
from pestwatch.edge.reports.summary import treatments_in
from pestwatch.edge.reports.tally import tally
from pestwatch.edge.reports.thresholds import Threshold, add_threshold
from pestwatch.edge.store.records import Alert, Batch, Event, Statement
from pestwatch.edge.store.review import correct
from pestwatch.edge.store.statements import state


def catch(store, count):
    events = [
        Event(store.new_id(), "trap", "catch", NOW, "thrips", 0.9, 0, 0, 8, 8, "") for _ in range(count)
    ]
    store.commit(Batch(events))


@contextmanager
def subscribed(broker):
    """Yields the last message on each topic."""
    heard, client = {}, Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: heard.update(
        {message.topic: json.loads(message.payload)}
    )
    client.connect("127.0.0.1", broker.port)
    client.subscribe("pestwatch/#", qos=1)
    client.loop_start()
    yield heard
    client.disconnect()
    client.loop_stop()


def test_counts_corrections_alerts_and_health_arrive_through_a_broker_restart(stores, broker):
    station, central, faults = stores("station"), stores("central"), Faults()
    catches = fill(station)
    with publishing(station, broker, faults=faults), collecting(central, broker) as collector:
        wait_until(lambda: agree(central, station) and collector.stations())
        broker.stop()
        catch(station, 450)
        correct(station, catches[3], "rejected")
        assert "no count is lost" in wait_until(faults.current)["broker"]
        broker.start()
        wait_until(lambda: agree(central, station) and not faults.current())
        shown = overview(Site(central, "all", clock=lambda: NOW), Asked())
    (trap,) = (each for each in shown["sources"] if each["mode"] == "trap")
    assert (trap["name"], trap["today"]) == ("north/trap", {"whitefly": 3, "thrips": 450})
    assert [(each["value"], each["limit"]) for each in trap["thresholds"]] == [(3, 3)]
    assert [alert["source"] for alert in shown["alerts"]] == ["north/trap"]


def test_what_a_station_counted_offline_arrives_after_its_restart(stores, broker):
    station, central = stores("station"), stores("central")
    fill(station)
    broker.stop()
    for _ in range(3):
        with publishing(station, broker):
            catch(station, 120)
    broker.start()
    with collecting(central, broker), publishing(station, broker):
        wait_until(lambda: agree(central, station))


def test_a_collector_that_was_away_or_is_new_gets_everything_once(stores, broker):
    station, central, second = stores("station"), stores("central"), stores("second")
    fill(station)
    with publishing(station, broker):
        with collecting(central, broker):
            wait_until(lambda: agree(central, station))
        catch(station, 250)
        # The new one has the whole history sent again, and the first hears that too.
        with collecting(second, broker):
            wait_until(lambda: agree(second, station))
        with collecting(central, broker), collecting(stores("third"), broker):
            catch(station, 1)
            wait_until(lambda: agree(central, station))
    assert central.query("SELECT count(*) FROM events") == station.query("SELECT count(*) FROM events")


def test_a_collector_whose_store_was_damaged_fills_it_again(stores, broker):
    station, central = stores("station"), stores("central")
    fill(station)
    catch(station, 600)
    with publishing(station, broker):
        with collecting(central, broker):
            wait_until(lambda: agree(central, station))
        central.close()
        os.truncate(central.path, central.path.stat().st_size // 4096 * 3 // 4 * 4096)
        central = stores("central")
        assert not agree(central, station)
        with collecting(central, broker) as collector:
            wait_until(lambda: agree(central, station))
    assert "damaged" in collector.faults.current()["damage"]


def test_two_stations_of_one_awkward_name_are_kept_apart(stores, broker):
    first, second, central, name = stores("first"), stores("second"), stores("central"), f"+/#{AWKWARD}"
    for store in (first, second):
        fill(store)
    catch(second, 7)
    with collecting(central, broker), publishing(first, broker, name):
        wait_until(lambda: agree(central, first, name))
        with publishing(second, broker, name):
            wait_until(lambda: agree(central, second, f"{name}-{second.identity[:6]}"))
    assert agree(central, first, name)


def test_other_subscribers_get_alerts_counts_and_health(stores, broker):
    station = stores("station")
    fill(station)
    with publishing(station, broker), subscribed(broker) as heard:
        counts = wait_until(lambda: heard.get("pestwatch/north/counts"))
        report = wait_until(lambda: heard.get("pestwatch/north/health"))
        station.commit(Batch([Alert(station.new_id(), "trap", NOW, "threshold", "rule", "too many")]))
        alert = wait_until(lambda: heard.get("pestwatch/north/alerts"))
    assert sum(row["count"] for row in counts) == 5
    assert (report["station"], report["ok"]) == ("north", True)
    assert (alert["text"], alert["time"]) == ("too many", "2026-06-15T12:30:00+12:00")


def test_malformed_messages_are_ignored(stores, broker):
    station, central = stores("station"), stores("central")
    fill(station)
    heading = {"origin": "0" * 32, "station": "odd", "after": 0, "upto": 1}
    records = [
        ["sources", {"id": 1, "source": "a", "mode": "trap", "classes": "7"}],
        ["looks", {"id": 1, "source": "a", "time": 1e18}],
        ["notes", {}],
    ]
    payloads = ["{", "[]", *(json.dumps({**heading, "changes": [[1, *record]]}) for record in records)]
    messages = [(f"pestwatch/{number}/changes", payload, 1, True) for number, payload in enumerate(payloads)]
    publish.multiple([*messages, ("pestwatch/odd/health", "{}", 1, True)], "127.0.0.1", broker.port)
    with collecting(central, broker), publishing(station, broker):
        wait_until(lambda: agree(central, station))
    assert central.query("SELECT source FROM sources UNION SELECT source FROM looks") == [
        ("north/hive",),
        ("north/trap",),
    ]


def test_a_silent_station_is_a_fault_even_after_the_collector_restarts(stores, broker):
    station, central = stores("station"), stores("central")
    with collecting(central, broker) as collector, publishing(station, broker, health_every="0.2s"):
        wait_until(lambda: [each for each in collector.stations() if each["ok"]])
    time.sleep(0.7)
    (report,) = Collector(central, Mqtt(broker=broker.url)).stations()
    assert not report["ok"] and "stopped reporting" in report["faults"]["link"]


def test_tls_and_credentials(stores, tmp_path):
    station, central = stores("station"), stores("central")
    fill(station)
    with Mosquitto(tmp_path, login=("farm", "p@ss word")) as broker:
        right = {"username": "farm", "password": "p@ss word", "ca_file": broker.ca_file}
        other_authority = certificate(tmp_path, "other")[0]
        for wrong, cause in (
            ({"password": "wr0ng"}, "not authorized"),
            ({"ca_file": other_authority}, "certificate verify failed"),
            ({"ca_file": None}, "certificate verify failed"),
        ):
            with publishing(station, broker, faults=(faults := Faults()), **right | wrong):
                message = wait_until(faults.current)["broker"]
            assert cause in message and "wr0ng" not in message and "p@ss" not in message
        with collecting(central, broker, **right), publishing(station, broker, **right):
            catch(station, 450)
            wait_until(lambda: agree(central, station))


def test_a_client_certificate(stores, tmp_path):
    station, central, (cert_file, key_file) = (
        stores("station"),
        stores("central"),
        certificate(tmp_path, "own"),
    )
    fill(station)
    with Mosquitto(
        tmp_path, ("farm", "secret"), ["require_certificate true", f"cafile {cert_file}"]
    ) as broker:
        settings = {"username": "farm", "password": "secret", "ca_file": broker.ca_file}
        with pytest.raises(PestwatchError, match="cannot be used for TLS"):
            collecting(central, broker, **settings, cert_file=key_file)
        settings |= {"cert_file": cert_file, "key_file": key_file}
        with collecting(central, broker, **settings), publishing(station, broker, **settings):
            wait_until(lambda: agree(central, station))


def test_a_collector_keeps_out_of_a_stations_store(stores):
    fill(station := stores("station"))
    with pytest.raises(PestwatchError, match="a station's store"):
        Collector(station, Mqtt(broker="mqtt://127.0.0.1"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"broker": "host:1883"}, "mqtts://host"),
        ({"broker": "mqtt://host:port"}, "[Pp]ort"),
        ({"broker": "mqtt://user:pw@host"}, "on their own"),
        ({"broker": "mqtt://host", "ca_file": "ca.pem"}, "for TLS"),
        ({"broker": "mqtt://host", "password": "pw"}, "needs a username"),
        ({"broker": "mqtt://host", "topic": "farm/#"}, "topic"),
    ],
)
def test_senseless_settings_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Mqtt(**settings)


@pytest.mark.parametrize(("stations", "each"), [(4, 100), pytest.param(200, 500, marks=pytest.mark.slow)])
def test_many_stations_arrive_exactly_once_through_a_broker_restart(tmp_path, stations, each):
    result = exactly_once(tmp_path, stations, each)
    assert (result["sent"], result["missing"], result["extra"]) == (stations * each, 0, 0)


def test_the_collector_raises_one_alert_for_each_silence_and_for_its_own_thresholds(stores, broker):
    station, central, sent = stores("station"), stores("central"), []
    fill(station)
    notices = Notices(central, "all", "a phone")

    def kinds():
        notices.send(sent.append)
        return [notice["kind"] for notice in sent]

    add_threshold(central, Threshold(label="thrips", count=1, window="7d"))
    with collecting(central, broker) as collector:
        with publishing(station, broker, health_every="1s"):
            wait_until(lambda: "threshold" in kinds())
        wait_until(lambda: "fault" in kinds())
        assert "north has not reported since" in sent[-1]["text"]
        assert collector.stations()[0]["faults_since"]["link"] < time.time() - 3
        collector.retire("north")
        wait_until(lambda: all(alert.ended for alert in central.records(Alert, "kind = 'fault'")))
    assert kinds() == ["threshold", "fault"] and collector.stations() == []


def test_a_treatment_noted_at_the_collector_survives_those_of_its_stations(stores, broker):
    station, central = stores("station"), stores("central")
    fill(station)
    with collecting(central, broker), publishing(station, broker):
        for count in (2, 4, 6):
            state(central, Statement(kind="release", at=NOW))
            state(station, Statement(kind="spray", at=NOW))
            wait_until(lambda count=count: len(treatments_in(central, tally(central))) == count)
