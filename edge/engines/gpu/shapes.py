"""Which inputs are worth a network of their own, and how many run at once."""

import threading

from ...core.arrays import Size
from ...model.description import Model

RUNS_TO_SETTLE = 64
"""A plan and its CUDA graph take about a second, and spare a run about 15 ms."""

# The most inputs in one batch, and the most pixels, which bound its memory.
_CARD_BATCH, _JETSON_BATCH = (16, 16 * 640 * 640), (4, 4 * 640 * 384)
_HEAD_STARTS = 2
_MOST_COUNTED = 256


def largest_batch(model: Model, shape: Size, on_jetson: bool) -> int:
    if model.fixed_batch:
        return model.fixed_batch
    if not model.output_layout.needs_nms:  # NMS inside a graph is traced for one batch, whatever it declares
        return 1
    inputs, pixels = _JETSON_BATCH if on_jetson else _CARD_BATCH
    fitting = max(pixels // (shape[0] * shape[1]), 1)
    return min(1 << (fitting.bit_length() - 1), inputs)


def batch_for(waiting: int, largest: int) -> int:
    """One of three sizes, since each costs a plan. At least half of it is filled."""
    return next(size for size in (largest, min(4, largest), 1) if size <= 2 * waiting)


class Demand:
    """Counts the runs that each shape and batch is wanted for, until it has settled."""

    def __init__(self, model: Model) -> None:
        self._model, self._lock = model, threading.Lock()
        self._runs: dict[tuple[Size, int], int] = {}
        self._head_starts = _HEAD_STARTS

    def is_settled(self, shape: Size, batch: int, runs: int = 1) -> bool:
        key = shape, batch
        if self._runs.get(key, 0) >= RUNS_TO_SETTLE:
            return True
        with self._lock:
            # A letterbox, or a file's only shape, is sure to come again.
            is_usual = shape == self._model.fixed_shape or max(shape) == self._model.manifest.size
            if is_usual and batch == 1 and self._head_starts and key not in self._runs:
                runs, self._head_starts = RUNS_TO_SETTLE, self._head_starts - 1
            self._runs[key] = count = self._runs.pop(key, 0) + runs
            if len(self._runs) > _MOST_COUNTED:
                del self._runs[min(self._runs, key=self._runs.__getitem__)]
        return count >= RUNS_TO_SETTLE

    def unsettle(self, shape: Size, batch: int) -> None:
        """Its network has made way for another, and it must earn a new one."""
        with self._lock:
            self._runs.pop((shape, batch), None)
