"""The engines that may run a model, and why some of them do not."""

from collections.abc import Container, Iterable
from importlib import import_module

from ..core.errors import PestwatchError, first_line
from ..core.machine import has_nvidia_gpu, is_jetson
from ..model.description import Model, is_engine_file
from . import ENGINE_NAMES, ENGINES
from .base import Engine
from .remedies import NotInstalledError, install_remedy


class Lineup:
    """Engines by name, fastest first. One that has failed is not opened again."""

    def __init__(self, model: Model, names: Iterable[str], threads: int | None = None) -> None:
        self._model, self._names, self._threads = model, tuple(names), threads
        self.failures: dict[str, str] = {}
        self._absent: set[str] = set()

    def open_next(self) -> Engine | None:
        for name in self._names:
            if name not in self.failures:
                try:
                    return open_named(self._model, name, self._threads)
                except PestwatchError as error:
                    # JetPack brings the fastest engine, so there its absence is a fault.
                    if isinstance(error, NotInstalledError) and not (name == "tensorrt" and is_jetson()):
                        self._absent.add(name)
                    self.failures[name] = str(error)
        return None

    def require_next(self) -> Engine:
        if engine := self.open_next():
            return engine
        raise PestwatchError(f"no engine can run {self._model.path}: {self._listed(self.failures.keys())}")

    def fault(self) -> str:
        """Why engines that this machine has do not run. Empty if nothing is wrong."""
        return self._listed(self.failures.keys() - self._absent)

    def unused_gpu(self) -> str:
        """Empty unless there is a GPU, and every engine for it has failed."""
        names = [name for name in self._names if ENGINES[name].on_gpu]
        if not names or not self.failures.keys() >= set(names) or not (self.fault() or has_nvidia_gpu()):
            return ""
        return f"the GPU is not used ({self.fault() or self.failures[names[0]]})"

    def _listed(self, names: Container[str]) -> str:
        return " | ".join(f"{name}: {self.failures[name]}" for name in self._names if name in names)


def open_named(model: Model, name: str, threads: int | None = None) -> Engine:
    if name == "torch":
        raise PestwatchError(f"torch runs checkpoints, and {model.path} is none; choose another engine")
    if name not in ENGINES:
        raise PestwatchError(f"no engine named {name!r} runs ONNX files; choose {', '.join(ENGINE_NAMES)}")
    if is_engine_file(model.path) and name != "tensorrt":
        raise PestwatchError(f"{name} cannot run {model.path}; use --engine tensorrt, or give the ONNX file")
    listing = ENGINES[name]
    try:
        kind = getattr(import_module(listing.module, __package__), listing.class_name)
        engine: Engine = kind(model) if listing.on_gpu else kind(model, threads)
    except PestwatchError:
        raise
    except Exception as error:  # a broken library may raise anything
        failure = NotInstalledError if isinstance(error, ModuleNotFoundError) else PestwatchError
        raise failure(
            f"the {name} engine cannot load ({first_line(error)}); {install_remedy(name)}"
        ) from error
    return engine


def describe(error: Exception) -> str:
    """As text, since an error that is kept keeps its engine's memory."""
    return str(error) if isinstance(error, PestwatchError) else f"{type(error).__name__}: {first_line(error)}"
