"""`doctor --report`: what an owner of real hardware can tell the project, with nothing private in it."""

import json
import re
import time
import traceback
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from statistics import median

from ..core.errors import PestwatchError
from ..core.files import atomic_path, cache_folder
from ..detect.detector import Detector
from ..engines import ENGINES
from ..engines.gpu.checks import device_checks
from ..engines.gpu.device import open_device
from ..engines.lineup import describe
from ..model.bundled import BUNDLED_VIDEO_MODEL
from ..model.description import BUNDLED_MODEL
from .doctor import Check, examine
from .simulation import scattered_card

_TIMED_SECONDS = 1.0
_MOST_FRAMES = 200
_ADDRESS_OR_OWN_PATH = re.compile(
    r"[\w+]+://(?!NUMBER)\S+|(?<![\w.])(?:[A-Za-z]:\\|/(?!(?:dev|etc|lib|proc|sys|usr)/))[^\s\"')]+"
)


def examine_and_report(sources: Sequence[str], model: Path | None, file: Path) -> Iterator[Check]:
    """The file is written anew after each finding, so a driver that crashes the process leaves a report."""
    findings: list[Check] = []
    _write(file, findings, model)
    # The timings start only when the findings before them are in.
    for finding in chain(examine(sources, model), _gpu_checks(), _timings(findings, model)):
        findings.append(finding)
        _write(file, findings, model)
        yield finding
    _write(file, findings, model, is_complete=True)


def _gpu_checks() -> Iterator[Check]:
    try:
        device = open_device()
    except Exception as error:  # a broken library may raise anything
        yield Check("gpu checks", "absent", describe(error))
        return
    yield Check("gpu checks", "ok", "on {} (sm_{}{})".format(device.name, *device.capability))
    for name, check in device_checks(device):
        try:
            check()
            yield Check("gpu check", "ok", name)
        except Exception as error:
            line = [step for step in traceback.extract_tb(error.__traceback__) if step.name[:6] == "check_"]
            yield Check("gpu check", "problem", f"{name}, at `{line[-1].line}`: {describe(error)}")


def _timings(findings: Sequence[Check], model: Path | None) -> Iterator[Check]:
    working = {finding.subject for finding in findings if finding.state == "ok"}
    models = {"the model": model} if model else {m.stem: m for m in (BUNDLED_MODEL, BUNDLED_VIDEO_MODEL)}
    for name in (name for name in ENGINES if f"engine {name}" in working):
        for label, path in models.items():
            try:
                with Detector(path, name) as detector:
                    yield Check(f"speed {name}", "ok", f"{label}: {_speed(detector)}")
            except (PestwatchError, RuntimeError) as error:
                yield Check(f"speed {name}", "problem", f"{label}: {describe(error)}")


def _speed(detector: Detector) -> str:
    card = scattered_card((1280, 720), 12)
    boxes = [len(found) for found in detector([card] * 2 * max(detector.engine.lanes, 1))]
    detector(card)  # the frames so far have compiled and captured, side by side and alone
    seconds: list[float] = []
    while sum(seconds) < _TIMED_SECONDS and len(seconds) < _MOST_FRAMES:
        started = time.perf_counter()
        detector(card)
        seconds.append(time.perf_counter() - started)
    frames, started = len(seconds) + len(boxes), time.perf_counter()
    boxes += map(len, detector([card] * frames))
    rate = frames / (time.perf_counter() - started)
    return (
        f"{1000 * median(seconds):.1f} ms for a frame of 1280 x 720, and {rate:.1f} a second side by side; "
        f"{' or '.join(map(str, sorted(set(boxes))))} boxes for 12 insects"
    )


def _write(file: Path, findings: Sequence[Check], model: Path | None, is_complete: bool = False) -> None:
    report = {"complete": is_complete, "findings": [_public(each, model).to_dict() for each in findings]}
    with atomic_path(file) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n")


def _public(finding: Check, model: Path | None) -> Check:
    if finding.is_private:
        return Check("a source", finding.state, finding.text if finding.state == "ok" else "no picture")
    text = finding.text
    for path, stand_in in (
        (model, "MODEL"),
        (cache_folder(), "CACHE"),
    ):  # they may be relative, or hold spaces
        text = text.replace(str(path), stand_in) if path else text
    return Check(finding.subject, finding.state, _ADDRESS_OR_OWN_PATH.sub("...", text))
