import re
from collections import Counter

import numpy as np
import pytest
from shapes import blotches, write_photo

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.architectures import Design
from pestwatch.models.comparison.contenders import line_up
from pestwatch.models.comparison.repeats import over_folds, over_seeds
from pestwatch.models.comparison.runs import RunResult, plan_runs
from pestwatch.models.comparison.standings import differences, paired_table, standings
from pestwatch.models.comparison.statistics import estimate, paired_test
from pestwatch.models.cost import CANTALOUPE, paper_cost
from pestwatch.models.data.dataset import Dataset
from pestwatch.models.data.photos import LabelledPhoto

# Student's sleep data, of 1908.
FIRST_DRUG = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
SECOND_DRUG = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]


def test_the_paired_test_gives_the_textbook_figures():
    test = paired_test(SECOND_DRUG, FIRST_DRUG, comparisons=3)
    assert (test.t, test.p, test.p_bonferroni) == pytest.approx((4.0621, 0.002833, 0.008499), rel=1e-3)
    assert test.difference.interval == pytest.approx((0.7001, 2.4599), rel=1e-3)
    assert (test.difference.deviation, test.effect_size) == pytest.approx((1.23, 1.58 / 1.23), rel=1e-3)
    assert test.is_significant
    assert not paired_test(SECOND_DRUG, FIRST_DRUG, comparisons=18).is_significant
    assert paired_test(SECOND_DRUG, FIRST_DRUG, comparisons=1000).p_bonferroni == 1


@pytest.mark.parametrize(("values", "baseline"), [([0.5], [0.4]), ([0, 0], [0, 0]), ([0.3, 0.8], [0.1, 0.6])])
def test_no_spread_gives_no_test(values, baseline):
    test = paired_test(values, baseline, 1)
    assert (test.p, test.effect_size, test.is_significant) == (None, None, False)
    assert estimate([0.5]).interval is None


def test_networks_differ_only_in_what_is_their_own():
    recipes = [each.recipe for each in line_up(["yolo11n", "cantaloupe", "kma", "wsd"], {"epochs": 40})]
    assert [recipe.box_loss for recipe in recipes] == ["ciou", "wiou", "mpdiou", "ciou"]
    rest = [recipe.model_dump(exclude={"architecture", "switches", "box_loss"}) for recipe in recipes]
    assert all(settings == rest[0] for settings in rest)
    assert (recipes[0].optimizer, recipes[0].validate_every) == ("muon", 4)
    assert not any("size" in recipe.model_fields_set for recipe in recipes)  # so it suits the data


def test_recipe_files_keep_their_settings_but_share_one_budget(tmp_path):
    files = [tmp_path / "a/recipe.yaml", tmp_path / "b/recipe.yaml"]
    for file, text in zip(
        files, ["{epochs: 7, optimizer: sgd}", "{epochs: 9, size: 96, patience: 2}"], strict=True
    ):
        file.parent.mkdir()
        file.write_text(text)
    contenders = line_up([*map(str, files), "scout"])
    assert [each.name for each in contenders] == ["a/recipe", "b/recipe", "scout"]
    assert [each.recipe.optimizer for each in contenders] == ["sgd", "muon", "muon"]
    assert {(c.recipe.epochs, c.recipe.size, c.recipe.patience) for c in contenders} == {(7, 96, None)}


def test_cantaloupes_ablation_has_the_papers_eight_rows():
    recipes = [each.recipe for each in line_up(["cantaloupe"], ablation=True)]
    sizes = [paper_cost(Design("cantaloupe", 5, r.switches), CANTALOUPE).parameters for r in recipes]
    assert [round(size / 1e6, 2) for size in sizes] == [2.52, 2.54, 2.51, 2.52, 2.42, 2.53, 2.53, 2.43]
    assert [row for row, recipe in enumerate(recipes, 1) if recipe.box_loss == "wiou"] == [4, 7, 8]
    assert {(recipe.optimizer, recipe.batch) for recipe in recipes} == {("sgd", 8)}


