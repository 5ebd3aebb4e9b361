"""Reviewed photos as a YOLO data set, for the next training."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import yaml

from ..core.boxes import centres, sides
from ..core.errors import PestwatchError
from ..reports.periods import DAY
from ..store.records import Photo
from ..store.review import Sighting, kept_photos, sources
from ..store.store import Store

_VALIDATED_ONE_IN = 5


class _Reviewed(NamedTuple):
    photo: Photo
    path: Path
    insects: list[tuple[Sighting, list[float]]]
    group: tuple[str, float]
    """Photos that may show the same insects: those of one card, or of one camera's day."""


def write_dataset(store: Store, file: IO[bytes]) -> int:
    """Writes a ZIP archive of each kept photo on which a user has judged an insect. Returns how many."""
    reviewed = list(_reviewed(store))
    if not reviewed:
        raise PestwatchError("no kept photo has been reviewed; confirm, reject or relabel some catches first")
    names = [name for source in sources(store).values() for name in json.loads(source.classes)]
    names += sorted({sighting.label for each in reviewed for sighting, _ in each.insects})
    class_ids = {name: number for number, name in enumerate(dict.fromkeys(names))}
    groups = list(dict.fromkeys(each.group for each in reviewed))
    # With one card there is nothing to hold out, and scores will flatter.
    held_out = set(groups[:0:-_VALIDATED_ONE_IN])
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        splits = {"train": "images/train", "val": "images/val" if held_out else "images/train"}
        description = {**splits, "names": list(class_ids)}
        archive.writestr("data.yaml", yaml.safe_dump(description, allow_unicode=True, sort_keys=False))
        for photo, path, insects, group in reviewed:
            name = f"{'val' if group in held_out else 'train'}/{photo.id}"
            with suppress(FileNotFoundError):  # pruned just now
                archive.write(path, f"images/{name}.jpg")
                rows = (_row(class_ids[sighting.label], box, photo) for sighting, box in insects)
                archive.writestr(f"labels/{name}.txt", "".join(rows))
    return len(reviewed)


def _reviewed(store: Store) -> Iterator[_Reviewed]:
    for photo, path, insects in kept_photos(store):
        if any(sighting.verdict for sighting, _ in insects):
            card = insects[0][0].event.card
            real = [(sighting, box) for sighting, box in insects if _is_insect(sighting)]
            yield _Reviewed(photo, path, real, (photo.source, photo.time // DAY if card is None else card))


def _is_insect(sighting: Sighting) -> bool:
    return sighting.verdict != "rejected" if sighting.verdict else not sighting.event.withdrawn


def _row(class_id: int, box: list[float], photo: Photo) -> str:
    xyxy = np.clip(np.divide(box, (photo.width, photo.height) * 2), 0, 1)
    return f"{class_id} {' '.join(f'{value:.6f}' for value in (*centres(xyxy), *sides(xyxy)))}\n"
