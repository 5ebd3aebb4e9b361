"""Learning from a teacher: any model that runs here labels the pictures, and training goes on as usual."""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from ...edge.capture.frame import Frame, Gap
from ...edge.capture.listing import OUTPUT_MARKER, list_files
from ...edge.capture.sources import FileSource
from ...edge.core.errors import PestwatchError
from ...edge.core.files import atomic_path
from ...edge.detect.detector import Detector, Result
from ..data.dataset import Dataset, load_dataset
from ..data.photos import LabelledPhoto
from ..torch_engine import open_detector
from ..training.recipe import Recipe

Item = TypeVar("Item", bound=Frame | Result | Gap)

_SECONDS_BETWEEN_FRAMES = 0.2  # closer frames are near copies
_MOST_FRAMES_A_VIDEO = 1000
_VALIDATION_SHARE = 0.15

_log = logging.getLogger(__name__)


def taught(
    recipe: Recipe, teacher_file: Path, teacher_scale: float | None, data: str, out: Path
) -> tuple[Recipe, Dataset]:
    """The recipe with the teacher's name and licence in its manifest, and the set as it labels it."""
    with open_detector(
        None if str(teacher_file) == "bundled" else teacher_file, scale=teacher_scale
    ) as teacher:
        dataset = _taught_dataset(teacher, data, out / "model-labelled")
    credit = {
        "origin": recipe.manifest.origin
        or f"trained on pictures model-labelled by {teacher.model.path.name}",
        "licence": recipe.manifest.licence or teacher.model.manifest.licence,
    }
    return recipe.model_copy(update={"manifest": recipe.manifest.model_copy(update=credit)}), dataset


def _taught_dataset(teacher: Detector, data: str, folder: Path) -> Dataset:
    """A set labelled by the teacher, which keeps its video frames and its labels in `folder`.

    `data` is photos or video, or a labelled set whose training photos with no box get the teacher's.
    """
    if Path(data).suffix.lower() in (".yaml", ".yml", ".json"):
        given = load_dataset(data)
        if unknown := set(teacher.classes) - set(given.classes):
            raise PestwatchError(
                f"the teacher's class '{min(unknown)}' is not in {data}; add it to the names"
            )
        bare = [photo.path for photo in given.photos("train") if not photo.labels]
        train = [photo for photo in given.photos("train") if photo.labels] + _labelled(teacher, bare, folder)
        return replace(given, splits=given.splits | {"train": train})

    photos = _labelled(teacher, list_files(data), folder)
    with_boxes = [index for index, photo in enumerate(photos) if photo.labels]
    if len(with_boxes) < 2:
        raise PestwatchError(f"the teacher finds insects in under two pictures of {data}; give more of them")
    # The last pictures, and no random ones: neighbours in a video or a time-lapse are near copies.
    first_held_out = with_boxes[-max(round(_VALIDATION_SHARE * len(with_boxes)), 1)]
    splits = {"train": photos[:first_held_out], "val": photos[first_held_out:]}
    return Dataset(list(dict.fromkeys(teacher.classes)), splits)


def _labelled(teacher: Detector, files: list[Path], folder: Path) -> list[LabelledPhoto]:
    """Labels are kept, so that a resumed run gets the very same ones, and at once."""
    record = folder / "labels.json"
    subject = [teacher.model.sha256, teacher.framing.scale, [str(file.absolute()) for file in files]]
    kept = json.loads(record.read_bytes()) if record.exists() else {}
    if kept.get("subject") != subject:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / OUTPUT_MARKER).touch()
        kept = {"subject": subject, "photos": list(_label(teacher, files, folder))}
        with atomic_path(record) as partial:
            partial.write_text(json.dumps(kept))
    _log.info("%d pictures are model-labelled by %s.", len(kept["photos"]), teacher.model.path.name)
    return [
        LabelledPhoto(Path(path), width, height, np.array(xyxy, np.float32).reshape(-1, 4), tuple(labels))
        for path, width, height, xyxy, labels in kept["photos"]
    ]


def _label(teacher: Detector, files: list[Path], folder: Path) -> Iterator[list[object]]:
    frame_paths = (folder / f"frame-{number:06}.jpg" for number in count())
    source = FileSource("", files)
    if teacher.is_bundled:  # it tells insects from marks by their motion, for which it needs every frame
        results = _spaced(teacher.stream(source, skip_still=True, moving_only=True))
    else:
        results = teacher.stream(_spaced(source))
    for result in results:
        if isinstance(result, Gap):
            raise PestwatchError(result.reason)
        frame, found = result.frame, result.detections
        if found.truncated:
            raise PestwatchError(f"the teacher caps its boxes on {frame.source}; export it without NMS")
        path = Path(frame.source) if frame.is_photo else next(frame_paths)
        if not frame.is_photo:
            cv2.imencode(".jpg", frame.image)[1].tofile(path)
        yield [
            str(path.absolute()),
            *frame.size,
            found.xyxy.tolist(),
            [teacher.classes[i] for i in found.class_id],
        ]


def _spaced(items: Iterable[Item]) -> Iterator[Item]:
    last = None
    for item in items:
        frame = item.frame if isinstance(item, Result) else item
        if isinstance(frame, Frame) and frame.index and last:
            too_soon = frame.time - last.time < _SECONDS_BETWEEN_FRAMES
            if too_soon or 0 < frame.progress - last.progress < 1 / _MOST_FRAMES_A_VIDEO:
                continue
        last = frame if isinstance(frame, Frame) else None
        yield item