def test_a_varied_setting_gives_a_contender_a_value():
    contenders = line_up(["kma"], varied={"switches.top_k": [4, 16]})
    assert [(c.name, c.recipe.switches["top_k"]) for c in contenders] == [
        ("kma top_k=4", 4),
        ("kma top_k=16", 16),
    ]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["scout", "Scout"], {}, "two contenders"),
        (["scout", "yolo99"], {}, "unknown architecture"),
        (["scout"], {"ablation": True}, "no ablation table"),
        (["scout"], {"varied": {"epochs": [1, 2]}}, "cannot vary"),
        (["cantaloupe"], {"varied": {"switches.attention": ["se", "es"]}}, "no attention 'es'"),
    ],
)
def test_a_bad_line_up_is_refused_before_any_training(arguments, options, message):
    with pytest.raises(PestwatchError, match=message):
        line_up(arguments, **options)


def photo(path, label, seed):
    write_photo(path, blotches(np.random.default_rng(seed)))
    return LabelledPhoto(path, 64, 64, np.array([[1, 1, 9, 9]], np.float32), (label,))


def fold_of(repeats):
    for repeat in repeats:
        assert not set(repeat.scored) & set(repeat.dataset.photos("train"))
    return {photo.path.name: repeat.name for repeat in repeats for photo in repeat.scored}


def test_folds_keep_traps_and_copies_together_and_spread_a_rare_class(tmp_path):
    photos = [photo(tmp_path / f"trap{n // 2}.day{n % 2}.png", "common", n) for n in range(12)]
    photos += [photo(tmp_path / f"rare{n}.png", "rare", 20 + n) for n in range(3)]
    photos += [photo(tmp_path / "copy.png", "common", 0)]
    dataset = Dataset(["common", "rare"], {"train": photos[3:], "val": photos[:3], "test": photos[:0]})
    folds = fold_of(over_folds(dataset, 0, 3, None))
    assert len(folds) == 16 and sorted(Counter(folds.values()).values()) == [5, 5, 6]
    assert all(folds[f"trap{n}.day0.png"] == folds[f"trap{n}.day1.png"] for n in range(6))
    assert folds["copy.png"] == folds["trap0.day0.png"]
    assert len({folds[f"rare{n}.png"] for n in range(3)}) == 3

    by_day = fold_of(over_folds(dataset, 0, 2, re.compile(r"day\d|rare|copy")))
    assert len({fold for name, fold in by_day.items() if "day1" in name}) == 1
    with pytest.raises(PestwatchError, match="3 groups, too few for 4 folds"):
        over_folds(dataset, 0, 4, re.compile(r"day\d|rare|copy"))
    with pytest.raises(PestwatchError, match="matches nothing in"):
        over_folds(dataset, 0, 2, re.compile(r"day\d"))


def test_seeds_are_scored_on_the_test_photos_if_there_are_any(tmp_path):
    train, val, test = ([photo(tmp_path / f"{n}.png", "moth", n)] for n in range(3))
    assert over_seeds(Dataset(["moth"], {"train": train, "val": val}), 0, 1)[0].scored == val
    repeats = over_seeds(Dataset(["moth"], {"train": train, "val": val, "test": test}), 42, 2)
    assert [(repeat.seed, repeat.scored) for repeat in repeats] == [(42, test), (43, test)]


def test_each_contender_is_paired_with_the_first_repeat_by_repeat(tmp_path):
    contenders = line_up(["scout"], varied={"box_loss": ["ciou", "wiou", "siou"]})
    rounds = plan_runs(contenders, over_seeds(Dataset(["moth"], {}), 0, 10), tmp_path)
    results = [
        (run, RunResult({"mAP50": score}, [], [], 64, "", None))
        for runs, *scores in zip(rounds, FIRST_DRUG, SECOND_DRUG, FIRST_DRUG, strict=True)
        for run, score in zip(runs, scores, strict=True)
    ]
    found = standings(results, {})
    baseline, better, same = (row[1:] for row in paired_table(found, "mAP50").rows)
    assert baseline[:3] == ["0.750", "-0.530 to 2.030", "baseline"]
    assert better[2:] == ["+1.580", "0.700 to 2.460", "4.06", "0.00283", "0.00567*", "+1.28"]
    assert same[2:] == ["+0.000", "0.000 to 0.000", "-", "-", "-", "-"]
    assert differences(found).headers == ["contender", "box_loss"]


def test_an_ablations_baseline_has_no_rival_attention_either():
    baseline, with_attention, *_ = line_up(["cantaloupe"], {"switches.attention": "se"}, ablation=True)
    assert [each.recipe.switches["attention"] for each in (baseline, with_attention)] == ["ema", "se"]
