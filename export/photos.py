"""The user's photos: some to calibrate on, and others to prove the export on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..edge.capture.listing import is_video, list_files
from ..edge.capture.photo import photo_frame
from ..edge.core.arrays import Image
from ..edge.core.errors import PestwatchError
from ..edge.detect.framing import Framing
from ..edge.model.layout import inputs
from ..models.data.dataset import load_dataset
from ..models.data.paths import photos_under
from ..models.data.photos import LabelledPhoto

MOST_PHOTOS = 200
_MOST_INPUTS = 1000

Item = TypeVar("Item")


@dataclass(frozen=True)
class ExportPhotos:
    calibration: Sequence[Path]
    proof: Sequence[Path]
    labelled: Sequence[LabelledPhoto] = ()
    """The proof's photos again, where they have labels."""


def find_photos(data: Path) -> ExportPhotos:
    """From a data YAML or COCO file, its `train` and `val` photos. From a plain folder, every other one."""
    if data.suffix.lower() in (".yaml", ".yml", ".json") or (data / "data.yaml").is_file():
        dataset = load_dataset(data)
        train, val = (dataset.splits.get(split) or dataset.photos("all") for split in ("train", "val"))
        labelled = _spread(val)
        return ExportPhotos(
            _spread([photo.path for photo in train]), [photo.path for photo in labelled], labelled
        )
    files = photos_under(data) if data.is_dir() else [f for f in list_files(str(data)) if not is_video(f)]
    if not files:
        raise PestwatchError(f"{data} holds no photos; give a folder of photos or a data YAML")
    return ExportPhotos(_spread(files[::2]), _spread(files[1::2] or files))


@dataclass(frozen=True)
class NetworkInputs:
    """The letterboxes or tiles that an engine would see of the photos. They are cut anew at each pass."""

    photos: Sequence[Path]
    framing: Framing
    on_progress: Callable[[float, str], None]

    def __iter__(self) -> Iterator[Image]:
        for done, frame in enumerate(map(photo_frame, self.photos)):
            self.on_progress(done / len(self.photos), "Calibrating")
            layout = self.framing.layout(frame.size)
            yield from _spread(
                inputs(self.framing.pixels(frame, layout), layout), _MOST_INPUTS // len(self.photos)
            )


def _spread(items: Sequence[Item], most: int = MOST_PHOTOS) -> list[Item]:
    """Taken evenly, since a set is often sorted by class or by day."""
    count = min(most, len(items))
    return [items[number * len(items) // count] for number in range(count)]
