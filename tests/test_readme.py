"""The manual's commands run, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import cv2
import pytest
from videos import write_video

from pestwatch.edge.app.simulation import simulated_trap

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def arrivals(tmp_path, monkeypatch):
    """Makes the files that the examples name, and gives the number of insects on them."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    photos = list(simulated_trap(0, 2, 2, 0))
    for day, photo in enumerate(photos, 1):
        cv2.imwrite(f"photos/2026-06-0{day}.jpg", photo.image)
    cv2.imwrite("card.jpg", photos[-1].image)
    write_video(Path("hive.mp4"), [cv2.resize(photos[-1].image, (320, 240))] * 3)
    return sum(photo.arrivals for photo in photos)


def test_the_readmes_commands(pestwatch, arrivals):
    lines = "".join(blocks(PAGES[0], "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.strip()]
    targets = {command[1] for command in commands if command[0] == "make"}
    assert (
        {"demo", "test"} <= targets <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
    )
    ours = [command[1:] for command in commands if command[0] == "pestwatch"]
    for arguments in ours:
        assert (done := pestwatch(*arguments)).returncode == 0, done.stderr
    assert sum(row["count"] for row in json.loads(pestwatch("report", "--format", "json").stdout)) == arrivals
    assert Path("counts.csv").stat().st_size and Path("report.html").stat().st_size


def test_the_python_examples(arrivals, capsys):
    for code in blocks(ROOT / "docs/python.md", "python"):
        exec(code, {})
    assert capsys.readouterr().out.startswith(f"{{'insect': {arrivals}}}\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
