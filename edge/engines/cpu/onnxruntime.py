"""ONNX Runtime on the CPU."""

import threading
from typing import Any

from ...core.arrays import Floats, Image
from ...core.errors import PestwatchError, first_line
from ...model.description import Model
from ..base import HostEngine, cpu_lanes, graph_for_cpu, network_input
from ..telemetry import import_onnxruntime


class OnnxRuntimeEngine(HostEngine):
    name = "onnxruntime"

    def __init__(self, model: Model, threads: int | None = None) -> None:
        super().__init__(model, threads)
        self.lanes = cpu_lanes(self.threads)
        self._runtime = import_onnxruntime()
        self._lock = threading.Lock()
        self._sessions = {False: self._open(False)}
        self._input_name = self._sessions[False].get_inputs()[0].name

    def infer(self, tile: Image, overlapped: bool) -> Floats:
        with self._lock:
            if overlapped not in self._sessions:
                self._sessions[overlapped] = self._open(overlapped)
            session = self._sessions[overlapped]
        output: Floats = session.run(None, {self._input_name: network_input(tile, self.model)})[0][0]
        return output

    def _open(self, overlapped: bool) -> Any:
        options = self._runtime.SessionOptions()
        # The count includes the calling thread, and each lane brings its own.
        options.intra_op_num_threads = self.threads - (self.lanes - 1 if overlapped else 0)
        options.log_severity_level = 3
        # Spinning between frames takes the cores from decoding, and drains a battery.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            return self._runtime.InferenceSession(
                graph_for_cpu(self.model), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors share no narrower base
            raise PestwatchError(
                f"ONNX Runtime cannot load {self.model.path} ({first_line(error)}); export it again"
            ) from None
