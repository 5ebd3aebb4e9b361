"""A comparison's folder: one training run for each contender and repeat, with its scores."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ...edge.core.errors import PestwatchError
from ...edge.core.files import atomic_path
from ..data.dataset import fingerprint
from ..evaluation.report import evaluate
from ..torch_engine import open_detector
from ..training.folder import Epoch
from ..training.recipe import Recipe
from ..training.trainer import Trainer
from .contenders import Contender
from .repeats import Repeat

_ONLY_SPEED = {"workers", "cache_gigabytes"}


@dataclass(frozen=True)
class RunResult:
    scores: dict[str, float]
    precision_curve: list[float]  # the mean over classes, at IoU 0.5
    history: list[Epoch]
    size: int
    origin: str  # of its first weights; empty for a run from scratch
    warning: str | None


_RESULT = TypeAdapter(RunResult)


@dataclass(frozen=True)
class Run:
    contender: Contender
    repeat: Repeat
    out: Path

    @property
    def folder(self) -> Path:
        return self.out / self.contender.folder_name / self.repeat.name

    @property
    def weights(self) -> Path:
        """The last epoch's: the best epoch is chosen on photos that may be the ones scored."""
        return self.folder / "last.safetensors"

    @property
    def recipe(self) -> Recipe:
        return self.contender.recipe.model_copy(update={"seed": self.repeat.seed})

    def check_terms(self) -> None:
        """Refuses a run that began on other terms. Unlike `train`, it takes no further epochs."""
        if not self.weights.exists():
            return
        try:
            begun = dict(json.loads((self.folder / "terms.json").read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            raise PestwatchError(f"{self.folder} is no run of compare; choose another --out") from None
        if changed := [key for key, value in self._terms().items() if begun.get(key) != value]:
            raise PestwatchError(f"{self.folder} holds a run with other '{changed[0]}'; choose another --out")

    def record_terms(self) -> None:
        with atomic_path(self.folder / "terms.json") as partial:
            partial.write_text(json.dumps(self._terms()))

    def result(self) -> RunResult | None:
        """None until the run is trained and scored."""
        try:
            return (
                _RESULT.validate_json((self.folder / "result.json").read_bytes())
                if self.weights.exists()
                else None
            )
        except (FileNotFoundError, ValidationError):
            return None

    def score(self, trainer: Trainer) -> RunResult:
        with open_detector(self.weights) as detector:
            report = evaluate(detector, self.repeat.scored)
        overall = report.overall
        scores = {
            "mAP50": overall.map50,
            "mAP50-95": overall.map50_95,
            "P": overall.precision,
            "R": overall.recall,
            "F1": overall.f1,
            "count error": report.count_error.mean_absolute,
        }
        curves = [item.precision_curve for item in report.classes.values() if item.precision_curve]
        result = RunResult(
            {name: value or 0.0 for name, value in scores.items()},  # only P can lack, where nothing is found
            np.mean(curves, 0).tolist(),
            trainer.history,
            trainer.recipe.size,
            trainer.manifest.origin,
            trainer.failure_to_learn(),
        )
        with atomic_path(self.folder / "result.json") as partial:
            partial.write_bytes(_RESULT.dump_json(result))
        return result

    def _terms(self) -> dict[str, Any]:
        dataset, terms = self.repeat.dataset, self.recipe.model_dump(mode="json", exclude=_ONLY_SPEED)
        size = self.recipe.size if "size" in self.recipe.model_fields_set else None
        photos = [fingerprint(dataset.classes, split) for split in dataset.splits.values()]
        return terms | {"size": size, "photos": photos}


def plan_runs(contenders: Sequence[Contender], repeats: Sequence[Repeat], out: Path) -> list[list[Run]]:
    """By repeat, so that a comparison that is cut short is still a fair one."""
    rounds = [[Run(contender, repeat, out) for contender in contenders] for repeat in repeats]
    for runs in rounds:
        for run in runs:
            run.check_terms()
    return rounds
