"""Choosing a frame's layout from what the model allows, its manifest and the user's flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np

from ..capture.frame import Frame
from ..capture.pixels import check_pixel_limit
from ..core.arrays import Boxes, Floats, Image, Size
from ..core.boxes import area
from ..core.errors import PestwatchError
from ..core.resizing import scaled_size
from ..model.description import Model
from ..model.layout import Layout, cheapest_tiles, letterbox, round_up, tiles
from ..model.manifest import Tile
from .scaling import Scales

TILE_RANGE = (64, 4096)
_USUAL_LONG_SIDE = 1280
_SMALLEST_TRAINING_PHOTO = 256  # so that it fills a sample


class PictureError(PestwatchError):
    """One picture's fault, and not the engine's, so a stream can go on."""


@dataclass(frozen=True)
class Framing:
    model: Model
    tile: Tile
    scale: float | None
    """None leaves the scale to the manifest."""

    @classmethod
    def choose(cls, model: Model, tile: Tile | None = None, scale: float | None = None) -> "Framing":
        """With neither given, the model is fed as it was trained. A scale alone asks for tiles."""
        if scale is not None and not 0 < scale <= 16:
            raise PestwatchError(f"a scale of {scale} is out of range; give one above 0 and at most 16")
        if scale is not None and tile == "off":
            raise PestwatchError("a scale has no effect when tiling is off; drop one of the two")
        if tile is None:
            tile = "auto" if scale is not None and model.manifest.tile == "off" else model.manifest.tile
        if tile not in ("auto", "off"):
            if not isinstance(tile, int) or not TILE_RANGE[0] <= tile <= TILE_RANGE[1]:
                raise PestwatchError(
                    f"{tile!r} is no tile size; give auto, off, or {TILE_RANGE[0]} to {TILE_RANGE[1]} pixels"
                )
            if model.fixed_shape not in (None, (tile, tile)):
                raise PestwatchError(
                    f"{model.path} takes only inputs of {model.fixed_shape}; use --tile auto"
                )
        return cls(model, tile, scale)

    @property
    def adapts(self) -> bool:
        """Whether the scale is chosen from each picture's insects."""
        return self.tile != "off" and self.scale is None and self.model.manifest.insect_side is not None

    def photo_scales(self, frame: Size, card_share: float | None) -> Scales:
        if self.adapts:
            return Scales.of_photo(frame, card_share, self._long_side)
        return self.video_scales(frame)

    def video_scales(self, frame: Size) -> Scales:
        if self.adapts:
            return Scales.of_video(frame, self._long_side)
        manifest = self.model.manifest
        trained_scale = manifest.long_side / max(frame) if manifest.long_side else manifest.scale
        return Scales(self.scale or trained_scale, range(1))

    def labelled_layout(self, frame: Size, xyxy: Boxes) -> Layout:
        """For training: the layout that a photo would get, were all its insects found."""
        scales, side = self.photo_scales(frame, None), self.model.manifest.insect_side
        if not (self.adapts and side and len(xyxy)):
            return self.layout(frame, scales.usual)
        wanted = side / float(np.median(np.sqrt(area(xyxy))))
        least = max(scales.at(scales.steps[0]), min(_SMALLEST_TRAINING_PHOTO / min(frame), 1))
        return self.layout(frame, min(max(wanted, least), scales.at(scales.steps[-1])))

    @property
    def _long_side(self) -> int:
        return self.model.manifest.long_side or _USUAL_LONG_SIDE

    def layout(self, frame: Size, scale: float | None = None) -> Layout:
        """At the given scale, or else at the one that a frame gets before its insects are known."""
        manifest, fixed_shape = self.model.manifest, self.model.fixed_shape
        if self.tile == "off":
            if fixed_shape and self.model.stretches:
                return Layout(fixed_shape, fixed_shape, ((0, 0),))
            if fixed_shape:
                return letterbox(frame, fixed_shape)
            return letterbox(frame, (manifest.size, manifest.size), manifest.stride)
        scaled = scaled_size(frame, scale or self.video_scales(frame).usual)
        with _blaming_the_picture():
            check_pixel_limit("the scaled frame", *scaled)
        if fixed_shape:
            return tiles(scaled, fixed_shape, manifest.stride)
        if self.tile == "auto":
            # Each card has a shape of its own, and a new shape costs an engine more than some padding does.
            return cheapest_tiles(scaled, manifest.stride * (3 if manifest.card_only else 1))
        width, height = (round_up(min(self.tile, side), manifest.stride) for side in scaled)
        return tiles(scaled, (width, height), manifest.stride)

    def resizes_at_once(self, frame: Frame, layout: Layout) -> bool:
        """Whether a video's frame goes to its scaled size in one step."""
        return not frame.is_photo and (self.tile == "off" or 2 * layout.scaled[0] >= frame.size[0])

    def pixels(self, frame: Frame, layout: Layout) -> Image:
        """The image that an engine resizes and cuts."""
        if self.resizes_at_once(frame, layout):
            return _render(frame, layout.scaled)
        if self.tile == "off":
            # From full size, as the photos that such a model was trained on, and as Ultralytics does.
            return _render(frame, frame.size)
        # A photo's decoder shrinks by averaging, and a video's by bilinear sampling.
        width, height = (side * (1 if frame.is_photo else 2) for side in layout.scaled)
        return _halved(_render(frame, (width, height)), layout.scaled)


class Pixels:
    """A picture that may be looked at more than once, and is decoded again only for more detail."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._image: Image | None = None

    def at(self, scale: float) -> Image:
        """The whole picture, with enough detail for that scale."""
        wanted = scaled_size(self._frame.size, min(scale, 1))
        if self._image is None or self._image.shape[1] < wanted[0]:
            self._image = _render(self._frame, wanted)
        return self._image

    def part(self, scale: float, extent: Boxes | None) -> tuple[Image, Floats, Size]:
        """An image to resize to that scale, with its corner and size in the frame. `extent` is in shares."""
        image, corner, size = self.at(scale), np.zeros(2), self._frame.size
        if extent is not None:
            rendered = np.array(image.shape[1::-1])
            left, top, right, bottom = np.round(extent * np.tile(rendered, 2)).astype(int).tolist()
            image, factor = image[top:bottom, left:right], size / rendered
            corner, size = (left, top) * factor, scaled_size((right - left, bottom - top), float(factor[0]))
        return np.ascontiguousarray(_halved(image, scaled_size(size, scale))), corner, size


def _halved(image: Image, at_least: Size) -> Image:
    """Bilinear resizing by more than two skips pixels, and with them legs and wings."""
    while image.shape[1] >= 2 * at_least[0] and image.shape[0] >= 2 * at_least[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return image


def _render(frame: Frame, at_least: Size) -> Image:
    with _blaming_the_picture():
        return frame.picture.render(at_least)


@contextmanager
def _blaming_the_picture() -> Iterator[None]:
    try:
        yield
    except PestwatchError as error:
        raise PictureError(str(error)) from error
