"""From a trap's photos, through the detector, to their observations."""

import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...capture.frame import Gap
from ...detect.detector import Detector, Result
from ...detect.inputs import AnyImage
from ...detect.scaling import SteadyScale
from .observation import SCORE_FLOOR, Observation, series_of


@dataclass(frozen=True)
class Observed(Result):
    observation: Observation | None
    """None if the picture shows nothing."""


def observe(
    detector: Detector, source: AnyImage | Iterable[AnyImage | Gap], scale: SteadyScale
) -> Generator[Result | Gap, None, None]:
    """Each Result is an Observed, whose detections are those that pass the thresholds."""
    thresholds, model = detector.selection.thresholds, detector.model.sha256

    def study(result: Result) -> Observed:
        frame, found = result.frame, result.detections
        if found.problem:
            return Observed(frame, found, None)
        observation = Observation.of(
            frame.picture,
            found,
            found.classes,
            thresholds,
            time=frame.time,
            # A live camera's times may be wrong, but they are in order.
            doubtful=frame.time_doubtful and frame.is_photo,
            series="" if frame.live else series_of(Path(frame.source)),
            model=model,
        )
        return Observed(frame, found[found.score > [thresholds[n] for n in found.class_id]], observation)

    return detector.for_cards(SCORE_FLOOR).stream(source, then=study, steady=scale)


def observations(detector: Detector, source: AnyImage | Iterable[AnyImage | Gap]) -> Iterator[Observation]:
    """Each with its photo's place in the source as its id. A dark or unreadable photo gives none."""
    for id, result in enumerate(observe(detector, source, SteadyScale())):
        if isinstance(result, Observed) and result.observation:
            yield replace(result.observation, id=id, received=time.time())
