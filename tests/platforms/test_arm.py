"""JetPack 6's own aarch64 wheels, under qemu-user on an Orin's CPU topology, give x86's counts."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from installs import JETSON_KERNEL, ROOT, python_3_10, requirements, uv_pip
from rtsp import program
from stations import total

from pestwatch.edge.app.simulation import SimulatedCard

pytestmark = pytest.mark.network

CORES = 8
ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
JETPACK_6 = {"python_version": "3.10", "platform_machine": "aarch64", "platform_release": JETSON_KERNEL}
CORE = (
    "model name\t: ARMv8 Processor rev 1 (v8l)\n"
    "Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp "
    "cpuid asimdrdm lrcpc dcpop asimddp\n"
    "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd42\nCPU revision\t: 1\n"
)


def write_orin(root, online):
    """qemu looks for every path in this folder first. Linux 5.15 shows an Orin's clusters of four so."""
    shutil.copytree(ARM_LIBRARIES, root / "lib", symlinks=True)
    cpu = "sys/devices/system/cpu"
    files = {
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64",
        "proc/cpuinfo": "\n".join(f"processor\t: {core}\n{CORE}" for core in range(online)),
        f"{cpu}/kernel_max": 255,
        f"{cpu}/possible": f"0-{CORES - 1}",
        f"{cpu}/present": f"0-{CORES - 1}",
        f"{cpu}/online": f"0-{online - 1}",
    }
    for core in range(CORES):
        entries = {"online": int(core < online), "cpufreq/cpuinfo_max_freq": 1984000}
        entries["cpufreq/cpuinfo_min_freq"] = 115200
        if core < online:
            cluster = f"{core // 4 * 4}-{min(core // 4 * 4 + 3, online - 1)}"
            topology = {"physical_package_id": core // 4, "core_id": core % 4}
            topology |= dict.fromkeys(("core_siblings_list", "package_cpus_list"), cluster)
            topology |= dict.fromkeys(("thread_siblings_list", "core_cpus_list"), core)
            topology["cluster_cpus_list/absent"] = ""  # as a folder, it hides the host's file
            entries |= {f"topology/{name}": value for name, value in topology.items()}
        files |= {f"{cpu}/cpu{core}/{name}": value for name, value in entries.items()}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


@pytest.fixture(scope="module")
def jetpack(tmp_path_factory):
    """Its Python, and a folder of its packages. An install of 0.1.0 has left onnxruntime among them."""
    folder = tmp_path_factory.mktemp("jetpack")
    python, packages = python_3_10(folder / "usr", "--platform", "linux-aarch64"), folder / "packages"
    options = (
        "--python-version",
        "3.10",
        "--python-platform",
        "aarch64-manylinux_2_35",
        "--only-binary",
        ":all:",
    )
    wanted = requirements(["jetson", "onnxruntime"], JETPACK_6)
    uv_pip("install", "--target", packages, *options, "-r", "-", input=wanted)
    uv_pip(
        "install", "--target", packages, "--no-deps", shutil.copytree(ROOT, folder / "source", ignore=_tools)
    )
    return python, packages


def _tools(_folder, names):
    return [name for name in names if name.startswith(".") or name in ("tests", "build", "runs")]


@pytest.fixture(scope="module", params=[CORES, 4], ids=["all cores on", "four cores off"])
def orin(request, jetpack, tmp_path_factory):
    python, packages = jetpack
    write_orin(root := tmp_path_factory.mktemp("orin"), request.param)
    qemu = program("qemu-aarch64"), "-cpu", "cortex-a76", "-r", JETSON_KERNEL, "-L", root

    def run(*arguments, module="pestwatch.cli"):
        command = list(map(str, (*qemu, python, "-m", module, *arguments)))
        environment = os.environ | {"PYTHONPATH": str(packages)}
        return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=root)

    run.has_cores_off = request.param < CORES
    return run


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    """Three photos of a card, with 3, 7 and 7 insects. They are small, since qemu is slow."""
    folder, card = tmp_path_factory.mktemp("trap"), SimulatedCard((448, 320), np.random.default_rng(0))
    for day, arrivals in enumerate((3, 4, 0), 1):
        assert all(card.catch(100) for _ in range(arrivals))
        cv2.imwrite(str(folder / f"trap_2026-06-0{day}_12-00-00.jpg"), card.photograph())
    return folder


def test_this_orin_has_the_fault_that_onnxruntime_is_refused_for(orin):
    assert (orin(module="onnxruntime.datasets.__init__").returncode == -signal.SIGABRT) == orin.has_cores_off


def test_detect_gives_the_same_boxes(orin, pestwatch, trap):
    arm, x86 = (run("detect", trap, "--scale", 1, "--jsonl", "-") for run in (orin, pestwatch))
    assert (arm.returncode, x86.returncode) == (0, 0), arm.stderr
    assert "on openvino" in arm.stderr and "the GPU is not used" in arm.stderr
    counts = [[json.loads(line)["counts"] for line in done.stdout.splitlines()] for done in (arm, x86)]
    assert counts[0] == counts[1] == [{"insect": count} for count in (3, 7, 7)]


def test_run_gives_the_same_catches(orin, pestwatch, trap, tmp_path):
    for name, run in (("arm", orin), ("x86", pestwatch)):
        done = run(
            "run", trap, "--scale", 1, "--store", tmp_path / name, "--timezone", "UTC", "--no-dashboard"
        )
        assert done.returncode == 0, done.stderr
    assert total(tmp_path / "arm") == total(tmp_path / "x86") >= 4


def test_doctor_survives_and_its_remedies_suit_a_jetson(orin, dots_onnx):
    done = orin("doctor", "--model", dots_onnx, "--json", "-")
    assert done.returncode == 1, done.stderr  # for the GPU, which qemu lacks
    found = {finding["subject"]: finding for finding in json.loads(done.stdout)}
    assert (found["system"]["text"], found["jetson linux"]["text"]) == ("Linux aarch64", "36.4.3")
    assert (found["engine openvino"]["state"], found["engine tensorrt"]["state"]) == ("ok", "problem")
    assert found["engine onnxruntime"]["state"] == ("absent" if orin.has_cores_off else "ok")
    assert not any("pip install" in finding["text"] for finding in found.values())
