"""Publishers and collectors, each on a thread."""

import threading
from contextlib import contextmanager

from served import NOW

from pestwatch.edge.core.faults import Faults
from pestwatch.edge.fleet.collector import Collector
from pestwatch.edge.fleet.publisher import Publisher
from pestwatch.edge.fleet.settings import Mqtt
from pestwatch.edge.output.camera_status import CameraStatus
from pestwatch.edge.reports.tally import site_zone, tally


@contextmanager
def running(service):
    stopping = threading.Event()
    thread = threading.Thread(target=service.run, args=(stopping,))
    thread.start()
    try:
        yield service
    finally:
        stopping.set()
        thread.join()


def health():
    sizes = dict.fromkeys(("uptime_seconds", "temperature_c", "disk_free_bytes", "store_bytes"), 1)
    cameras = [CameraStatus(name, "trap").snapshot() for name in ("trap", "hive")]
    return {"time": NOW, "ok": True, "engine": "openvino", "faults": {}, "cameras": cameras, **sizes}


def publishing(store, broker, name="north", faults=None, **settings):
    mqtt = Mqtt(broker=broker.url, send_every="0.1s", **settings)
    return running(Publisher(store, name, mqtt, health, faults or Faults()))


def collecting(store, broker, **settings):
    store.set_note("timezone", "Pacific/Auckland")
    return running(Collector(store, Mqtt(broker=broker.url, **settings)))


def agree(central, station, name="north"):
    expected = [
        {**row, "source": f"{name}/{row['source']}"} for row in tally(station, zone=site_zone(central)).rows()
    ]
    return expected == [row for row in tally(central).rows() if row["source"].startswith(f"{name}/")]
