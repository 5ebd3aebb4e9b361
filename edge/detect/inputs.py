"""From whatever a Python program holds to frames."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from ..capture.address import redact
from ..capture.frame import Frame, Gap, Picture
from ..capture.photo import frame_from_bytes, photo_frame
from ..capture.pixels import as_bgr
from ..capture.sources import open_source
from ..core.arrays import Image
from ..core.errors import PestwatchError

AnyImage = Image | PIL.Image.Image | bytes | str | os.PathLike[str] | Frame


def as_frame(image: AnyImage, index: int = 0) -> Frame:
    if isinstance(image, Frame):
        return image
    if isinstance(image, str | os.PathLike):
        return photo_frame(Path(image))
    if isinstance(image, bytes):
        return frame_from_bytes(image)
    if isinstance(image, PIL.Image.Image):
        upright = PIL.ImageOps.exif_transpose(image)
        is_16_bit = upright.mode.startswith("I;16")
        image = np.asarray(upright) if is_16_bit else np.asarray(upright.convert("RGB"))[..., ::-1]
    if not isinstance(image, np.ndarray):
        raise PestwatchError(
            f"a {type(image).__name__} is no image; give a path, an array, a PIL image or a file's bytes"
        )
    return Frame("array", index, 0.0, Picture.of(as_bgr(image)))


def frames_of(source: AnyImage | Iterable[AnyImage | Gap]) -> Generator[Frame | Gap, None, None]:
    """Text is any source. Among several, one that cannot be read is a Gap, and the rest go on."""
    if isinstance(source, str | os.PathLike):
        with closing(open_source(os.fspath(source))) as opened:
            yield from opened
    elif isinstance(source, bytes) or not isinstance(source, Iterable) or getattr(source, "ndim", 4) < 4:
        yield as_frame(source)  # type: ignore[arg-type]
    else:
        for index, item in enumerate(source):
            if isinstance(item, Frame | Gap):
                yield item
                continue
            is_source = isinstance(item, str | os.PathLike)
            try:
                yield from frames_of(item) if is_source else [as_frame(item, index)]
            except PestwatchError as error:
                yield Gap(redact(str(item)) if is_source else "array", str(error))
