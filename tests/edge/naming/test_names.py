import io
import os
import pickle
import unicodedata
import zipfile

import cv2
import numpy as np
import pytest
from bugs import bug, bug_card, crop_folder, pin_model, smeared

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.naming import classifier, namer, ridge
from pestwatch.edge.naming.classifier import Classifier
from pestwatch.edge.naming.examples import MOST_EXAMPLES, MOST_NAMES, Examples, fair_share
from pestwatch.edge.naming.features import WIDTH, embed
from pestwatch.edge.naming.folder import examples_in
from pestwatch.edge.naming.names import Names
from pestwatch.edge.naming.names_file import load_names, save_names, to_bytes
from pestwatch.edge.naming.scaling import Scaling


def clusters(counts, spread, seed=0):
    """Examples whose means lie `spread` times their noise apart in each feature."""
    random = np.random.default_rng(seed)
    names = [name for name, count in counts.items() for _ in range(count)]
    means = {name: random.normal(100, 8 * spread, WIDTH) for name in counts}
    features = np.array([random.normal(means[name], 8) for name in names]).astype(np.uint8)
    return Examples.of(features, names, np.arange(len(names)) // 2)


@pytest.fixture(scope="module")
def names_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    save_names(examples_in(crop_folder(folder / "crops", {"moth": 8, "beetle": 8})), folder / "my.names")
    return folder / "my.names"


@pytest.fixture(scope="module")
def detector(names_file):
    return Detector(pin_model(names_file.with_name("pins.onnx")), scale=1, names=names_file)


def test_the_closed_form_cross_validation_equals_refitting_without_each_fold():
    examples = clusters({"a": 12, "b": 12, "c": 12}, 0.14)
    fitted = Classifier(examples)
    points = np.c_[Scaling(examples.features, classifier._SHARES)(examples.features), np.ones(len(examples))]
    targets, refitted = np.eye(3)[fitted.truth], np.zeros(len(examples), int)
    for fold in examples.folds:
        rest = np.delete(points, fold, axis=0)
        kernel = rest @ rest.T + ridge._PENALTY * np.eye(len(rest))
        weights = rest.T @ np.linalg.solve(kernel, np.delete(targets, fold, axis=0))
        refitted[fold] = (points[fold] @ weights).argmax(axis=1)
    assert {len(fold) for fold in examples.folds} == {2}
    assert 0.4 < np.mean(refitted == fitted.truth) < 1
    assert fitted.held_out.likeliest.tolist() == refitted.tolist()


def test_names_given_at_random_are_seldom_supported_and_true_ones_are():
    def supported(spread):
        sets = (clusters({"a": 5 + seed % 6, "b": 5 + seed % 4}, spread, seed) for seed in range(40))
        return sum(bool(Names(examples).in_use) for examples in sets)

    assert supported(0) <= 2
    assert supported(0.5) == 40


def test_a_confusion_is_reported_by_name():
    alike, other = clusters({"male": 12, "female": 12}, 0), clusters({"moth": 12}, 1, seed=1)
    advice = {each.name: each.advice for each in Names(Examples.join([alike, other])).standings}
    assert advice["moth"] == "" and advice["male"].startswith("is confused with female")


def test_size_alone_and_colour_alone_tell_species_apart():
    random = np.random.default_rng(0)
    small, large = (
        [bug("midge", random, side + int(n)) for n in random.integers(0, 6, 8)] for side in (30, 70)
    )
    red = [bug("beetle", random) for _ in range(16)]
    blue = [np.where(crop[..., 1:2] < 100, crop[..., ::-1], crop) for crop in red[8:]]
    names = ["small"] * 8 + ["large"] * 8 + ["red"] * 8 + ["blue"] * 8
    taught = Names(Examples.of(embed(small + large + red[:8] + blue), names, range(32)))
    assert all(each.in_use and each.precision == 1 for each in taught.standings)


def test_past_the_limit_a_rare_species_keeps_all_of_its_examples():
    names = ["common"] * 3 * MOST_EXAMPLES + ["rare"] * 7
    kept = [names[row] for row in fair_share(names)]
    assert (len(kept), kept.count("rare")) == (MOST_EXAMPLES, 7)
    with pytest.raises(PestwatchError, match=f"at most {MOST_NAMES}"):
        fair_share(list(map(str, range(MOST_NAMES + 1))))


def test_a_names_file_keeps_everything(tmp_path):
    examples = clusters({"mosca blanca ñ": 4, "=蚜虫": 3}, 1)
    save_names(examples, tmp_path / "no suffix")
    loaded = load_names(tmp_path / "no suffix")
    assert loaded.names == examples.names and to_bytes(loaded) == to_bytes(examples)
    assert np.array_equal(loaded.features, examples.features)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_bad_names_file_is_refused_by_name_and_runs_nothing(tmp_path):
    good = to_bytes(clusters({"a": 4}, 1))

    def changed(**arrays):
        np.savez(file := io.BytesIO(), **{**np.load(io.BytesIO(good)), **arrays})
        return file.getvalue()

    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("features.npy", bytes(10**7))
    for content, cause in [
        (b"", "no names file"),
        (good[:-40], "damaged"),
        (good[:900] + bytes(9) + good[909:], "damaged"),
        (pickle.dumps(Trap(tmp_path / "ran")), "no names file"),
        (changed(names=np.array([Trap(tmp_path / "ran")] * 4)), "no names file"),
        (changed(features=np.zeros((4, 9), np.uint8)), "do not fit"),
        (changed(photo=np.arange(3)), "do not fit"),
        (changed(pestwatch_names=np.array(2)), "version 2.*upgrade"),
        (bomb.getvalue(), "too large"),
    ]:
        (tmp_path / "bad.names").write_bytes(content)
        with pytest.raises(PestwatchError, match=f"bad.names.*{cause}"):
            load_names(tmp_path / "bad.names")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(PestwatchError, match=r"no such names file.*greenhouse"):
        load_names("glasshouse")


def test_a_folder_as_people_keep_it(tmp_path):
    crops = crop_folder(tmp_path / "zip" / "crops", {"moth": 3, "beetle": 3, "Not_an_insect": 3})
    clean = examples_in(crops)
    (crops / "moth" / "copy of 0.png").write_bytes((crops / "moth" / "0.png").read_bytes())
    (crops / "beetle").rename(crops / unicodedata.normalize("NFD", "coléoptère"))
    for litter in (".DS_Store", "moth/._0.png", "moth/Thumbs.db", "notes.txt", "__MACOSX/moth/0.png"):
        (crops / litter).parent.mkdir(exist_ok=True, parents=True)
        (crops / litter).write_bytes(b"\0")
    (crops / "empty").mkdir()
    kept = examples_in(tmp_path / "zip")
    assert set(kept.names) == {"moth", "coléoptère", "not an insect"}
    assert np.array_equal(kept.features, clean.features)

    (crops / "empty" / "0.png").write_bytes((crops / "moth" / "0.png").read_bytes())
    with pytest.raises(PestwatchError, match="the same picture"):
        examples_in(crops)
    (crops / "empty" / "0.png").write_bytes(b"no picture")
    with pytest.raises(PestwatchError, match=r"0\.png"):
        examples_in(crops)
    with pytest.raises(PestwatchError, match="a subfolder of crops for each species"):
        examples_in(crops / "moth")


def test_crops_with_a_margin_name_tight_boxes(tmp_path, detector):
    for file in crop_folder(tmp_path / "crops", {"moth": 8, "beetle": 8}).glob("*/*.png"):
        cv2.imwrite(str(file), cv2.copyMakeBorder(cv2.imread(str(file)), *[10] * 4, cv2.BORDER_REPLICATE))
    save_names(examples_in(tmp_path / "crops"), tmp_path / "my.names")
    named = Detector(detector.model, detector.engine, scale=1, names=tmp_path / "my.names")
    assert named(bug_card(["moth", "beetle"] * 3, 7, pins=True)[0]).counts()["insect"] == 0


def test_a_detector_names_its_boxes_and_moves_none(detector):
    species = ["moth", "seed", "beetle", "moth", "midge"]
    image = bug_card(species, 7, pins=True)[0]
    found, plain = detector(image), detector.without_names()(image)
    assert detector.classes == found.classes == ("insect", "beetle", "moth")
    assert found[found.xyxy[:, 0].argsort()].labels == ["moth", "insect", "beetle", "moth", "insect"]
    assert np.array_equal(found.xyxy, plain.xyxy) and plain.counts() == {"insect": 5}
    assert [each.labels for each in detector([image, image])] == [found.labels] * 2
    assert detector(np.full_like(image, 200)).counts() == {"insect": 0, "beetle": 0, "moth": 0}


def test_a_videos_insects_are_embedded_once_and_not_in_each_frame(detector, monkeypatch):
    embedded = []
    monkeypatch.setattr(namer, "embed", lambda crops, threads: embedded.extend(crops) or embed(crops))
    image = bug_card(["moth", "beetle"], 7, columns=3, pins=True)[0]
    frames = [
        Frame(
            "video", number, number / 5, Picture.of(np.roll(image, 3 * number, axis=1)), position=number / 5
        )
        for number in range(25)
    ]
    for result in detector.stream(frames):
        assert result.detections.counts() == {"insect": 0, "beetle": 1, "moth": 1}
    assert len(embedded) == 2


def test_a_videos_insect_is_named_anew_from_a_clearer_sighting(detector):
    clear = bug_card(["moth"], 7, columns=2, pins=True)[0]
    images = [smeared(clear)] * 2 + [clear] * 2 + [smeared(clear)] * 2
    frames = [Frame("video", n, n / 2, Picture.of(image), position=n / 2) for n, image in enumerate(images)]
    assert [each.detections.labels[0] for each in detector.stream(frames)] == ["insect"] * 2 + ["moth"] * 4
