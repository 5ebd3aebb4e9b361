"""Checkpoints: a network's weights in a safetensors file, with its manifest."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from ..edge.core.errors import PestwatchError, first_line
from ..edge.core.files import atomic_path
from ..edge.model.manifest import MANIFEST_KEY, Manifest
from .architectures import Design
from .ultralytics_import import import_checkpoint

SWITCHES_KEY = "switches"
# A checkpoint of version 1 was built with these, and does not name them.
_UNNAMED_IN_VERSION_1 = {"kma": {"heads": 1, "separable": False}, "wsd": {"position_in_tokens": False}}


@dataclass(frozen=True)
class Checkpoint:
    network: nn.Module
    """As trained, with its BatchNorms. `architectures.deployed` gives the form for inference."""
    manifest: Manifest
    design: Design


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    from safetensors.torch import save  # here, so that the GPU tests run without it

    weights = {name: value.cpu().contiguous() for name, value in checkpoint.network.state_dict().items()}
    metadata = {
        MANIFEST_KEY: replace(checkpoint.manifest, architecture=checkpoint.design.architecture).to_json(),
        SWITCHES_KEY: json.dumps(dict(checkpoint.design.switches)),
    }
    with atomic_path(path) as partial:
        partial.write_bytes(save(weights, metadata))


def load_checkpoint(file: str | Path) -> Checkpoint:
    """One of our checkpoints, or an Ultralytics `.pt`. The network is on the CPU, in eval mode."""
    path = Path(file)
    if not path.is_file():
        raise PestwatchError(f"{path}: no such model file; check the path")
    checkpoint = _load_ultralytics(path) if path.suffix.lower() == ".pt" else _load_own(path)
    checkpoint.network.eval()
    return checkpoint


def _load_own(path: Path) -> Checkpoint:
    from safetensors import SafetensorError, safe_open
    from safetensors.torch import load_file

    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        manifest = Manifest.from_json(metadata[MANIFEST_KEY], str(path))
        switches = json.loads(metadata[SWITCHES_KEY])
        if json.loads(metadata[MANIFEST_KEY])["version"] == 1:
            switches |= _UNNAMED_IN_VERSION_1.get(manifest.architecture.partition("-")[0], {})
        design = Design(manifest.architecture, len(manifest.classes), switches)
        network = design.build()
        network.load_state_dict(load_file(path))
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise PestwatchError(
            f"{path} is no pestwatch checkpoint, or is damaged ({first_line(error)}); copy it again"
        ) from error
    return Checkpoint(network, manifest, design)


def _load_ultralytics(path: Path) -> Checkpoint:
    imported = import_checkpoint(path)
    manifest = Manifest(
        classes=tuple(imported.classes),
        size=imported.size,
        architecture=imported.design.architecture,
        origin=f"Ultralytics checkpoint {path.name}",
        licence="AGPL-3.0",
    )
    return Checkpoint(imported.network, manifest, imported.design)
