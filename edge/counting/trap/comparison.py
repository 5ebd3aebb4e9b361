"""A photo laid over a card: which of the card's insects it shows, and how well."""

from functools import cached_property

import numpy as np

from ...core.arrays import Floats, Mask
from .card_state import CardState
from .contrast import LONG_SIDE
from .homography import Warp
from .insects import counted, pair_in_place
from .photo import Photo
from .registration import Fit

WORSE = 0.8
"""A photo of less quality is no evidence against a better one. Raising it leaves false boxes standing."""
KNOCK = LONG_SIDE / 8
"""A camera that moves further is in someone's hand. Raising it takes one card's lone insect for another's."""

_BARE = 0.3  # of an insect's contrast, below which its place is bare; raising it takes faded ones for gone
_FAINT = 0.6  # clarity below which a photo may be fogged; raising it makes gaps of usable photos
_ENOUGH_INSECTS = 8  # to judge a photo by the share that the model finds; lowering it judges by chance
_USUAL_RECALL = 0.8  # raising it takes the model's flicker for a worse photo
_GREY = 0.15  # saturation that hardly differs from none; raising it overlooks a camera's night mode
_CLUTTERED = 0.015  # of a view; raising it lets a few shadows raise false alerts
_NEW_MARK = 25  # of contrast; raising it overlooks pale shadows
_WAIT_SECONDS = 2 * 86400.0  # the longest that a doubt waits for the next photo; raising it delays alerts
_TRACED = 0.6  # of the insects must show for their clarity to be taken; lowering it sees fog in a fresh card
_HAZY_RECALL = 0.2  # a faint photo is fogged below it; raising it makes gaps of usable photos
_WALKERS = 0.1  # of the insects may leave between unsure times; raising it misses earlier states
_RIM = 4  # pixels by which legs may reach out of a box; raising it overlooks shadows on a crowded card
_GRID = (np.mgrid[:40, :30].reshape(2, -1).T + 0.5) / (40, 30)
_ELSEWHERE = (-31, 23, 43)  # pixels by which boxes are moved, to see what they would hold by chance


