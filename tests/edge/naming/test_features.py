from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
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


def test_the_bundled_network_is_the_recipes_and_agrees_with_timm(views):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")

    from pestwatch.models.naming.network import TEXTURE_LAYER, feature_network, published_weights
    from pestwatch.models.networks.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN

    weights = published_weights()
    assert feature_network(weights).graph == onnx.load(NETWORK_FILE).graph
    reference, textures = timm.create_model("mobilenetv4_conv_small").eval(), []
    reference.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()})
    reference.get_submodule(TEXTURE_LAYER).register_forward_hook(lambda *call: textures.append(call[2]))
    images = torch.from_numpy((views[..., ::-1] / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION).float()
    with torch.no_grad():
        head = reference.forward_head(reference.forward_features(images.permute(0, 3, 1, 2)), pre_logits=True)
    wanted = torch.cat([head.mean(0), textures[0].mean((0, 2, 3))]).numpy()
    assert error(on_onnxruntime(1)(views), wanted) < 0.1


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
