"""Names for the arrays that pass between stages."""

from typing import Any

from numpy.typing import NDArray

Image = NDArray[Any]
"""Height x width x 3 bytes, in BGR order."""

Boxes = NDArray[Any]
"""N x 4 floats: left, top, right, bottom. Pixel i covers i to i + 1."""

Floats = NDArray[Any]
Indices = NDArray[Any]
Mask = NDArray[Any]

Size = tuple[int, int]
"""Width, height."""
