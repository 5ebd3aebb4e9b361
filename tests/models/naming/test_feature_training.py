import cv2
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from bugs import bug_card
from safetensors.numpy import load_file

from pestwatch.edge.naming.network import HEAD_WIDTH, VIEWS
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.naming.dinov2 import dinov2
from pestwatch.models.naming.network import POOLING, TEXTURE_LAYER, layers_of, to_onnx
from pestwatch.models.naming.pictures import Pictures
from pestwatch.models.naming.training import Layers, normalised, train
from pestwatch.models.networks.pretrained import PUBLISHED_BACKBONE, find_weights


@pytest.fixture(scope="module")
def weights():
    return load_file(find_weights(PUBLISHED_BACKBONE))


@pytest.fixture(scope="module")
def teacher():
    torch.manual_seed(0)
    return timm.create_model("vit_small_patch14_dinov2", img_size=112, init_values=0.5).eval()


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, (image, boxes) = (
        tmp_path_factory.mktemp("cards"),
        bug_card(["moth", "beetle", "midge"], columns=3),
    )
    cv2.imwrite(str(folder / "card.png"), image)
    rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / (
        image.shape[1::-1] * 2
    )
    (folder / "card.txt").write_text("".join(f"0 {x} {y} {w} {h}\n" for x, y, w, h in rows))
    (folder / "classes.txt").write_text("insect\n")
    source = Pictures([load_dataset(folder).photos("all")], seed=0)
    return np.stack([source.draw() for _ in range(16)])


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@torch.no_grad()
def test_the_layers_and_their_file_agree_with_timm(weights, pictures):
    reference, textures, views = timm.create_model("mobilenetv4_conv_small").eval(), [], pictures[:VIEWS]
    reference.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()})
    reference.get_submodule(TEXTURE_LAYER).register_forward_hook(lambda *call: textures.append(call[2]))
    even = torch.from_numpy(POOLING * POOLING.size)
    head = reference.forward_head(reference.forward_features(normalised(views)) * even, pre_logits=True)
    wanted = torch.cat([head, (textures[0] * even).mean((2, 3))], 1).numpy()
    assert error(Layers(layers_of(weights))(normalised(views)).numpy(), wanted) < 1e-4

    session = onnxruntime.InferenceSession(to_onnx(layers_of(weights)).SerializeToString())
    (stored,), wanted = session.run(None, {"views": views}), wanted.mean(0)
    assert error(stored[HEAD_WIDTH:], wanted[HEAD_WIDTH:]) < 0.1 and error(stored, wanted) < 0.2


@torch.no_grad()
def test_the_teacher_agrees_with_timm(teacher, pictures):
    images = normalised(pictures[:2, :112, :112])
    tokens = teacher.forward_features(images)
    wanted = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    assert error(dinov2(teacher.state_dict(), images).numpy(), wanted.numpy()) < 1e-4


def test_training_makes_a_picture_and_its_mirror_image_more_alike(weights, teacher, pictures):
    @torch.no_grad()
    def difference(layers):
        return error(
            *(Layers(layers)(each).numpy() for each in (normalised(pictures), normalised(pictures).flip(2)))
        )

    published = layers_of(weights)
    assert difference(train(published, teacher.state_dict(), pictures, 10)) < 0.95 * difference(published)
