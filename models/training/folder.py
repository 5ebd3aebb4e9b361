"""The files of a training run. Each is replaced whole, so a run may be killed at any moment."""

import pickle
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import Any

import torch
import yaml

from ...edge.core.errors import PestwatchError
from ...edge.core.files import atomic_path
from ...edge.output.spreadsheet import SpreadsheetWriter
from .recipe import Recipe

# A run may go on with other values of these.
ADJUSTABLE = {
    "epochs",
    "minutes",
    "patience",
    "validate_every",
    "workers",
    "cache_gigabytes",
    "mixed_precision",
}


@dataclass(frozen=True)
class Epoch:
    """A line of the log. The scores are None for an epoch that was not validated."""

    epoch: int
    seconds: float  # since the run began, not counting time between a kill and the resumption
    learning_rate: float
    box_loss: float
    class_loss: float
    dfl_loss: float
    map50: float | None = None
    map50_95: float | None = None


def best_epoch(history: list[Epoch]) -> Epoch | None:
    """The latest of those with the highest mAP50-95."""
    scored = [epoch for epoch in history if epoch.map50_95 is not None]
    return max(scored, key=lambda epoch: (epoch.map50_95, epoch.epoch), default=None)


class TrainingFolder:
    def __init__(self, path: Path, recipe: Recipe, data_fingerprint: str) -> None:
        self.path, self._recipe = path, recipe
        self.best, self.last = path / "best.safetensors", path / "last.safetensors"
        self._state = path / "resume.state"
        self._identity = recipe.model_dump(mode="json", exclude=ADJUSTABLE) | {"data": data_fingerprint}

    def resume(self) -> tuple[list[Epoch], dict[str, Any] | None]:
        """The history and the learner's state, if this same run began here. Another run's files are kept."""
        if not self._state.exists():
            if self.best.exists() or self.last.exists():
                raise PestwatchError(f"{self.path} already holds a trained model; choose another --out")
            self.save([], None)
            return [], None
        try:
            saved = torch.load(self._state, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            raise PestwatchError(
                f"{self._state} is damaged; train from {self.last} into another --out"
            ) from error
        changed = [key for key, value in self._identity.items() if saved["identity"].get(key) != value]
        if changed and saved["history"]:
            raise PestwatchError(f"{self.path} holds a run with another '{changed[0]}'; choose another --out")
        return [Epoch(**line) for line in saved["history"]], saved["learner"]

    def save(self, history: list[Epoch], learner: dict[str, Any] | None) -> None:
        with atomic_path(self.path / "recipe.yaml") as partial:
            partial.write_text(yaml.safe_dump(self._recipe.model_dump(mode="json"), sort_keys=False), "utf-8")
        with atomic_path(self.path / "log.csv") as partial, partial.open("w", newline="") as file:
            writer = SpreadsheetWriter(file)
            writer.write(field.name for field in fields(Epoch))
            for epoch in history:
                writer.write(float(f"{v:.6g}") if isinstance(v, float) else v for v in astuple(epoch))
        # Last, so that an epoch counts as done only once all of its files are there.
        with atomic_path(self._state) as partial, partial.open("wb") as binary:
            lines = [asdict(epoch) for epoch in history]
            torch.save({"identity": self._identity, "history": lines, "learner": learner}, binary)
