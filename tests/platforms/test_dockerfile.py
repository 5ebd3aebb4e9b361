"""The Dockerfile's own lines, on a Python that is set up as Ubuntu 22.04's."""

import os
import re
import shutil
import sys

import pytest
from installs import ROOT, call, python_3_10, uv_pip

pytestmark = pytest.mark.network

VENV_SEEDS = {"pip": "22.0.2", "setuptools": "59.6.0"}
SYSTEM_PACKAGES = (
    "certifi==2020.6.20 click==8.0.3 filelock==3.6.0 idna==3.3 markdown==3.3.6 numpy==1.21.5 oauthlib==3.2.0 "
    "packaging==21.3 pillow==9.0.1 protobuf==3.12.4 pygments==2.11.2 requests==2.25.1 six==1.16.0 "
    "typing-extensions==3.10.0.2 urllib3==1.26.5 wheel==0.37.1"
)
RUNS = re.findall(r"^RUN (.*)", (ROOT / "Dockerfile.jetson").read_text().replace("\\\n", ""), re.M)
(INSTALL,) = (line for line in RUNS if "pip install" in line)


@pytest.fixture(scope="module")
def ubuntu(tmp_path_factory):
    python = python_3_10(tmp_path_factory.mktemp("ubuntu") / "usr")
    seeds = [f"{name}=={version}" for name, version in VENV_SEEDS.items()]
    uv_pip("install", "--python", python, "--no-deps", *seeds, *SYSTEM_PACKAGES.split())
    ensurepip = python.parents[1] / "lib/python3.10/ensurepip"
    call(sys.executable, "-m", "pip", "download", "--no-deps", "--dest", ensurepip / "_bundled", *seeds)
    source = (ensurepip / "__init__.py").read_text()
    for name, version in VENV_SEEDS.items():
        source = re.sub(rf'(_{name.upper()}_VERSION = )".*"', rf'\1"{version}"', source)
    (ensurepip / "__init__.py").write_text(source)
    return python.parent


def build(ubuntu, root, *lines):
    """In `root`, with what .dockerignore lets through."""
    (context := root / "tmp" / "pestwatch").mkdir(parents=True)
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{root}/opt/pestwatch/bin:{ubuntu}:/usr/bin:/bin"
    environment["PIP_COMPILE"] = "0"
    for line in lines:
        call("sh", "-c", re.sub(r"/(?=(tmp|opt)/pestwatch)", f"{root}/", line), env=environment, cwd=root)
    return {
        path.name.partition("-")[0] for path in root.glob("opt/pestwatch/lib/*/site-packages/*.dist-info")
    }


def test_the_image_installs_and_ends_by_counting(ubuntu, tmp_path):
    assert RUNS[-1].startswith("pestwatch ")
    installed = build(ubuntu, tmp_path, INSTALL, RUNS[-1])
    assert {"pestwatch", "openvino", "cuda_bindings"} <= installed
    assert not {"onnxruntime", "torch"} & installed
    assert call(tmp_path / "opt/pestwatch/bin/python", "-c", "import numpy; print(numpy.__version__)") < "2"


def test_this_python_has_the_fault_that_the_new_pip_is_for(ubuntu, tmp_path):
    steps = [step for step in INSTALL.split("&&") if "--upgrade pip" not in step]
    assert "UNKNOWN" in build(ubuntu, tmp_path, "&&".join(steps))
