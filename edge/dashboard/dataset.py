"""What users have reviewed as a YOLO data set, for the next training. No verdict is left out."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import yaml

from ..core.arrays import Size
from ..core.boxes import centres, sides
from ..core.errors import PestwatchError
from ..naming.species import NOT_AN_INSECT
from ..output.spreadsheet import CSV_ENCODING, SpreadsheetWriter
from ..reports.periods import DAY, local_time
from ..reports.tally import site_zone
from ..store.album import Box, boxes_on, kept_photos, marked_photos
from ..store.crops import Crop, read_crop
from ..store.photos import photo_jpeg
from ..store.review import Insect, judged_insects, sources
from ..store.store import Store

_VALIDATED_ONE_IN = 5
_Group = tuple[str, float]
"""Pictures that may show the same insects: those of one card, or of one camera's day."""


class _Sample(NamedTuple):
    name: str
    size: Size
    boxes: list[Box]
    group: _Group
    read: Callable[[], bytes | None]


def write_dataset(store: Store, file: IO[bytes]) -> None:
    """Each judged insect is on a whole photo if one is kept, or else on its crop, and in `verdicts.csv`."""
    judged = judged_insects(store)
    left = {insect.event.id: insect for insect in judged}
    photos = list(_photos(store, dict(left)))
    if not (judged or photos):
        raise PestwatchError("nothing has been reviewed; confirm, reject or name some catches first")
    names = [name for source in sources(store).values() for name in json.loads(source.classes)]
    names += sorted({box.label for each in photos for box in each.boxes} | {each.label for each in judged})
    class_ids = {
        name: number
        for number, name in enumerate(dict.fromkeys(each for each in names if each != NOT_AN_INSECT))
    }
    groups = list(dict.fromkeys([*map(_group, judged), *(each.group for each in photos)]))
    held_out = set(groups[:0:-_VALIDATED_ONE_IN])
    images: dict[int, str] = {}
    origins: list[list[object]] = [["image", "line", "id", "class", "named_by", "verdict"]]

    def write(sample: _Sample) -> None:
        if not (jpeg := sample.read()):  # pruned just now, or its file has changed
            return
        name = f"{'val' if sample.group in held_out else 'train'}/{sample.name}"
        archive.writestr(f"images/{name}.jpg", jpeg)
        real = [box for box in sample.boxes if box.is_insect]
        rows = (_row(class_ids[box.label], box.xyxy, sample.size) for box in real)
        archive.writestr(f"labels/{name}.txt", "".join(rows))
        origins.extend(_origin(f"images/{name}.jpg", line, box) for line, box in enumerate(real, 1))
        for box in sample.boxes:
            if box.insect and left.pop(box.insect.event.id, None):
                images[box.insect.event.id] = f"images/{name}.jpg"

    with zipfile.ZipFile(file, "w") as archive:
        for sample in photos:
            write(sample)
        for event, insect in list(left.items()):
            if crop := read_crop(store, event, insect.event.box):
                write(_crop(insect, crop, store.pictures.path("crops", event)))
        # With one card there is nothing to hold out, and scores will flatter.
        used = sorted({name.split("/")[1] for name in archive.namelist()}) or ["train"]
        splits = {"train": f"images/{used[0]}", "val": f"images/{used[-1]}", "names": list(class_ids)}
        archive.writestr("data.yaml", yaml.safe_dump(splits, allow_unicode=True, sort_keys=False))
        archive.writestr("verdicts.csv", _csv(_verdicts(store, judged, images)))
        archive.writestr("boxes.csv", _csv(origins))


def _photos(store: Store, unshown: dict[int, Insect]) -> Iterator[_Sample]:
    """The fewest that show them, newest first: a card's earlier photos only repeat its insects."""
    marked = marked_photos(store)
    for photo in kept_photos(store):
        shown = [unshown.pop(event) for event, *_ in json.loads(photo.boxes) if event in unshown]
        if shown or photo.id in marked:
            boxes = boxes_on(store, photo)
            group = next(
                (_group(box.insect) for box in boxes if box.insect), (photo.source, photo.time // DAY)
            )
            yield _Sample(
                str(photo.id), (photo.width, photo.height), boxes, group, partial(photo_jpeg, store, photo)
            )


def _crop(insect: Insect, crop: Crop, path: Path) -> _Sample:
    boxes, (height, width, _) = [Box(crop.xyxy[0].tolist(), insect.label, insect)], crop.image.shape
    return _Sample(f"crop-{insect.event.id}", (width, height), boxes, _group(insect), path.read_bytes)


def _group(insect: Insect) -> _Group:
    event = insect.event
    return event.source, event.time // DAY if event.card is None else event.card


def _row(class_id: int, box: list[float], size: Size) -> str:
    xyxy = np.clip(np.divide(box, size * 2), 0, 1)
    return f"{class_id} {' '.join(f'{value:.6f}' for value in (*centres(xyxy), *sides(xyxy)))}\n"


def _origin(image: str, line: int, box: Box) -> list[object]:
    """A label file cannot tell a user's word from a taught name, or from the model's."""
    if insect := box.insect:
        return [image, line, insect.event.id, box.label, insect.named_by, insect.verdict]
    return [image, line, None, box.label, "user", "confirmed"]


def _verdicts(store: Store, judged: list[Insect], images: dict[int, str]) -> Iterator[list[object]]:
    zone = site_zone(store)
    yield ["id", "source", "time", "verdict", "class", "named_by", "model_class", "image"]
    for insect in judged:
        event = insect.event
        when, image = local_time(event.time, zone), images.get(event.id, "")
        yield [
            event.id,
            event.source,
            when,
            insect.verdict,
            insect.label,
            insect.named_by,
            event.label,
            image,
        ]


def _csv(rows: Iterable[list[object]]) -> bytes:
    writer = SpreadsheetWriter(text := io.StringIO(newline=""))
    for row in rows:
        writer.write(row)
    return text.getvalue().encode(CSV_ENCODING)
