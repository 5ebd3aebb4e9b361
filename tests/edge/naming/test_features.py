from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bugs import bug

from pestwatch.edge.naming.features import COLOUR, SIZE, WIDTH, cut, embed
from pestwatch.edge.naming.network import NETWORK_FILE, VIEW_SIDE, on_onnxruntime, on_openvino


@pytest.fixture(scope="module")
def views():
    random = np.random.default_rng(0)
    return np.stack([bug(name, random, VIEW_SIDE) for name in ("moth", "beetle", "midge", "seed")])


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def test_all_bundled_files_together_are_under_ten_megabytes():
    edge = NETWORK_FILE.parents[1]
    files = [path for path in edge.rglob("*") if path.suffix in (".onnx", ".safetensors", ".names")]
    assert {path.parent.name for path in files} == {"model", "naming"}
    assert sum(path.stat().st_size for path in files) < 10_000_000


def test_openvino_agrees_with_onnxruntime_in_every_lane_of_every_compilation(views):
    wanted = on_onnxruntime(1)(views)
    for _ in range(5):
        with ThreadPoolExecutor(2) as pool:
            assert max(error(found, wanted) for found in pool.map(on_openvino(2), [views] * 4)) < 0.1


def test_any_box_gives_a_row_that_does_not_depend_on_the_others():
    image = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    boxes = np.array(
        [(0, 0, 400, 300), (5, 5, 5.2, 5.2), (-9, -9, 2, 200), (399.8, 299.8, 500, 500), (0, 7, 400, 9)]
    )
    crops = cut(image, boxes)
    together = embed(crops)
    assert together.shape == (5, WIDTH) and embed([]).shape == (0, WIDTH)
    assert np.abs(together[::-1].astype(int) - embed(crops[::-1], threads=1)).max() <= 1


def test_size_is_kept_and_colour_is_against_the_background():
    crop = bug("beetle", np.random.default_rng(0), 64)
    usual, dimmer, larger = embed([crop, (crop * 0.85).astype(np.uint8), crop.repeat(2, 0).repeat(2, 1)])
    other = embed([bug("moth", np.random.default_rng(0), 64)])[0]
    assert (usual[SIZE].tolist(), larger[SIZE].tolist()) == ([6 * 16, 0], [7 * 16, 0])
    assert error(dimmer[COLOUR] * 1.0, usual[COLOUR]) < error(other[COLOUR] * 1.0, usual[COLOUR]) / 4
