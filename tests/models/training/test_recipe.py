import pytest

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.edge.model.manifest import Manifest
from pestwatch.models.architectures import Design
from pestwatch.models.checkpoint import Checkpoint, save_checkpoint
from pestwatch.models.training.recipe import BUNDLED, load_recipe


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cantaloupe", (100, 8, "linear", "wiou")),
        ("cantaloupe-conventional", (100, 8, "linear", "wiou")),
        ("kma", (150, 32, "cosine", "mpdiou")),
        ("wsd", (300, 32, "linear", "ciou")),
    ],
)
def test_a_papers_name_brings_its_settings(name, expected):
    recipe = load_recipe(name)
    assert (recipe.epochs, recipe.batch, recipe.schedule, recipe.box_loss) == expected
    assert (recipe.architecture, recipe.size, recipe.optimizer) == (name, 640, "sgd")


def test_a_variant_keeps_its_own_switch_under_its_familys_recipe():
    recipe = load_recipe("kma-three-level", {"switches.kan": False, "augmentation.degrees": 5})
    assert recipe.switches == load_recipe("kma").switches | {"kan": False, "stride4_head": False}
    assert (recipe.augmentation.degrees, recipe.augmentation.scale) == (5, (0.8, 1.2))


def test_a_recipe_file_as_people_write_it(tmp_path):
    text = "\ufeffarchitecture: WSD\r\nlearning_rate: 1e-3\r\nweights: a.pt\r\nmanifest: {tile: off}\r\n"
    (tmp_path / "mine.yml").write_bytes(text.encode())
    recipe = load_recipe(str(tmp_path / "mine.yml"))
    assert recipe.architecture == load_recipe("WSD").architecture == "wsd"
    assert (recipe.learning_rate, recipe.manifest.tile, recipe.weights) == (
        0.001,
        "off",
        str(tmp_path / "a.pt"),
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"epoch": 3}, "epoch: no such setting"),
        ({"augmentation.flip": 1}, "augmentation.flip: no such setting"),
        ({"epochs.more": 1}, "no 'epochs.more'"),
        ({"size": 100}, "size: .*multiple of 32"),
        ({"box_loss": "giou"}, "box_loss: .*'ciou'"),
        ({"minutes": float("nan")}, "minutes: .*finite"),
    ],
)
def test_a_wrong_setting_is_named(overrides, cause):
    with pytest.raises(PestwatchError, match=cause):
        load_recipe("wsd", overrides)


def test_muon_is_the_default_but_for_the_papers():
    assert {load_recipe(name).optimizer for name in ("ranger", "scout", "yolo11n")} == {"muon"}
    assert {load_recipe(name).loss_weights for name in ("cantaloupe", "kma", "wsd")} == {(7.5, 0.5, 1.5)}


def test_a_backbone_is_a_path_from_its_recipe_a_name_or_none(tmp_path):
    (tmp_path / "weights").mkdir()
    for written, meant in [("weights", str(tmp_path / "weights")), ("a/b", "a/b"), ("None", None)]:
        (tmp_path / "mine.yaml").write_text(f"architecture: ranger\nbackbone: {written}\n")
        assert load_recipe(str(tmp_path / "mine.yaml")).backbone == meant
    with pytest.raises(PestwatchError, match="only ranger takes a backbone"):
        load_recipe("wsd", {"backbone": "a/b"})


def test_the_bundled_model_is_fine_tuned_by_name_with_its_framing(tmp_path, monkeypatch):
    design = Design("scout", 1)
    manifest = Manifest(("insect",), tile="auto", long_side=1600, insect_side=24, nms_iou=0.4, card_only=True)
    save_checkpoint(tmp_path / "cards.safetensors", Checkpoint(design.build(), manifest, design))
    monkeypatch.setitem(BUNDLED, "sticky-cards", tmp_path / "cards.onnx")
    recipe = load_recipe("sticky-cards")
    assert (recipe.architecture, recipe.weights) == ("scout", str(tmp_path / "cards.safetensors"))
    kept = {"tile": "auto", "nms_iou": 0.4}
    assert recipe.manifest.model_dump(exclude_none=True) == kept | {
        "scale": 1,
        "long_side": 1600,
        "insect_side": 24,
    }
    rescaled = load_recipe("sticky-cards", {"manifest.scale": 2})
    assert rescaled.manifest.model_dump(exclude_none=True) == kept | {"scale": 2}
