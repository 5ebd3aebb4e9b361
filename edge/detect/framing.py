"""Choosing a frame's layout from what the model allows, its manifest and the user's flags."""

from dataclasses import dataclass

import cv2

from ..capture.frame import Frame
from ..capture.pixels import check_pixel_limit
from ..core.arrays import Image, Size
from ..core.errors import PestwatchError
from ..core.resizing import scaled_size
from ..model.description import Model
from ..model.layout import Layout, cheapest_tiles, letterbox, round_up, tiles
from ..model.manifest import Tile

TILE_RANGE = (64, 4096)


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

    def layout(self, frame: Size) -> Layout:
        manifest, fixed_shape = self.model.manifest, self.model.fixed_shape
        if self.tile == "off":
            if fixed_shape:
                return letterbox(frame, fixed_shape)
            return letterbox(frame, (manifest.size, manifest.size), manifest.stride)
        trained_scale = manifest.long_side / max(frame) if manifest.long_side else manifest.scale
        scaled = scaled_size(frame, self.scale or trained_scale)
        check_pixel_limit("the scaled frame", *scaled)
        if fixed_shape:
            return tiles(scaled, fixed_shape, manifest.stride)
        if self.tile == "auto":
            return cheapest_tiles(scaled, manifest.stride)
        width, height = (round_up(min(self.tile, side), manifest.stride) for side in scaled)
        return tiles(scaled, (width, height), manifest.stride)

    def pixels(self, frame: Frame, layout: Layout) -> Image:
        """The image that an engine resizes and cuts."""
        if not frame.is_photo and (self.tile == "off" or 2 * layout.scaled[0] >= frame.size[0]):
            return frame.picture.render(layout.scaled)
        if self.tile == "off":
            # From full size, as the photos that such a model was trained on, and as Ultralytics does.
            return frame.picture.render(frame.size)
        width, height = layout.scaled
        image = frame.picture.render((2 * width, 2 * height))
        # Bilinear resizing by more than two skips pixels, and with them legs and wings.
        while image.shape[1] > 2 * width and image.shape[0] > 2 * height:
            image = cv2.resize(
                image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA
            )
        return image