class Comparison:
    """The masks have an entry for each of the card's insects."""

    def __init__(self, card: CardState, photo: Photo, warp: Warp, fit: Fit | None = None) -> None:
        self.card, self.photo, self.warp, self.fit = card, photo, warp, fit
        insects, contrast = card.insects, photo.contrast
        self._places = warp.boxes_to_photo(insects["mark"])
        self.boxes = warp.boxes_to_card(photo.boxes)
        self.rows, self.found = pair_in_place(insects, self.boxes)
        self.detected = np.zeros(len(insects), bool)
        self.detected[self.rows] = True
        self.in_view = photo.holds(self._places) | self.detected
        self.expected = counted(insects) & (insects["absences"] == 0) & self.in_view
        self.traced = contrast.stands_out(self._places)
        strength = (contrast.levels(self._places) + 0.5) / (insects["level"] + 0.5)
        # One that has crept a little is measured in its box.
        in_box = (contrast.levels(photo.boxes[self.found]) + 0.5) / (insects["level"][self.rows] + 0.5)
        strength[self.rows] = np.maximum(strength[self.rows], np.minimum(in_box, 1))
        there = self.expected & self.traced
        is_measurable = there.sum() >= 2 and self.share(there) >= _TRACED
        self.clarity = max(float(np.median(strength[there])), 0.01) if is_measurable else 1.0
        """The insects' contrast against the card's reference photo. A flash halves what daylight gives."""
        self.strength = strength / np.clip(self.clarity, _BARE, 1)
        self.shown = self.detected | (self.in_view & (self.strength > _BARE))

    def share(self, mask: Mask) -> float:
        """Of the insects that the photo should show; 1 if it should show none."""
        return float(mask[self.expected].mean()) if self.expected.any() else 1.0

    @property
    def strangers(self) -> int:
        return len(self.boxes) - len(self.found)

    @property
    def lacking(self) -> Mask:
        lacking: Mask = self.expected & ~self.shown
        return lacking

    @cached_property
    def kept(self) -> tuple[float, float]:
        """How many of the expected insects are still there, beyond chance, and what share that is."""
        if not self.expected.any():
            return 0.0, 1.0
        # On a crowded card, a box holds something wherever it is put.
        contrast = self.photo.contrast
        level = np.tile(self.card.insects["level"][self.expected], len(_ELSEWHERE))
        elsewhere = np.concatenate([self._places[self.expected] + step for step in _ELSEWHERE])
        by_level = contrast.levels(elsewhere) > _BARE * level
        chance = min(float((by_level | contrast.stands_out(elsewhere)).mean()), 0.9)
        share = max(self.share(self.shown | self.traced) - chance, 0) / (1 - chance)
        return share * int(self.expected.sum()), share

    @property
    def resolution(self) -> float:
        """The camera's pixels to one of the card's."""
        middle = np.array([self.photo.observation.size]) * self.photo.scale / 2
        return 1 / float(self.warp.zoom(middle)[0] * self.photo.scale)

    @cached_property
    def _grid(self) -> tuple[Floats, Floats]:
        """Points all over the photo, and where they lay on the card's last good one."""
        points = _GRID * self.photo.observation.size * self.photo.scale
        good = self.card.photos[self.card.reference.last_good].warp if self.card.photos else self.warp
        return points, good.to_photo(self.warp.to_card(points))

    @cached_property
    def is_by_hand(self) -> bool:
        points, there = self._grid
        return bool(abs(there - points).max() > KNOCK)

    @cached_property
    def clutter(self) -> float:
        """The share of a fixed camera's view that is newly marked and not boxed: shadows, drops, a leaf."""
        card, photo, (points, there) = self.card, self.photo, self._grid
        if not card.photos or photo.time - card.photos[-1].time > _WAIT_SECONDS or self.is_by_hand:
            return 0.0
        if not (good := card.photos[card.reference.last_good]).quality:
            return 0.0
        (now,) = photo.contrast.sample(points[None])
        (then,) = card.load(good.observation).contrast.sample(there[None])
        new = points[(now > _NEW_MARK + then / _BARE) & photo.holds(np.tile(there, 2))][:, None]
        is_boxed = (
            ((photo.boxes[:, :2] - _RIM < new) & (new < photo.boxes[:, 2:] + _RIM)).all(axis=2).any(axis=1)
        )
        return float((~is_boxed).sum() / len(points))

    @property
    def is_cluttered(self) -> bool:
        return self.clutter > _CLUTTERED

    @property
    def detail(self) -> float:
        """Its resolution and colour in one figure, less what is hidden."""
        colour = self.photo.observation.saturation + _GREY
        return self.resolution * colour * max(self.share(self.shown), 0.01) / (1 + self.is_cluttered)

    @cached_property
    def quality(self) -> float:
        """Against the card's reference photo, in whatever respect it falls furthest short."""
        reference, observation = self.card.reference, self.photo.observation
        steady = self.expected & (self.card.insects["sightings"] > 1)
        shows_fewer = self.is_by_hand and len(self.boxes) < self.expected.sum()
        shortfalls = (
            self.clarity,
            self.resolution / reference.resolution,
            (observation.saturation + _GREY) / (reference.saturation + _GREY),
            self.detected[steady].mean() / _USUAL_RECALL if steady.sum() >= _ENOUGH_INSECTS else np.inf,
            WORSE / 2 if observation.detections.truncated or self.is_cluttered or shows_fewer else np.inf,
        )
        return float(min(shortfalls))

    @property
    def is_hazy(self) -> bool:
        """The insects are there, but so faint that the model loses most of them."""
        enough = (0.9 if self.clarity < _BARE else 0.5) * self.expected.sum()
        return self.clarity < _FAINT and (
            len(self.boxes) < enough or self.share(self.detected) < _HAZY_RECALL
        )

    @property
    def is_washed_out(self) -> bool:
        """Nothing is found, and the card's colour has gone."""
        faded = _FAINT * self.card.reference.saturation - _GREY / 3
        return not len(self.boxes) and self.photo.observation.saturation < faded

    @property
    def has_shrunk(self) -> bool:
        """The photo shows some of the card's insects, and hardly any that the card lacks."""
        return bool(self.lacking.sum() > 2 * self.strangers and len(self.found) >= self.strangers)

    @property
    def is_earlier_state(self) -> bool:
        """What is on a card only grows. But between unsure times, a few insects may have walked off."""
        if not (self.photo.unsure or self.card.unsure) or not self.has_shrunk:
            return False
        return not self.card.unsure or self.share(self.shown) < 1 - _WALKERS
