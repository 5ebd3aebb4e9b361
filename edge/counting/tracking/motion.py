"""Where an insect may be next: an interacting multiple model (IMM) filter, with a model a gait.

In each gait the velocity is an Ornstein-Uhlenbeck process, so a step of any length in seconds has an exact
mean and variance. The gaits are merged after each sighting. Both axes share one variance.
"""

import numpy as np

from ...core.arrays import Floats, Indices
from ..tables import Points, Table

# Speed in body lengths a second, the seconds for which a heading is kept, and the weight of the insect's own
# speed, since a fast one that turns ends further from its course.
_SPEED, _MEMORY_SECONDS, _SWERVE = np.array(
    [
        (0.15, 0.05, 0.0),  # resting
        (6.0, 0.03, 0.0),  # turning on the spot, or opening its wings
        (2.5, 1.2, 0.3),  # walking
        (13.0, 1.2, 0.3),  # flying
        (48.0, 1.2, 0.6),  # darting
        (35.0, 0.04, 2.0),  # hopping, or turning faster than the camera can follow
    ]
).T[:, :, None]
GAITS = len(_SPEED)
_GAIT_SECONDS = 2.0
_JITTER = 0.12  # of a box's centre, in body lengths

MOTION_FIELDS = [
    ("position", "c16"),
    ("velocity", "c16"),
    ("position_variance", "f8"),
    ("covariance", "f8"),
    ("velocity_variance", "f8"),
    ("gait", "f8", (GAITS,)),
    ("body", "f8"),
]


def start(tracks: Table, position: Points, body: Floats, usual_gait: list[float]) -> None:
    """Fills in the motion of tracks that have been seen once."""
    tracks["position"], tracks["body"], tracks["gait"] = position, body, usual_gait
    tracks["position_variance"] = _jitter_variance(body)
    tracks["velocity_variance"] = -1


class Forecast:
    """Each track, `seconds` after its last sighting. Arrays are gaits x tracks."""

    def __init__(self, tracks: Table, seconds: Floats, usual_gait: list[float]) -> None:
        body = tracks["body"]
        lost = np.expm1(-seconds / _MEMORY_SECONDS)
        kept, reach = 1 + lost, -_MEMORY_SECONDS * lost
        power = _SPEED**2 * body**2 + _SWERVE * np.abs(tracks["velocity"]) ** 2
        # Seen only once, an insect may have any velocity that its gait allows.
        unsure = np.where(tracks["velocity_variance"] < 0, power, tracks["velocity_variance"])
        velocity, covariance = tracks["velocity"], tracks["covariance"]
        self.position = tracks["position"] + reach * velocity
        self._velocity = kept * velocity
        wander = 2 * _MEMORY_SECONDS * (seconds - reach) - reach**2
        self._jitter = _jitter_variance(body)
        self._position_variance = (
            tracks["position_variance"] + reach * (2 * covariance + reach * unsure) + power * wander
        )
        self._covariance = kept * (covariance + reach * unsure) - power * reach * lost
        self._velocity_variance = power + kept**2 * (unsure - power)
        self._spread = self._position_variance + self._jitter
        change = -np.expm1(-np.minimum(seconds, _GAIT_SECONDS) / _GAIT_SECONDS)
        gait = tracks["gait"].T
        self._gait = gait + change * (np.array(usual_gait)[:, None] - gait)
        self._peak = self._gait / (2 * np.pi * self._spread)
        self.expected: Points = (self._gait * self.position).sum(axis=0)
        self._offset = np.abs(self.position - self.expected)

    def radius(self, least_density: Floats) -> Floats:
        """How far from `expected` a sighting can be, and still be that likely."""
        headroom = np.log(np.maximum(2 * self._peak / least_density, 1))  # doubled, as gaits add up
        radius: Floats = (np.sqrt(2 * self._spread * headroom) + self._offset * (headroom > 0)).max(axis=0)
        return radius

    def density(self, rows: Indices, seen: Points) -> Floats:
        """The probability per square pixel of each sighting, by gait."""
        miss = seen - self.position.take(rows, axis=1)
        distance = (miss.real**2 + miss.imag**2) / self._spread.take(rows, axis=1)
        density: Floats = self._peak.take(rows, axis=1) * np.exp(-0.5 * np.minimum(distance, 200))
        return density

    def correct(self, tracks: Table, rows: Indices, seen: Points, density: Floats) -> None:
        """Moves the tracks in `rows` to their sightings."""
        gait = density / density.sum(axis=0)
        spread, covariance = self._spread.take(rows, axis=1), self._covariance.take(rows, axis=1)
        miss = seen - self.position.take(rows, axis=1)
        doubt, pull = self._jitter[rows] / spread, covariance / spread
        position, velocity = seen - doubt * miss, self._velocity.take(rows, axis=1) + pull * miss
        mean_position, mean_velocity = (gait * position).sum(axis=0), (gait * velocity).sum(axis=0)
        off, slip = position - mean_position, velocity - mean_velocity
        merged = {
            "position_variance": doubt * self._position_variance.take(rows, axis=1) + _dot(off, off) / 2,
            "covariance": doubt * covariance + _dot(off, slip) / 2,
            "velocity_variance": self._velocity_variance.take(rows, axis=1)
            - pull * covariance
            + _dot(slip, slip) / 2,
        }
        for name, by_gait in merged.items():
            tracks[name][rows] = (gait * by_gait).sum(axis=0)
        tracks["position"][rows], tracks["velocity"][rows] = mean_position, mean_velocity
        tracks["gait"][rows] = gait.T


def _dot(a: Points, b: Points) -> Floats:
    product: Floats = (a * b.conj()).real
    return product


def _jitter_variance(body: Floats) -> Floats:
    return (_JITTER * body) ** 2 + 0.5
