"""Makes the bundled model's files from the public data sets. Run again, it goes on where it stopped.

python -m pestwatch.export.bundle DATA OUT
"""

import argparse
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from ..edge.model.bundled import BUNDLED_VIDEO_MODEL
from ..edge.model.description import BUNDLED_MODEL
from ..models.checkpoint import load_checkpoint, save_checkpoint
from ..models.scout.gathering import gather
from .exporter import export_model


def bundle(data: Path, out: Path) -> None:
    # On the gathered set, scout's INT8 proof keeps its first layers in floats, which triples its time.
    jobs = (BUNDLED_MODEL.stem, 6, None), (BUNDLED_VIDEO_MODEL.stem, 3, data / "phone-cards/data.yaml")
    for name, thinning, calibration in jobs:
        gathered = gather(data, out / f"{name}-data", thinning)
        recipe = str(files("pestwatch.configs") / f"{name}.yaml")
        train = ["train", recipe, "--data", str(gathered), "--out", str(out / name)]
        subprocess.run([sys.executable, "-m", "pestwatch.cli", *train], check=True)
        pack(out / name / "last.safetensors", calibration or gathered, out / f"{name}.onnx")


def pack(trained: Path, data: Path, onnx_file: Path) -> None:
    """The file that runs, and beside it the checkpoint that fine-tuning starts from, at half its size."""
    checkpoint = load_checkpoint(trained)
    checkpoint.network.half()
    save_checkpoint(onnx_file.with_suffix(".safetensors"), checkpoint)
    export_model(onnx_file.with_suffix(".safetensors"), onnx_file, "int8", data=data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("out", type=Path)
    bundle(**vars(parser.parse_args()))
