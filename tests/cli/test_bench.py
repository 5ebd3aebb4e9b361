import json

import pytest


def results(pestwatch, *arguments):
    done = pestwatch("bench", *arguments, "--seconds", 0, "--json", "-")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["results"]


def test_a_model_file_is_measured_on_each_engine_with_insects_in_view(pestwatch):
    rows = results(pestwatch, "--frame", "1280x720", "--insects", 20)
    assert {"openvino", "onnxruntime"} <= {row["engine"] for row in rows}
    for row in rows:
        assert 18 <= row["boxes"] <= 22
        assert list(row["latency_ms"].values()) == sorted(row["latency_ms"].values())
        assert min(row["fps"], row["host_megabytes"], row["startup_seconds"], *row["stages_ms"].values()) > 0


def test_an_untrained_architecture_gives_nms_work(pestwatch, tmp_path):
    pytest.importorskip("torch")
    rows = results(pestwatch, "scout", "--size", 320, "--engine", "openvino", "--plot", tmp_path / "p.png")
    assert [(row["precision"], row["input"]) for row in rows] == [("fp32", [320, 192]), ("int8", [320, 192])]
    assert all(50 <= row["boxes"] <= 800 for row in rows)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_precision_that_the_file_lacks_is_refused(pestwatch):
    done = pestwatch("bench", "--precision", "fp16")
    assert (done.returncode, "checkpoint" in done.stderr) == (1, True)


@pytest.mark.slow
def test_the_papers_protocol(pestwatch):
    rows = results(pestwatch, "--papers")
    assert len(rows) == 12
    assert {row["published_on"] for row in rows} == {"", "RTX 4060", "RTX 4090", "RTX 3090"}
    assert all(row["input"] == [640, 640] and row["boxes"] for row in rows)
