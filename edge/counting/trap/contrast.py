"""A trap's photo with the lighting taken out: what stands out from the card, and where."""

from functools import cached_property

import cv2
import numpy as np

from ...capture.frame import Picture
from ...core.arrays import Boxes, Floats, Image, Mask
from ...core.boxes import centres, sides
from ...core.resizing import scaled_size

LONG_SIDE = 800
"""All of the trap counter's lengths are in pixels of a photo this long, whatever the camera's resolution."""

_CARD_WINDOW = 60  # over which the card's colour is taken; raising it lets wider shadows pass for marks
_DARKEST_CARD = 50  # raising it mutes insects in deep shade; lowering it makes marks of noise there
_FAINTEST_MARK = 20  # of 255; raising it takes faint marks for noise
_LANDMARK_SHARE = 0.25  # of the strongest contrast; raising it leaves fewer landmarks to register by
_PLAIN_MARK = 40  # is a landmark whatever else is in view; raising it lets a shadow drown faint insects
_FAINT_SPECK = 14  # raising it loses sparse cards in steep views; lowering it takes noise for specks
_LANDMARKS = 300  # raising it slows registration
_KEPT_SCALE = 0.5  # of the map that is kept; raising it costs bytes, and time in a replay
_KEPT_QUALITIES = (80, 55, 30)  # of its JPEG, tried in turn
_KEPT_BYTES = 15_000  # raising it wears a station's card faster
_PATCH = (np.arange(8, dtype=np.float32) + 0.5) / 8  # where a box is sampled, along each side


