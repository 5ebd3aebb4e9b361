"""Writes chosen thresholds into a model file's manifest."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from ...edge.core.errors import PestwatchError
from ...edge.core.files import atomic_path
from ...edge.model.description import Model
from ...edge.model.manifest import MANIFEST_KEY
from ..checkpoint import load_checkpoint, save_checkpoint


def store_thresholds(model: Model, chosen: Mapping[str, float]) -> None:
    """Classes that are not named keep theirs."""
    before = zip(model.manifest.classes, model.manifest.class_thresholds, strict=True)
    manifest = replace(model.manifest, thresholds=tuple(chosen.get(name, value) for name, value in before))
    if model.path.suffix.lower() == ".safetensors":
        save_checkpoint(model.path, replace(load_checkpoint(model.path), manifest=manifest))
    elif model.path.suffix.lower() == ".onnx":
        proto = onnx.load_model(model.path, load_external_data=False)
        metadata = {entry.key: entry.value for entry in proto.metadata_props}
        onnx.helper.set_model_props(proto, metadata | {MANIFEST_KEY: manifest.to_json()})
        with atomic_path(model.path) as partial:
            partial.write_bytes(proto.SerializeToString())
    else:
        raise PestwatchError(f"{model.path} has no place for thresholds; export it to ONNX and score that")
