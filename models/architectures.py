"""Every network that can be built by name."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from torch import nn

from ..edge.core.errors import PestwatchError
from .networks.baselines import yolo11, yolo12, yolov8
from .networks.cantaloupe import cantaloupe
from .networks.kma import kma
from .networks.layer_list import LayerList
from .networks.ranger import Ranger
from .networks.wsd import wsd
from .scout.network import scout

Switch = bool | int | str

# A builder takes the number of classes. Its keyword-only arguments are its switches.
ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    **{f"yolov8{scale}": partial(yolov8, scale) for scale in "nsm"},
    **{f"yolo11{scale}": partial(yolo11, scale) for scale in "nsm"},
    **{f"yolo12{scale}": partial(yolo12, scale, False) for scale in "nsm"},
    **{f"yolo12{scale}-turbo": partial(yolo12, scale, True) for scale in "nsm"},
    "cantaloupe": cantaloupe,
    "cantaloupe-conventional": partial(cantaloupe, fusion=False),
    "kma": kma,
    "kma-three-level": partial(kma, stride4_head=False),
    "wsd": wsd,
    "scout": scout,
    "ranger": Ranger,
}


def default_switches(architecture: str) -> dict[str, Switch]:
    if architecture not in ARCHITECTURES:
        raise PestwatchError(f"unknown architecture '{architecture}'; use one of {', '.join(ARCHITECTURES)}")
    parameters = inspect.signature(ARCHITECTURES[architecture]).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


@dataclass(frozen=True)
class Design:
    """Everything but the weights: `Design("kma", classes=6, switches={"kan": False}).build()`."""

    architecture: str
    classes: int
    switches: Mapping[str, Switch] = field(default_factory=dict)

    def __post_init__(self) -> None:
        defaults = default_switches(self.architecture)
        for name, value in self.switches.items():
            if name not in defaults:
                known = ", ".join(defaults) or "none"
                raise PestwatchError(f"{self.architecture} has no switch '{name}'; it has {known}")
            if type(value) is not type(defaults[name]):
                raise PestwatchError(f"switch '{name}' is {value!r}; give a value such as {defaults[name]!r}")

    def build_as_published(self) -> nn.Module:
        """The network with any layers that feed nothing, which its paper counts all the same."""
        return ARCHITECTURES[self.architecture](self.classes, **self.switches)

    def build(self) -> nn.Module:
        """An untrained network over RGB (batch, 3, height, width) in 0-1. `Head` says what it returns."""
        network = self.build_as_published()
        if isinstance(network, LayerList):
            network.drop_dead_layers()
        return network


def deployed(network: nn.Module) -> nn.Module:
    """A frozen copy for inference, in which each module that has a `fold()` has rewritten itself.

    Children fold before their parents.
    """

    def fold(module: nn.Module) -> None:
        if callable(hook := getattr(module, "fold", None)):
            hook()

    return copy.deepcopy(network).eval().apply(fold).requires_grad_(False)
