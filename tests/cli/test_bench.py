import json

import pytest


def results(pestwatch, *arguments):
    done = pestwatch("bench", *arguments, "--seconds", 0, "--json", "-")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["results"]


def test_a_model_file_is_measured_on_each_engine_with_insects_in_view(pestwatch):
    rows = results(pestwatch, "--frame", "1280x720", "--insects", 20, "--cameras", 0)
    assert {"openvino", "onnxruntime"} <= {row["engine"] for row in rows}
    for row in rows:
        assert 18 <= row["boxes"] <= 22
        assert list(row["latency_ms"].values()) == sorted(row["latency_ms"].values())
        assert min(row["fps"], row["host_megabytes"], row["startup_seconds"], *row["stages_ms"].values()) > 0


def test_a_video_cameras_and_a_tiled_photo_are_timed(pestwatch):
    done = pestwatch(
        "bench", "--frame", "481x271", "--engine", "openvino", "--cameras", 2, "--seconds", 0, "--json", "-"
    )
    jobs = json.loads(done.stdout)["results"][0]["whole_jobs"]
    assert (jobs["cameras"], jobs["photo_tiles"]) == (2, 2) and min(jobs.values()) > 0
    assert "H.264 video" in done.stderr


def test_the_peer_needs_one_of_its_own_files(pestwatch):
    done = pestwatch("bench", "--peer")
    assert (done.returncode, ".pt file" in done.stderr) == (2, True)


@pytest.mark.slow
def test_the_peer_is_timed_alone_and_in_batches(pestwatch, shared):
    arguments = shared / "peer" / "yolo11n-traps.pt", "--peer", "--engine", "torch", "--cameras", 0
    done = pestwatch("bench", *arguments, "--seconds", 0, "--json", "-")
    assert [(row["batch"], row["fps"] > 0) for row in json.loads(done.stdout)["peer"]] == [
        (1, True),
        (16, True),
    ]


def test_an_untrained_architecture_gives_nms_work(pestwatch, tmp_path):
    pytest.importorskip("torch")
    rows = results(
        pestwatch,
        "scout",
        "--size",
        320,
        "--engine",
        "openvino",
        "--cameras",
        0,
        "--plot",
        tmp_path / "p.png",
    )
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
