"""A network as a numbered list of layers, the form in which the papers describe theirs."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from .blocks import Concat
from .head import Detect, Predictions


class LayerList(nn.Module):
    """Each method appends a layer, fed by the one before unless it says otherwise, and returns its number."""

    def __init__(self) -> None:
        super().__init__()
        self.model = nn.ModuleList()
        self.sources: dict[int, tuple[int, ...]] = {}
        self.widths = {-1: 3}  # layer -1 is the image
        self.strides = {-1: 1}

    @property
    def last(self) -> int:
        return len(self.model) - 1

    def add(self, block: Callable[..., nn.Module], width: int, *arguments: Any, **options: Any) -> int:
        """Append `block(input width, width, *arguments, **options)`."""
        layer = block(self.widths[self.last], width, *arguments, **options)
        return self._append(layer, (self.last,), width, self.strides[self.last])

    def down(self, block: Callable[..., nn.Module], width: int, **options: Any) -> int:
        """As `add`, for a block that halves the map."""
        number = self.add(block, width, **options)
        self.strides[number] *= 2
        return number

    def up(self, block: Callable[[int], nn.Module] | None = None) -> int:
        """Double the map, by nearest neighbour unless a block is given."""
        width = self.widths[self.last]
        layer = block(width) if block else nn.Upsample(scale_factor=2)
        return self._append(layer, (self.last,), width, self.strides[self.last] // 2)

    def cat(self, other: int) -> int:
        width = self.widths[self.last] + self.widths[other]
        return self._append(Concat(), (self.last, other), width, self.strides[other])

    def fuse(self, block: Callable[[int], nn.Module], first: int, second: int) -> int:
        """Append a block that merges two earlier layers of one width."""
        width = self.widths[first]
        return self._append(block(width), (first, second), width, self.strides[first])

    def detect(self, levels: list[int], classes: int, separable: bool = True) -> "LayerList":
        head = Detect([self.widths[n] for n in levels], [self.strides[n] for n in levels], classes, separable)
        return self.end_with(head, levels)

    def end_with(self, head: nn.Module, levels: list[int]) -> "LayerList":
        self._append(head, tuple(levels), 0, 1)
        return self

    def _append(self, layer: nn.Module, sources: tuple[int, ...], width: int, stride: int) -> int:
        self.model.append(layer)
        self.sources[self.last], self.widths[self.last], self.strides[self.last] = sources, width, stride
        return self.last

    def drop_dead_layers(self) -> None:
        """Remove layers that feed nothing; the others keep their numbers."""
        needed = {self.last}
        for number in sorted(self.sources, reverse=True):
            if number in needed:
                needed.update(self.sources[number])
            else:
                del self.sources[number]
                self.model[number] = nn.Identity()

    def forward(self, images: Tensor) -> Predictions | Tensor:
        last_reader = {source: number for number, sources in self.sources.items() for source in sources}
        maps = {-1: images}
        for number, sources in self.sources.items():
            inputs = [maps.pop(n) if last_reader[n] == number else maps[n] for n in sources]
            maps[number] = self.model[number](*inputs)
        return maps[self.last]
