import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# The peers must not report usage or install packages, nor write to the user's settings.
os.environ.setdefault("YOLO_CONFIG_DIR", tempfile.gettempdir())
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", ORT_DISABLE_TELEMETRY="1")
# Tests run side by side, where torch's threads only get in each other's way.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared():
    """The folder of real photos (data/) and the peer's model (peer/), which are not part of the project."""
    folder = Path(os.environ.get("PESTWATCH_SHARED") or Path(__file__).parents[2] / "shared")
    if not (folder / "data").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set PESTWATCH_SHARED to the real-data folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PESTWATCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def pestwatch():
    """Runs the command as a user does, and returns the finished process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "pestwatch.cli", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture(scope="session")
def dots_onnx(tmp_path_factory):
    from dots import dot_model

    return dot_model(tmp_path_factory.mktemp("model") / "dots.onnx")
