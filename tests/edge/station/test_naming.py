import json

import numpy as np
import pytest
from bugs import bug_card, crop_folder, pin_model
from stations import JUNE, records, station

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.app.services import services
from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.naming import namer
from pestwatch.edge.naming.folder import examples_in
from pestwatch.edge.naming.names_file import save_names
from pestwatch.edge.store.records import Alert, Event, Look


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    save_names(examples_in(crop_folder(folder / "crops", {"moth": 8, "beetle": 8})), folder / "my.names")
    return Detector(pin_model(folder / "pins.onnx"), scale=1, names=folder / "my.names")


def count(store, detector, mode, **settings):
    image = bug_card(["moth", "beetle", "moth", "seed"], 7, columns=5, pins=True)[0]
    frames = [
        Frame("camera", n, JUNE + n / 5, Picture.of(np.roll(image, 2 * n, axis=1)), live=True)
        for n in range(12)
    ]
    running = station(store, frames=frames, camera={"count": mode}, own_detector=detector, **settings)
    with running, services(running, running.settings, None):
        running.run()


def test_a_visit_is_named_from_its_crop_and_a_threshold_goes_by_that_name(tmp_path, detector, monkeypatch):
    monkeypatch.setattr(namer, "embed", None)  # no frame may need it
    count(
        tmp_path, detector, "visits", thresholds=[{"class": name, "count": 2} for name in ("moth", "beetle")]
    )
    assert sorted(event.name for event in records(tmp_path, Event)) == ["beetle", "insect", "moth", "moth"]
    (alert,) = records(tmp_path, Alert, "kind = 'threshold'")
    assert "moth" in alert.message


def test_what_is_present_is_counted_by_name(tmp_path, detector):
    count(tmp_path, detector, "present")
    counts = json.loads(records(tmp_path, Look, "counts IS NOT NULL")[-1].counts)
    assert {name: number for _, name, number in counts} == {"moth": 2, "beetle": 1, "insect": 1}


def test_a_threshold_on_a_name_that_was_not_taught_is_refused(tmp_path, detector):
    with pytest.raises(PestwatchError, match="did you mean 'beetle'"):
        count(tmp_path, detector, "visits", thresholds=[{"class": "beetles", "count": 2}])
