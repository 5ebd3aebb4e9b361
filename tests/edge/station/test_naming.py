import json
from contextlib import closing

import numpy as np
import pytest
from bugs import bug_card, crop_folder, pin_model, smeared
from stations import JUNE, records, run, station

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.app.copies import AnnotatedCopies
from pestwatch.edge.app.services import services
from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.naming import namer
from pestwatch.edge.naming.features import embed
from pestwatch.edge.naming.folder import examples_in
from pestwatch.edge.naming.names_file import save_names
from pestwatch.edge.output import annotated
from pestwatch.edge.store import embedding
from pestwatch.edge.store.learning import Learner
from pestwatch.edge.store.lessons import give_names
from pestwatch.edge.store.records import Alert, Event, Look
from pestwatch.edge.store.store import Store


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    save_names(examples_in(crop_folder(folder / "crops", {"moth": 8, "beetle": 8})), folder / "my.names")
    return Detector(pin_model(folder / "pins.onnx"), scale=1, names=folder / "my.names")


CARD = bug_card(["moth", "beetle", "moth", "seed"], 7, columns=5, pins=True)[0]
NAMES = ["beetle", "insect", "moth", "moth"]


def count(store, detector, mode, pictures=(CARD,) * 12, save=None, **settings):
    seconds = 600 if mode == "trap" else 0.2
    frames = [
        Frame("camera", n, JUNE + n * seconds, Picture.of(np.roll(image, 2 * n, axis=1)), live=True)
        for n, image in enumerate(pictures)
    ]
    running = station(store, frames=frames, camera={"count": mode}, own_detector=detector, **settings)
    running.on_result = save
    with running, services(running, running.settings, None):
        running.run()


@pytest.fixture
def embedded(monkeypatch):
    crops = []
    monkeypatch.setattr(embedding, "embed", lambda some, sides: crops.extend(some) or embed(some, sides))
    return crops


@pytest.mark.parametrize("mode", ["trap", "visits"])
def test_an_insect_is_named_from_its_clearest_sighting(tmp_path, detector, mode, embedded):
    count(tmp_path / "blurred", detector, mode, [smeared(CARD)] * 6)
    assert [event.name for event in records(tmp_path / "blurred", Event)] == ["insect"] * 4
    embedded.clear()
    count(tmp_path / "once clear", detector, mode, [smeared(CARD)] * 6 + [CARD] * 3 + [smeared(CARD)] * 6)
    assert sorted(event.name for event in records(tmp_path / "once clear", Event)) == NAMES
    assert len(embedded) <= 2 * 4 and len(list(tmp_path.glob("once clear/crops/*/*"))) == 4


def test_names_that_are_taught_afterwards_get_that_sighting_too(tmp_path, detector, embedded):
    count(tmp_path, detector.without_names(), "visits", [smeared(CARD)] * 6 + [CARD] * 3)
    assert not embedded
    with Store(tmp_path) as store:
        give_names(store, detector.namer.examples)
        Learner(store).catch_up()
    assert sorted(event.name for event in records(tmp_path, Event)) == NAMES and len(embedded) == 4


@pytest.mark.parametrize("mode", ["trap", "visits"])
def test_no_threshold_sees_an_insect_before_it_is_named(tmp_path, detector, mode):
    count(tmp_path, detector, mode, [CARD] * 6, thresholds=[{"class": "insect", "count": 2}])
    assert len(records(tmp_path, Event)) == 4 and not records(tmp_path, Alert, "kind = 'threshold'")


@pytest.mark.parametrize("mode", ["trap", "visits"])
def test_saved_copies_show_the_taught_names(tmp_path, detector, mode, monkeypatch):
    drawn = []

    def annotate(image, found, classes, _):
        drawn.append(sorted(classes[number] for number in found.class_id))
        return image

    monkeypatch.setattr(annotated, "annotate", annotate)
    with closing(AnnotatedCopies(tmp_path / "saved", ["insect"], False)) as copies:
        count(tmp_path / "store", detector, mode, [CARD] * 8, copies.write)
    assert drawn[-1] == NAMES


def test_counting_goes_on_when_naming_fails(tmp_path, detector, monkeypatch):
    monkeypatch.setattr(embedding, "embed", None)
    frames = [Frame("camera", 0, JUNE, Picture.of(CARD), live=True)]
    run(tmp_path, frames=frames, camera={"count": "trap"}, own_detector=detector)
    assert [event.name for event in records(tmp_path, Event)] == ["insect"] * 4


def test_a_visit_is_named_from_its_crop_and_a_threshold_goes_by_that_name(tmp_path, detector, monkeypatch):
    monkeypatch.setattr(namer, "embed", None)  # no frame may need it
    count(
        tmp_path, detector, "visits", thresholds=[{"class": name, "count": 2} for name in ("moth", "beetle")]
    )
    assert sorted(event.name for event in records(tmp_path, Event)) == NAMES
    (alert,) = records(tmp_path, Alert, "kind = 'threshold'")
    assert "moth" in alert.message


def test_what_is_present_is_counted_by_name(tmp_path, detector):
    count(tmp_path, detector, "present")
    counts = json.loads(records(tmp_path, Look, "counts IS NOT NULL")[-1].counts)
    assert {name: number for _, name, number in counts} == {"moth": 2, "beetle": 1, "insect": 1}


def test_a_threshold_on_a_name_that_was_not_taught_is_refused(tmp_path, detector):
    with pytest.raises(PestwatchError, match="did you mean 'beetle'"):
        count(tmp_path, detector, "visits", thresholds=[{"class": "beetles", "count": 2}])
