"""The bundled model's training set: five public sets, brought to one class, one scale and one kind of box."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

from ...edge.capture.photo import photo_frame
from ...edge.core.arrays import Boxes, Image
from ...edge.core.boxes import area, centres, sides
from ...edge.core.resizing import scaled_size
from ..data.dataset import load_dataset
from ..data.photos import LabelledPhoto
from .cutouts import without_unboxed_marks

INSECT_SIDE = 26
_SMALLEST_PHOTO, _LARGEST_SCALE = 256, 1.3
_VALIDATION_PHOTOS = 4  # of each set; the model card's scores come from the sets themselves


@dataclass(frozen=True)
class PublicSet:
    folder: str
    snugness: float
    """The share of a box's side that its insect fills."""
    boxes_every_species: bool = True
    is_thinned: bool = False


SETS = (
    PublicSet("phone-cards", 0.85),
    PublicSet("trap-cards", 1.0),
    PublicSet("greenhouse-cards", 0.8, boxes_every_species=False),
    PublicSet("live-insects", 0.85),
    PublicSet("olive-flies", 0.7, boxes_every_species=False, is_thinned=True),
)


def gather(data: Path, out: Path, thinning: int) -> Path:
    """Returns the new set's YAML. Of a thinned set, one training photo in `thinning` is taken."""
    for public in SETS:
        dataset = load_dataset(data / public.folder)
        validation = dataset.photos("val")
        validation = validation[:: max(len(validation) // _VALIDATION_PHOTOS, 1)][:_VALIDATION_PHOTOS]
        training = dataset.photos("train")[:: thinning if public.is_thinned else 1]
        for split, photos in (("train", training), ("val", validation)):
            for photo in photos:
                _write(out / public.folder / split, photo.path.stem, *_standardised(photo, public))
    folders = {split: [f"{public.folder}/{split}/images" for public in SETS] for split in ("train", "val")}
    (out / "data.yaml").write_text(yaml.safe_dump(folders | {"names": ["insect"]}))
    return out / "data.yaml"


def _standardised(photo: LabelledPhoto, public: PublicSet) -> tuple[Image, Boxes]:
    middle, reach = centres(photo.xyxy), public.snugness * sides(photo.xyxy) / 2
    xyxy = np.hstack([middle - reach, middle + reach])
    frame = photo_frame(photo.path)
    scale = INSECT_SIDE / float(np.median(np.sqrt(area(xyxy)))) if len(xyxy) else 1.0
    scale = min(max(scale, _SMALLEST_PHOTO / min(frame.size)), _LARGEST_SCALE)
    size = scaled_size(frame.size, scale)
    image = cv2.resize(frame.picture.render(frame.size), size, interpolation=cv2.INTER_AREA)
    if not public.boxes_every_species:
        image = without_unboxed_marks(image, photo.xyxy * scale)
    return image, xyxy * scale


def _write(folder: Path, name: str, image: Image, xyxy: Boxes) -> None:
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 97))[1].tofile(folder / "images" / f"{name}.jpg")
    shares = np.hstack([centres(xyxy), sides(xyxy)]) / np.tile(image.shape[1::-1], 2)
    np.savetxt(folder / "labels" / f"{name}.txt", shares, "0 %.6f %.6f %.6f %.6f")