def measure_contrast(picture: Picture) -> tuple[Image, float]:
    """How far each pixel is from the card's colour around it, 255 being its whole brightness; and the
    card's saturation."""
    size = scaled_size(picture.size, LONG_SIDE / max(picture.size))
    image = picture.render(size)
    while image.shape[1] >= 1.6 * size[0] and min(image.shape[:2]) > 1:
        # Halving is many times quicker than any other area resize.
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(cv2.resize(image, size), (3, 3), 0.7)
    # A median follows the edge of a shadow, and passes over an insect.
    small = cv2.resize(image, scaled_size(size, 0.25), interpolation=cv2.INTER_AREA)
    card = cv2.medianBlur(small, _CARD_WINDOW // 4)
    light = _brightest_channel(card)
    difference = _brightest_channel(cv2.absdiff(image, cv2.resize(card, size)))
    contrast = cv2.divide(difference, cv2.resize(np.maximum(light, _DARKEST_CARD), size), scale=255)
    # The upper quartile, since a card on a table may fill less than half of the photo.
    saturation = 1 - card[::4, ::4].min(axis=2) / np.maximum(light[::4, ::4], 1)
    return contrast, float(np.quantile(saturation, 0.75))


def find_landmarks(contrast: Image, boxes: Boxes, plain: float = _PLAIN_MARK) -> Floats:
    """Rows of x, y, size and contrast for the plainest specks, insects and writing."""
    # Relative to the darkest thing in view, so that a haze leaves the shapes as they were.
    level = max(min(_LANDMARK_SHARE * float(contrast.max()), plain), 3 * _noise(contrast), _FAINTEST_MARK / 2)
    marked = (contrast > level).view(np.uint8)
    count, labels, stats, middles = cv2.connectedComponentsWithStats(marked)
    at = np.flatnonzero(marked)
    mass = np.bincount(labels.ravel()[at], contrast.ravel()[at], count)
    area = np.maximum(stats[:, cv2.CC_STAT_AREA], 1)
    found = np.column_stack([middles + 0.5, np.sqrt(area), mass / area])
    compact = (area >= 3) & (stats[:, 2:4].max(axis=1) < LONG_SIDE / 4) & (mass > 0)
    found = found[compact][np.argsort(-mass[compact], kind="stable")]
    # An insect that touches a printed grid is no shape of its own, but its box still marks it.
    x, y = np.clip(centres(boxes).astype(int), 0, np.subtract(contrast.shape[::-1], 1)).T
    on_grid = (labels[y, x] > 0) & ~compact[labels[y, x]]
    extra = np.column_stack([centres(boxes), 0.6 * sides(boxes).mean(axis=1), contrast[y, x]])[on_grid]
    exact = np.concatenate([extra[: _LANDMARKS // 2], found])[:_LANDMARKS]
    landmarks: Floats = (np.round(exact * 16) / 16).astype(np.float32)  # the spare bits would not compress
    return landmarks


def compress_contrast(contrast: Image) -> bytes:
    small = cv2.resize(contrast, scaled_size(contrast.shape[::-1], _KEPT_SCALE), interpolation=cv2.INTER_AREA)
    for quality in _KEPT_QUALITIES:
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        if len(jpeg) <= _KEPT_BYTES:
            break
    return jpeg.tobytes()


class ContrastMap:
    """What is kept of a photo's pixels. It tells whether a place is marked, whatever the model found."""

    def __init__(self, compressed: bytes) -> None:
        self._map = np.asarray(cv2.imdecode(np.frombuffer(compressed, np.uint8), cv2.IMREAD_GRAYSCALE))
        self._noise = _noise(self._map)

    def levels(self, boxes: Boxes) -> Floats:
        """The mean contrast in each box, above the noise."""
        total, area = self._sums(boxes)
        levels: Floats = np.maximum(total / np.maximum(area, 1) - self._noise, 0)
        return levels

    def surroundings(self, boxes: Boxes) -> Floats:
        """The mean contrast in a ring about each box, as wide as the box."""
        inner, inner_area = self._sums(boxes)
        outer, outer_area = self._sums(boxes + np.tile(sides(boxes) + 4, 2) * (-1, -1, 1, 1))
        means: Floats = (outer - inner) / np.maximum(outer_area - inner_area, 1)
        return means

    def stands_out(self, boxes: Boxes) -> Mask:
        """Whether each box holds even a faint trace of something, as an insect does through fog."""
        total, area = self._sums(boxes)
        traced: Mask = total / np.maximum(area, 1) > 1.3 * self.surroundings(boxes) + 0.5
        return traced

    def sample(self, points: Floats) -> Floats:
        """The contrast above the noise at N x M x 2 points."""
        at = (points * _KEPT_SCALE - 0.5).astype(np.float32)
        parts = [  # OpenCV takes 32,766 rows at most
            cv2.remap(self._map, at[row : row + 30_000], None, cv2.INTER_LINEAR)  # type: ignore[call-overload,unused-ignore]
            for row in range(0, len(at), 30_000)
        ]
        values: Floats = np.maximum(np.concatenate(parts) - np.float32(self._noise), 0)
        return values

    @cached_property
    def faint_landmarks(self) -> Floats:
        """With the specks that only a card with few plain ones needs."""
        whole = cv2.resize(
            self._map, None, fx=1 / _KEPT_SCALE, fy=1 / _KEPT_SCALE, interpolation=cv2.INTER_CUBIC
        )
        return find_landmarks(whole, np.zeros((0, 4)), _FAINT_SPECK)

    @cached_property
    def _integral(self) -> Image:
        return cv2.integral(self._map)

    def _sums(self, boxes: Boxes) -> tuple[Floats, Floats]:
        # Rounded outwards a little, so that the smallest box holds a pixel.
        corners = np.round(boxes * _KEPT_SCALE + (-0.25, -0.25, 0.25, 0.25))
        left, top, right, bottom = np.clip(corners, 0, self._map.shape[::-1] * 2).astype(int).T
        table = self._integral
        total = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        return total, (right - left) * (bottom - top)


def patch_points(boxes: Boxes) -> tuple[Floats, Floats]:
    """An even grid of points in each box, and their weights, which fall off where a neighbour may intrude."""
    grid = np.stack(np.meshgrid(_PATCH, _PATCH), axis=-1).reshape(-1, 2)
    return boxes[:, None, :2] + grid * sides(boxes)[:, None], np.sin(np.pi * grid).prod(axis=1) ** 2


def _noise(contrast: Image) -> float:
    return float(contrast[::4, ::4].clip(max=_FAINTEST_MARK).mean())


def _brightest_channel(image: Image) -> Image:
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red)
