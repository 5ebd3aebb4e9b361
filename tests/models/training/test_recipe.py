import pytest

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.training.recipe import load_recipe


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
    assert recipe.switches == {"c3k2_ema": True, "kan": False, "dysample": True, "stride4_head": False}
    assert (recipe.augmentation.degrees, recipe.augmentation.scale) == (5, (0.8, 1.2))


def test_a_recipe_file_as_people_write_it(tmp_path):
    text = "\ufeffarchitecture: wsd\r\nlearning_rate: 1e-3\r\nweights: a.pt\r\nmanifest: {tile: off}\r\n"
    (tmp_path / "mine.yml").write_bytes(text.encode())
    recipe = load_recipe(str(tmp_path / "mine.yml"))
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
