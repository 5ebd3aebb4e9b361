from functools import partial

import numpy as np
import pytest

from pestwatch.benchmarks.naming import (
    balanced_shares,
    draws,
    halves,
    hits_by_species,
    others_named,
    true_boxes,
)
from pestwatch.edge import Detector
from pestwatch.edge.naming.classifier import Classifier
from pestwatch.edge.naming.examples import Examples
from pestwatch.edge.naming.namer import Namer
from pestwatch.edge.naming.names_file import load_names
from pestwatch.edge.naming.strangers import STRANGERS_FILE
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.naming.strangers import strangers


def insects_of(shared, name, split, photos=slice(None)):
    return true_boxes(load_dataset(shared / "data" / name).photos(split)[photos])


@pytest.fixture(scope="module")
def unseen(shared):
    return insects_of(shared, "greenhouse-cards", "val")


def test_the_bundled_names_suit_the_bundled_network_and_name_no_dark_fly(shared, unseen):
    names = Namer(load_names("greenhouse")).names
    assert names.species == ["macrolophus", "nesidiocoris", "whitefly"]
    assert np.mean(np.array(names(unseen.features)) == unseen.names) > 0.93
    assert set(names(insects_of(shared, "trap-cards", "val", slice(1)).features)) == {None}


def test_ten_examples_a_species_name_other_cards(unseen):
    bundled = load_names("greenhouse")
    labelled = bundled[bundled.first_rows]
    labelled = labelled[np.array(labelled.names) != "none of these"]
    insects = Examples.join([labelled, unseen])
    in_train = np.arange(len(insects)) < len(labelled)
    shares = [balanced_shares(insects, *draw) for draw in draws(insects, 10, lambda _: in_train, 20)]
    accuracy, _, named_wrongly = np.mean(shares, axis=0)
    assert len(shares) == 20 and accuracy >= 0.96 and named_wrongly < 0.02


def test_ten_examples_a_species_leave_most_other_insects_unnamed():
    bundled = load_names("greenhouse")
    insects = bundled[bundled.first_rows]
    shares = [others_named(insects, *draw) for draw in draws(insects, 10, partial(halves, insects), 20)]
    assert len(shares) == 20 and np.mean(shares) < 0.2


def test_a_species_that_is_among_the_bundled_strangers_is_named_all_the_same(shared):
    flies = insects_of(shared, "trap-cards", "train", slice(3))
    rows = np.random.default_rng(0).permutation(len(flies))
    assert Classifier(flies[rows[:10]])(flies.features[rows[10:]]).is_sure.mean() > 0.8


def test_the_bundled_strangers_suit_the_bundled_network(shared):
    stored, fresh = load_names(STRANGERS_FILE).features, strangers(shared / "data").features
    assert np.abs(stored.astype(int) - fresh).mean() < 1


def test_whitefly_and_macrolophus_are_found_and_named_from_the_photo(shared):
    with Detector(names="greenhouse") as detector:
        totals = hits_by_species(detector, load_dataset(shared / "data" / "greenhouse-cards").photos("val"))
    for counts in (totals["whitefly"], totals["macrolophus"]):
        assert counts["hits"] / counts["labelled"] >= 0.88
        assert 2 * counts["hits"] / (counts["labelled"] + counts["named"]) >= 0.85
