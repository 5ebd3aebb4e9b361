from collections import Counter

import cv2
import numpy as np
import pytest
from shapes import blotches, shapes_set, write_photo, write_yaml, write_yolo

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.data.copies import copy_groups
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.data.survey import copy_warnings, duplicates, leaks, survey


def unsplit(folder, counts, copies=1, **fields):
    rng = np.random.default_rng(1)
    for class_id, count in enumerate(counts):
        for number in range(count):
            image = blotches(rng)
            for copy in range(copies):
                write_yolo(
                    folder, f"{class_id}-{number}_{copy}", np.rot90(image, copy), [(class_id, 1, 1, 9, 9)]
                )
    return write_yaml(folder, train="images", val=None, **fields)


def tally(dataset):
    return {split: Counter(p.labels[0] for p in photos) for split, photos in dataset.splits.items()}


def test_each_class_is_split_in_proportion(tmp_path):
    assert tally(load_dataset(unsplit(tmp_path, (40, 10)))) == {
        "train": {"red": 32, "blue": 8},
        "val": {"red": 4, "blue": 1},
        "test": {"red": 4, "blue": 1},
    }


def test_the_yaml_sets_the_shares(tmp_path):
    dataset = load_dataset(unsplit(tmp_path, (20,), split=[70, 15, 15]))
    assert [len(photos) for photos in dataset.splits.values()] == [14, 3, 3]


def test_copies_stay_together_and_the_split_repeats(tmp_path):
    data = unsplit(tmp_path, (10, 10), copies=3)
    first, second = (
        [
            {photo.path.name.partition("_")[0] for photo in photos}
            for photos in load_dataset(data).splits.values()
        ]
        for _ in range(2)
    )
    assert first == second
    assert [len(originals) for originals in first] == [16, 2, 2]


def test_copies_of_one_photo_cannot_be_split(tmp_path):
    with pytest.raises(PestwatchError, match="too few distinct photos"):
        load_dataset(unsplit(tmp_path, (1,), copies=4)).photos("val")


def test_roboflow_copies_are_known_by_name(tmp_path):
    rng = np.random.default_rng(2)
    names = "a_jpg.rf.01.jpg", "b_jpg.rf.02.jpg", "a_jpg.rf.03.jpg"
    assert copy_groups([write_photo(tmp_path / name, blotches(rng)) for name in names]) == [0, 1, 0]


def test_real_photos_match_their_altered_copies_and_nothing_else(shared, tmp_path):
    originals = sorted((shared / "data/rice-pests/valid/images").iterdir())[::4]
    copies = []
    for number, path in enumerate(originals):
        altered = cv2.resize(cv2.imread(str(path))[:, ::-1], (300, 260), interpolation=cv2.INTER_AREA)
        copies.append(
            write_photo(tmp_path / f"{number}.jpg", cv2.convertScaleAbs(altered, alpha=0.8, beta=10))
        )
    assert copy_groups(originals + copies) == 2 * list(range(len(originals)))


def test_survey_counts_boxes_and_finds_a_leak(tmp_path):
    data = shapes_set(tmp_path, 4, 2, sides=(20, 21))
    original = tmp_path / "train/images/2.png"
    leak = write_yolo(tmp_path / "valid", "leak", cv2.imread(str(original))[:, ::-1], [(0, 0, 0, 20, 20)])
    found = survey(load_dataset(data))
    assert found.boxes == {"train": {"red": 4, "blue": 4}, "val": {"red": 3, "blue": 2}}
    assert found.sides["blue"] == pytest.approx([20, 20, 20])
    assert leaks(load_dataset(data), ["val"]) == {"val": [(leak, original)]}


@pytest.mark.parametrize("val", ["valid/images", None])
def test_test_photos_that_copy_training_photos_and_duplicates_are_reported(val, tmp_path):
    data, box = shapes_set(tmp_path, 8, 2, test="test/images", val=val), [(0, 0, 0, 20, 20)]
    fresh = [
        write_yolo(tmp_path / "test", f"new{number}", blotches(np.random.default_rng(9 + number)), box)
        for number in range(3)
    ]
    assert list(copy_warnings(load_dataset(data))) == []
    original = load_dataset(data).photos("train")[0].path
    for number in range(3):
        write_yolo(tmp_path / "test", f"turned{number}", np.rot90(cv2.imread(str(original)), number + 1), box)
    twins = [write_yolo(tmp_path / "test", f"twin{n}", cv2.imread(str(fresh[0])), box) for n in (1, 2)]
    dataset = load_dataset(data)
    assert duplicates(dataset) == [(twin, fresh[0]) for twin in twins]
    lines = list(copy_warnings(dataset, ["test"]))
    assert lines[0].startswith("3 of 8 test photos (38%) copy a training photo")
    assert lines[1] == f"  {tmp_path / 'test/images/turned0.png'} copies {original}"
    assert "exact duplicates of others, and so count twice: 2" in lines[4]
    assert leaks(dataset, ["val"]) == {}


def test_wider_shares_never_train_on_what_the_usual_split_holds_out(tmp_path):
    data = unsplit(tmp_path, (40, 20))
    usual, wider = load_dataset(data), load_dataset(data, (70, 15, 15))
    assert [len(photos) for photos in wider.splits.values()] == [42, 9, 9]
    for split in ("val", "test"):
        assert {p.path for p in usual.photos(split)} < {p.path for p in wider.photos(split)}
    assert len({photo.path for photo in wider.photos("all")}) == 60
    write_yaml(tmp_path, train="images", val=None, split=[8, 1, 1])
    assert tally(load_dataset(data, (70, 15, 15))) == tally(usual)
