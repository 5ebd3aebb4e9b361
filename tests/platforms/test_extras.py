"""On each machine that we name, each extra resolves to at most one onnxruntime and one CUDA."""

import re

import pytest
from installs import JETSON_KERNEL, requirements, uv_pip

pytestmark = pytest.mark.network

MACHINES = {
    # Python, uv's name for the platform, processor, kernel, and the major version of CUDA that it must get
    "Ubuntu 22.04": ("3.10", "x86_64-manylinux_2_35", "x86_64", "5.15.0-generic", "12"),
    "Ubuntu 24.04": ("3.12", "x86_64-manylinux_2_39", "x86_64", "6.8.0-generic", "13"),
    "Windows": ("3.12", "x86_64-pc-windows-msvc", "AMD64", "11", "13"),
    "JetPack 6": ("3.10", "aarch64-manylinux_2_35", "aarch64", JETSON_KERNEL, "12"),
    "JetPack 7": ("3.12", "aarch64-manylinux_2_39", "aarch64", "6.8.12-tegra", "13"),
    "Raspberry Pi OS": ("3.11", "aarch64-manylinux_2_36", "aarch64", "6.6.51+rpt-rpi-v8", "13"),
}
# These fetch gigabytes just to tell their requirements, and carry their CUDA in their parent's name.
HUGE = "tensorrt-cu12-libs\ntensorrt-cu13-libs\n"
OF_CUDA = re.compile(r"^(?:cuda-(?:bindings|toolkit)==|nvidia-cuda-(?:runtime|nvrtc)==|\S+-cu)(1\d)\b", re.M)


def resolved(tmp_path, machine, *extras):
    python, platform, processor, kernel, _ = MACHINES[machine]
    markers = {"python_version": python, "platform_machine": processor, "platform_release": kernel}
    (tmp_path / "left-out.txt").write_text(HUGE)
    options = ["--python-version", python, "--python-platform", platform, "--no-header", "--no-annotate"]
    options += ["--only-binary", ":all:", "--excludes", "left-out.txt"]
    options += ["--no-binary", "tensorrt-cu12", "--no-binary", "tensorrt-cu13"]
    uv_pip("compile", "-", "-o", "pins.txt", *options, input=requirements(extras, markers), cwd=tmp_path)
    pins = (tmp_path / "pins.txt").read_text()
    return set(re.findall(r"^([\w-]+)==", pins, re.M)), set(OF_CUDA.findall(pins))


@pytest.mark.parametrize("extra", ["openvino", "onnxruntime", "cuda", "tensorrt", "jetson"])
@pytest.mark.parametrize("machine", MACHINES)
def test_an_extra_resolves(tmp_path, machine, extra):
    names, cuda = resolved(tmp_path, machine, extra)
    assert "openvino" in names and "torch" not in names
    if extra == "cuda" and machine == "JetPack 6":  # there is no such build
        assert not cuda and "onnxruntime" not in names
        return
    runtimes = {"onnxruntime": {"onnxruntime"}, "cuda": {"onnxruntime-gpu"}}.get(extra, set())
    assert names & {"onnxruntime", "onnxruntime-gpu"} == runtimes
    if extra in ("cuda", "tensorrt", "jetson"):
        assert cuda == {MACHINES[machine][-1]}
    assert bool(names & {"tensorrt-cu12", "tensorrt-cu13"}) == (
        extra == "tensorrt" and "JetPack" not in machine
    )


@pytest.mark.parametrize("extra", ["cuda", "tensorrt"])
@pytest.mark.parametrize("machine", ["Ubuntu 22.04", "Ubuntu 24.04"])
def test_torch_comes_with_the_same_cuda(tmp_path, machine, extra):
    names, cuda = resolved(tmp_path, machine, "train", extra)
    assert "torch" in names and "onnxruntime" not in names and cuda == {MACHINES[machine][-1]}


@pytest.mark.parametrize("machine", ["Ubuntu 22.04", "Ubuntu 24.04", "Windows"])
def test_nvdec_resolves_beside_tensorrt(tmp_path, machine):
    names, cuda = resolved(tmp_path, machine, "tensorrt", "nvdec")
    assert "pynvvideocodec" in names and cuda == {MACHINES[machine][-1]}
