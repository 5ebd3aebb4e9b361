"""Guesses at how two photos lie over each other, under any turn, zoom and tilt.

Insects look alike, and unlike themselves by flash or a week later; their arrangement lasts. So a landmark is
described by where its neighbours lie, measured against the line to one of them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Indices
from ..tables import Points

_PARTNERS = 3  # lines from each; raising it bears more new insects in between, at the same cost
_NEIGHBOURS = 14  # raising it reaches further, where a tilt distorts more
_PEER_SIZE = 0.75  # a neighbour is at least this large against its anchor, so that zoom picks the same ones
_RINGS, _SECTORS = 8, 16  # raising them tells more cards apart, and bears less tilt
_RING_WIDTH, _INNER_RING = 0.33, -0.7  # in logarithms of the line's length
_SIZE_RATIO = 1.5  # by which a landmark may seem to change; raising it admits more wrong matches
_MATCHES = 150  # raising it slows the vote, by its square
_DISTORTION = 0.22  # of a distance, between matches that agree; raising it lets chance agree
_MOST_ZOOM = 5.0


class Guess(NamedTuple):
    votes: int
    homography: Floats
    known: Indices
    seen: Indices
    """The landmarks that agree on it."""


class Constellations:
    def __init__(self, landmarks: Floats, anchors: int) -> None:
        rows = np.argsort(-landmarks[:, 2], kind="stable")[:anchors]
        points, size = complex_points(landmarks[rows]), landmarks[rows, 2]
        distance = abs(points[:, None] - points)
        distance[(size < _PEER_SIZE * size[:, None]) | (distance < 1)] = np.inf
        # Among few landmarks, each must serve.
        if len(rows) <= _NEIGHBOURS:
            distance = np.where(points[:, None] == points, np.inf, abs(points[:, None] - points))
        nearest = np.argsort(distance, axis=1, kind="stable")[:, :_NEIGHBOURS]
        is_near = np.isfinite(np.take_along_axis(distance, nearest, axis=1))
        anchor, rank = np.nonzero(is_near[:, :_PARTNERS])
        offsets = points[nearest[anchor]] - points[anchor, None]
        self._lines = offsets[np.arange(len(anchor)), rank]
        self._rows = np.column_stack([rows[anchor], rows[nearest[anchor, rank]]])
        self._points = points[anchor]
        self._sizes = np.log((size[anchor] + 1) / abs(self._lines)).astype(np.float32)
        others = is_near[anchor] & (np.arange(nearest.shape[1]) != rank[:, None])
        line, neighbour = np.nonzero(others)
        self._descriptors = _histograms(len(anchor), line, offsets[line, neighbour] / self._lines[line])

    def guesses(self, seen: "Constellations") -> Iterator[Guess]:
        """Maps from the photo of `seen` to these landmarks, the likeliest first."""
        if not len(self._lines) or not len(seen._lines):
            return
        likeness = seen._descriptors.astype(np.float32) @ self._descriptors.astype(np.float32).T
        likeness *= abs(seen._sizes[:, None] - self._sizes) < np.float32(np.log(_SIZE_RATIO))
        best = likeness.argmax(axis=1)
        theirs = np.argsort(-likeness[np.arange(len(best)), best], kind="stable")[:_MATCHES]
        ours = best[theirs]
        turn, source, target = (
            self._lines[ours] / seen._lines[theirs],
            seen._points[theirs],
            self._points[ours],
        )
        span = target - target[:, None]
        agree = abs(turn[:, None] * (source - source[:, None]) - span) <= _DISTORTION * abs(span) + 2
        agree &= abs(turn / turn[:, None] - 1) < 1.5 * _DISTORTION
        agree &= abs(np.log(abs(turn))) < np.log(_MOST_ZOOM)
        while (votes := agree.sum(axis=1)).any():
            first = votes.argmax()
            a, shift, voters = turn[first], target[first] - turn[first] * source[first], agree[first].copy()
            homography = np.array([[a.real, -a.imag, shift.real], [a.imag, a.real, shift.imag], [0, 0, 1]])
            pairs = np.stack([self._rows[ours[voters]].ravel(), seen._rows[theirs[voters]].ravel()])
            yield Guess(int(votes[first]), homography, *np.unique(pairs, axis=1))
            agree[voters], agree[:, voters], agree[first] = False, False, False


def complex_points(rows: Floats) -> Points:
    points: Points = rows[:, 0].astype(float) + 1j * rows[:, 1]
    return points


def _histograms(count: int, owner: Indices, offsets: Points) -> Floats:
    """Log-polar, with each point shared among its four nearest bins; as bytes, of about unit length."""
    ring = np.clip((np.log(abs(offsets)) - _INNER_RING) / _RING_WIDTH, 0, _RINGS - 1.001)
    sector = (np.angle(offsets) / (2 * np.pi) + 1) * _SECTORS
    bins = np.zeros(count * _RINGS * _SECTORS)
    for outer, outward in enumerate((1 - ring % 1, ring % 1)):
        for further, onward in enumerate((1 - sector % 1, sector % 1)):
            at = (owner * _RINGS + ring.astype(int) + outer) * _SECTORS + (
                sector.astype(int) + further
            ) % _SECTORS
            bins += np.bincount(at, outward * onward, len(bins))
    histograms = np.sqrt(bins.reshape(count, _RINGS * _SECTORS))
    unit = histograms / np.maximum(np.linalg.norm(histograms, axis=1, keepdims=True), 1e-9)
    descriptors: Floats = np.round(255 * unit).astype(np.uint8)
    return descriptors
