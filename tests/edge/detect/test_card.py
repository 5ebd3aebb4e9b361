"""Only the card counts, and no card is ever cut short."""

import cv2
import numpy as np
import pytest
from blobs import blob_detector

from pestwatch.edge.detect.card import find_cards

YELLOW, BLUE, WHITE, GREEN = (40, 215, 235), (220, 130, 40), (235, 235, 235), (60, 150, 70)


def scene(table, *cards):
    image = np.full((600, 800, 3), table, np.uint8)
    for colour, corners in cards:
        cv2.fillConvexPoly(image, np.int32(corners), colour)
    return image


def tilted(degrees, centre=(400, 300), size=(440, 260)):
    return cv2.boxPoints((centre, size, degrees))


@pytest.mark.parametrize("degrees", [0, 17, 45])
@pytest.mark.parametrize(
    ("colour", "table"), [(YELLOW, WHITE), (YELLOW, GREEN), (BLUE, (90, 120, 160)), (WHITE, (90, 90, 90))]
)
def test_what_lies_beside_a_card_is_not_counted(colour, table, degrees):
    image = scene(table, (colour, tilted(degrees)))
    for x, y in ((380, 280), (440, 320), (30, 30), (740, 540), (560, 70)):
        image[y : y + 16, x : x + 16] = 10
    assert sorted(blob_detector()(image).xyxy[:, 0]) == pytest.approx([380, 440], abs=2)


def test_two_cards_both_count():
    cards = find_cards(
        scene(WHITE, (YELLOW, tilted(0, (200, 300), (200, 400))), (BLUE, tilted(5, (600, 300), (200, 400))))
    )
    assert cards.hold(np.array([[0.25, 0.5], [0.5, 0.5], [0.75, 0.5]])).tolist() == [True, False, True]


def test_a_shadow_across_a_card_is_part_of_it():
    image = scene(WHITE, (YELLOW, tilted(0)))
    image[:, 400:] //= 3
    assert find_cards(image).hold(np.array([[0.3, 0.5], [0.7, 0.5]])).all()


@pytest.mark.parametrize(
    "image",
    [
        scene(YELLOW),
        scene(YELLOW, (WHITE, tilted(0))),
        scene(WHITE, ((100, 100, 100), tilted(0, (700, 300), (500, 900)))),
        scene(WHITE, (GREEN, tilted(0, size=(1200, 200)))),
        cv2.circle(scene(GREEN), (400, 300), 200, YELLOW, -1),
        cv2.ellipse(scene(WHITE), ((400, 300), (600, 250), 20), GREEN, -1),
        scene(WHITE)[:1],
    ],
    ids=["all card", "tag", "shadow", "blade", "flower", "leaf", "sliver"],
)
def test_other_things_are_no_card(image):
    assert find_cards(image) is None


def test_real_cards_are_found_with_their_insects(shared):
    photos = sorted(shared.glob("data/[pg]*-cards/valid/images/*.jpg"))
    found, held = 0, []
    for photo in photos:
        middles = np.loadtxt(photo.parents[1] / "labels" / f"{photo.stem}.txt", ndmin=2)[:, 1:3]
        if cards := find_cards(cv2.imread(str(photo), cv2.IMREAD_REDUCED_COLOR_8)):
            found += 1
            held += cards.hold(middles).tolist()
    assert found >= 0.9 * len(photos) > 0
    assert np.mean(held) > 0.998
