import os
import subprocess
import sys

import pytest
from emulated_gpu import compile_library

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.edge.engines.gpu.device import KERNELS

pytest.importorskip("cuda.bindings")
from pestwatch.edge.engines.gpu.cuda_bindings import compile_kernels


@pytest.fixture(scope="module")
def with_driver(tmp_path_factory):
    """Runs Python code in a process where the real cuda-bindings find the emulated driver."""
    from cuda.pathfinder import find_nvidia_header_directory

    folder = tmp_path_factory.mktemp("driver")
    headers = find_nvidia_header_directory("cudart")
    compile_library(
        "emulated_driver.cpp", folder / "libcuda.so.1", f"-I{headers}", "-Wl,-soname,libcuda.so.1"
    )

    def run(code, **variables):
        environment = {**os.environ, "LD_LIBRARY_PATH": str(folder), **variables}
        command = [sys.executable, "-X", "faulthandler", "-c", code]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("capability", [(8, 6), (8, 7), (8, 9), (9, 0)])
def test_the_kernels_compile(capability):
    cubin = compile_kernels(capability)
    assert cubin.startswith(b"\x7fELF") and all(name.encode() in cubin for name in KERNELS)


def test_an_unknown_gpu_is_named_as_the_cause():
    with pytest.raises(PestwatchError, match=r"gpu-architecture.*knows this GPU"):
        compile_kernels((1, 0))


def test_the_pipeline_runs_through_the_real_bindings(with_driver):
    done = with_driver(
        "import logging\n"
        "from pestwatch.edge.engines.gpu.checks import CHECKS\n"
        "from pestwatch.edge.engines.gpu.device import open_device\n"
        "logging.basicConfig(level='INFO')\n"
        "for check in CHECKS: check(open_device())\n"
        "print(open_device().name, open_device().capability)"
    )
    assert (done.stdout, done.stderr) == ("Emulated GPU (8, 9)\n", "")  # a failed capture would be logged


def test_a_driver_with_no_gpu_gives_the_remedy(with_driver):
    done = with_driver(
        "from pestwatch.edge.engines.gpu.device import open_device; open_device()", EMULATE_NO_DEVICE="1"
    )
    assert "PestwatchError: cuInit failed with CUDA_ERROR_NO_DEVICE; check nvidia-smi" in done.stderr


def test_a_driver_older_than_the_libraries_is_named_as_the_cause(with_driver):
    done = with_driver(
        "from pestwatch.edge.engines.gpu.device import open_device; open_device()", EMULATE_OLD_DRIVER="1"
    )
    assert "runs only CUDA 12; update the NVIDIA driver to 580" in done.stderr
