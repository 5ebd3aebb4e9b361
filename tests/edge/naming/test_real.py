import numpy as np
import pytest

from pestwatch.benchmarks.naming import balanced_shares, draws, hits_by_species, true_boxes
from pestwatch.edge import Detector
from pestwatch.edge.naming.examples import Examples
from pestwatch.edge.naming.namer import Namer
from pestwatch.edge.naming.names_file import load_names
from pestwatch.models.data.dataset import load_dataset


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


def test_whitefly_and_macrolophus_are_found_and_named_from_the_photo(shared):
    with Detector(names="greenhouse") as detector:
        totals = hits_by_species(detector, load_dataset(shared / "data" / "greenhouse-cards").photos("val"))
    for counts in (totals["whitefly"], totals["macrolophus"]):
        assert counts["hits"] / counts["labelled"] >= 0.88
        assert 2 * counts["hits"] / (counts["labelled"] + counts["named"]) >= 0.85
