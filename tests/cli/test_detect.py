import csv
import json
import os
import signal
import subprocess
import sys

import av
import cv2
import pytest
from dots import card, dot_model
from rtsp import RtspCamera, free_port, program, wait_until
from videos import write_video


def write_card(path, dots):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, card([(30 + 20 * n, 200) for n in range(dots)]))[1].tobytes())
    return path


def start(*arguments, **options):
    command = [sys.executable, "-m", "pestwatch.cli", "detect", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_a_batch_goes_on_past_an_unreadable_file(pestwatch, dots_onnx, tmp_path):
    write_card(tmp_path / "card2.jpg", 2), write_card(tmp_path / "card10.jpg", 0)
    (tmp_path / "card3.jpg").write_text("not a photo")
    done = pestwatch("detect", ".", "missing.jpg", "--model", dots_onnx, "--jsonl", "-", cwd=tmp_path)
    first, second = map(json.loads, done.stdout.splitlines())
    assert first | {"time": 0, "detections": 0} == {
        "source": "card2.jpg", "frame": 0, "time": 0, "time_doubtful": True, "width": 640, "height": 480,
        "detections": 0, "counts": {"dot": 2},
    }  # fmt: skip
    assert {tuple(box["xyxy"]) for box in first["detections"]} == {(30, 200, 38, 208), (50, 200, 58, 208)}
    assert (second["source"], second["counts"]) == ("card10.jpg", {"dot": 0})
    assert done.returncode == 1
    assert "card3.jpg" in done.stderr and "missing.jpg" in done.stderr


def test_names_stay_text_in_the_table_and_the_spreadsheet(pestwatch, tmp_path):
    model = dot_model(tmp_path / "m.onnx", classes=("@SUM(1)",))
    write_card(tmp_path / "=1+1 [red]\x1b.jpg", 3)
    done = pestwatch("detect", ".", "--model", model, "--csv", "out/counts.csv", cwd=tmp_path)
    with open(tmp_path / "out/counts.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["source"], row["'@SUM(1)"], row["total"]) == ("'=1+1 [red]\x1b.jpg", "3", "3")
    assert done.stdout.splitlines()[1].split() == ["=1+1", "[red]\\x1b.jpg", "1", "3"]


def test_saving_replaces_no_photo_and_its_copies_are_not_counted_again(pestwatch, dots_onnx, tmp_path):
    photos = [write_card(tmp_path / name, 1) for name in ("piège/粘虫板.jpg", "b/粘虫板.png")]
    originals = [photo.read_bytes() for photo in photos]
    for _ in range(2):
        done = pestwatch(
            "detect", tmp_path, "--model", dots_onnx, "--save", tmp_path / "seen", "--jsonl", "-"
        )
        assert len(done.stdout.splitlines()) == 2
    assert sorted(path.name for path in tmp_path.glob("seen/*.jpg")) == ["粘虫板-2.jpg", "粘虫板.jpg"]
    assert pestwatch("detect", photos[0], "--model", dots_onnx, "--save", photos[0].parent).returncode == 0
    assert pestwatch("detect", photos[1], "--model", dots_onnx, "--csv", photos[0]).returncode == 2
    assert [photo.read_bytes() for photo in photos] == originals


def test_an_annotated_video_keeps_the_true_times(pestwatch, dots_onnx, tmp_path):
    video = write_video(tmp_path / "v.mp4", [card([(300, 200)])] * 4, times_ms=[0, 40, 80, 2000])
    done = pestwatch("detect", video, "--model", dots_onnx, "--save", tmp_path / "seen", "--jsonl", "-")
    assert [json.loads(line)["time"] for line in done.stdout.splitlines()] == [0, 0.04, 0.08, 2]
    with av.open(str(tmp_path / "seen/v.mp4")) as saved:
        frames = list(saved.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.08, 2])
    assert frames[0].to_ndarray(format="bgr24")[208, 304, 1] < 150  # the box's lower edge, over a yellow card


def test_ctrl_c_on_a_live_feed_leaves_whole_files_and_no_password(dots_onnx, tmp_path):
    clip = write_video(tmp_path / "v.mp4", [card([(9 + n, 40)]) for n in range(30)])
    lines, out = tmp_path / "out.jsonl", tmp_path / "seen"
    with RtspCamera(clip, tmp_path, "scout", "hunter2") as camera:
        url = camera.url.replace("//", "//scout:hunter2@")
        process = start(url, "--model", dots_onnx, "--jsonl", lines, "--save", out)
        wait_until(lambda: lines.exists() and lines.read_text().count("\n") > 10)
        process.send_signal(signal.SIGINT)
        printed = "".join(process.communicate(timeout=60))
    records = [json.loads(line) for line in lines.read_text().splitlines()]
    assert process.returncode == 0
    assert all(record["counts"] == {"dot": 1} for record in records)
    (saved,) = out.glob("*.mp4")
    with av.open(str(saved)) as video:
        assert len(list(video.decode(video=0))) == len(records)
    assert "hunter2" not in printed + lines.read_text() + saved.name


@pytest.mark.parametrize("scheme", ["rtsp", "http", "rstp"])
def test_a_camera_that_is_not_there_fails_without_its_password(pestwatch, dots_onnx, scheme):
    done = pestwatch("detect", f"{scheme}://u:dum@my%21x@127.0.0.1:{free_port()}/a", "--model", dots_onnx)
    assert done.returncode == 1
    assert "127.0.0.1" in done.stderr
    assert not any(piece in done.stdout + done.stderr for piece in ("dum", "my%21", "my!", "Traceback"))


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["empty"], 1, "no photos"),
        (["a.jpg", "--model", "none.onnx"], 1, "no such model"),
        (["a.jpg", "--tile", "huge"], 2, "--tile"),
        (["a.jpg", "--conf", "25"], 2, "--conf"),
        (["a.jpg", "--save", "a.jpg"], 1, "a.jpg"),
        ([], 2, "SOURCE"),
    ],
)
def test_mistakes_get_one_line(pestwatch, dots_onnx, tmp_path, arguments, status, cause):
    (tmp_path / "empty").mkdir(), write_card(tmp_path / "a.jpg", 1)
    done = pestwatch("detect", "--model", dots_onnx, *arguments, cwd=tmp_path)
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("Running"))
    assert (done.returncode, cause in line) == (status, True)


def test_the_preview_opens_a_window_where_there_is_a_display(pestwatch, dots_onnx, tmp_path):
    pytest.importorskip("tkinter")
    video = write_video(tmp_path / "v.mp4", [card([(300, 200)])] * 5)
    command = ["detect", video, "--model", dots_onnx, "--show"]
    assert "no window can open" in pestwatch(*command, env=os.environ | {"DISPLAY": ""}).stderr
    shown = [program("xvfb-run"), "-a", sys.executable, "-m", "pestwatch.cli", *command]
    assert subprocess.run(shown, capture_output=True, timeout=120).returncode == 0
