"""Detections written by hand, for the counters."""

import numpy as np

from pestwatch.edge.core.detections import Detections

SIZE = (1000, 800)


def boxes(*centres, side=10, class_id=0, score=0.9):
    middle = np.array(centres, np.float32).reshape(-1, 2)
    xyxy = np.concatenate([middle - side / 2, middle + side / 2], axis=1)
    count = len(middle)
    return Detections(xyxy, np.full(count, score, np.float32), np.full(count, class_id, np.int64))


def play(counter, frames, fps=30, start=0.0, finish=True):
    """Feeds a visit counter frames, each Detections or a list of centres. Returns the events."""
    events = []
    for index, frame in enumerate(frames):
        detections = frame if isinstance(frame, Detections) else boxes(*frame)
        events += counter.update(detections, start + index / fps, SIZE)
    return events + (counter.finish() if finish else [])


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]
