"""On a made-up clock, with a detector that finds every dark dot."""

from dataclasses import replace

import numpy as np
import pytest
from dots import DOT, card, dot_model
from shapes import write_photo

from pestwatch.edge import Detector
from pestwatch.models.data.photos import LabelledPhoto
from pestwatch.models.training.recipe import Recipe
from pestwatch.models.training.validation import Validator

CORNERS = [(10, 10), (40, 30)]
BOXES = np.array([[x, y, x + DOT, y + DOT] for x, y in CORNERS], np.float32)


class Clock:
    seconds = 0.0

    def __call__(self):
        return self.seconds

    def add(self, seconds):
        self.seconds += seconds


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return Detector(dot_model(tmp_path_factory.mktemp("model") / "dots.onnx", size=64))


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    path = write_photo(tmp_path_factory.mktemp("photo") / "card.png", card(CORNERS, (64, 64)))
    return LabelledPhoto(path, 64, 64, BOXES, ("dot", "dot"))


@pytest.mark.parametrize(
    ("settings", "seconds_a_validation", "validations"),
    [({}, 0.5, 38), ({}, 20, 4), ({"validate_every": 10}, 20, 4), ({"patience": 5}, 20, 40)],
)
def test_validation_takes_a_tenth_of_the_time_unless_told(
    settings, seconds_a_validation, validations, detector, photo
):
    clock, validated = Clock(), []
    validator = Validator([photo], Recipe(architecture="ranger", **settings), clock)
    for epoch in range(1, 41):
        clock.add(11)
        if validator.is_due(epoch, epoch / 40):
            validator.score(detector, lambda: clock.add(seconds_a_validation))
            validated.append(epoch)
    assert len(validated) == validations
    assert validated[-1] == 40


def test_a_time_budget_keeps_to_the_photos_that_fit_and_to_every_class(detector, photo):
    clock, photos = Clock(), [replace(photo) for _ in range(40)]
    photos[17] = replace(photo, xyxy=BOXES + 500, labels=("rare", "rare"))
    validator = Validator(photos, Recipe(architecture="ranger", minutes=4), clock)
    first, second = (validator.score(detector, lambda: clock.add(5)) for _ in range(2))
    assert clock.seconds == 2 * 25
    assert first == second and first.map50 < 0.85  # the rare photo's boxes are missed


def test_boxes_that_the_labels_do_not_cover_are_not_false(detector, photo):
    half = replace(photo, xyxy=BOXES[1:], labels=("dot",))

    def map50(labelled):
        return (
            Validator([labelled], Recipe(architecture="ranger"), Clock()).score(detector, lambda: None).map50
        )

    assert map50(half) == pytest.approx(0.5)
    assert map50(replace(half, ignored=BOXES[:1])) == map50(replace(half, only_boxed=frozenset("x"))) == 1
