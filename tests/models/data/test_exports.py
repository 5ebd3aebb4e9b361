"""Folders as labelling tools write them. Each holds the same photos and boxes."""

import json
import random
import unicodedata
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from shapes import blotches

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.data.dataset import load_dataset

NAMES = ["trap 0", "piège_1", "粘虫板2", "card.v2.3"]
PHOTOS = [cv2.imencode(".jpg", blotches(np.random.default_rng(n), (100, 40)))[1].tobytes() for n in range(5)]
PAINTED = PHOTOS.pop()
EVERY = range(4)


def box(n):
    return 10 + n, 5, 30 + 2 * n, 15


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def each(pattern, content, numbers=EVERY, spell=str):
    return {pattern.format(spell(NAMES[n])): content(n) for n in numbers}


def photos(pattern, numbers=EVERY):
    return each(pattern + ".jpg", PHOTOS.__getitem__, numbers)


def lines(pattern, numbers=EVERY):
    return "".join(pattern.format(NAMES[n]) + "\n" for n in numbers)


def yolo(n):
    left, top, right, bottom = box(n)
    return f"0 {(left + right) / 200} {(top + bottom) / 80} {(right - left) / 100} {(bottom - top) / 40}\n"


def voc(n, name="fly", head="", more="<difficult/>"):
    sides = "".join(f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), box(n), strict=True))
    return (
        f"<annotation>{head}<filename>{NAMES[n]}.jpg</filename><size><width>100</width><height>40</height>"
        f"</size><object><name>{name}</name>{more}<bndbox>{sides}</bndbox></object></annotation>"
    )


def coco(pattern, numbers=EVERY, spell=str, size=(100, 40)):
    images = [
        {"id": n, "file_name": pattern.format(spell(NAMES[n])), "width": size[0], "height": size[1]}
        for n in numbers
    ]
    boxes = [{"image_id": n, "category_id": 1, "bbox": [10 + n, 5, 20 + n, 10], "ignore": 0} for n in numbers]
    categories = [{"id": 0, "name": "_background_", "supercategory": None}, {"id": 1, "name": "fly"}]
    return {"images": images, "annotations": boxes, "categories": categories}


def labelme(n, shapes=None, folder=""):
    left, top, right, bottom = box(n)
    drawn = {"label": "fly", "points": [[right, top], [left, bottom]], "shape_type": "rectangle"}
    size = {"imageWidth": 100, "imageHeight": 40}
    return {"shapes": shapes or [drawn], "imagePath": f"{folder}{NAMES[n]}.jpg", "imageData": None} | size


FIRST, LAST = range(3), [3]
WHOLE = {
    "CVAT, Ultralytics YOLO": photos("images/train/{}")
    | each("labels/train/{}.txt", yolo)
    | {"train.txt": lines("data/images/train/{}.jpg")}
    | {"data.yaml": "names:\n  0: fly\npath: .\ntrain: train.txt"},
    "CVAT, YOLO 1.1": photos("obj_train_data/{}")
    | each("obj_train_data/{}.txt", yolo)
    | {"train.txt": lines("data/obj_train_data/{}.jpg"), "obj.names": "fly\n", "obj.data": "classes = 1"},
    "CVAT, COCO": photos("images/default/{}") | {"annotations/instances_default.json": coco("{}.jpg")},
    "CVAT, VOC": photos("JPEGImages/north/{}")
    | each("Annotations/north/{}.xml", voc)
    | each("SegmentationClass/north/{}.png", lambda n: PAINTED)
    | {"labelmap.txt": "fly:::", "ImageSets/Main/fly_default.txt": lines("north/{}  1", FIRST)}
    | {
        "ImageSets/Main/default.txt": lines("north/{}", FIRST),
        "ImageSets/Main/b.txt": lines("north/{}", LAST),
    },
    "Label Studio, YOLO": photos("images/{}")
    | each("labels/{}.txt", yolo, spell=quote)
    | {"classes.txt": "fly\n", "notes.json": {"categories": []}, "plot.jpg": PAINTED},
    "Label Studio, YOLO, with the user's own photos": photos("images/{}")
    | each("labels/0a1b2c3d-{}.txt", yolo, spell=lambda name: name.replace(" ", "_"))
    | {"classes.txt": "fly\n"},
    "Label Studio, COCO": photos("images/{}") | {"result.json": coco("images\\{}.jpg")},
    "Label Studio, COCO, with the server's paths": photos("images/{}")
    | {"result.json": coco("..\\..\\label-studio\\media\\upload\\4\\{}.jpg", size=(None, None))},
    "Label Studio, COCO, with local files": photos("images/{}")
    | {"result.json": coco("/data/local-files/?d=cards%5C{}.jpg", spell=quote)},
    "Label Studio, VOC": photos("images/{}") | each("Annotations/{}.xml", voc, spell=quote),
    "LabelMe": photos("{}") | each("{}.json", labelme) | {"labels.txt": "__ignore__\n_background_\nfly"},
    "LabelMe, with an output folder": photos("cards/{}")
    | each("painted/{}.jpg", lambda n: PAINTED)
    | each("out/{}.json", lambda n: labelme(n, folder="..\\cards\\")),
    "LabelMe, VOC": photos("JPEGImages/{}")
    | each("Annotations/{}.xml", voc)
    | each("AnnotationsVisualization/{}.jpg", lambda n: PAINTED),
    "LabelMe, COCO": photos("JPEGImages/{}")
    | each("Visualization/{}.jpg", lambda n: PAINTED)
    | {"annotations.json": coco("JPEGImages/{}.jpg")},
    "labelImg": photos("images/{}")
    | each("images/{}.dng", lambda n: b"raw")
    | each("labels/{}.txt", yolo)
    | {"labels/Classes.TXT": "fly"},
    "VOC, with previews under any name": photos("JPEGImages/{}")
    | each("Annotations/{}.xml", voc)
    | each("Annotations check/{}.jpg", lambda n: PAINTED),
    "two formats": photos("{}")
    | each("{}.xml", voc, FIRST)
    | each("{}.txt", yolo, [2, 3])
    | {"classes.txt": "fly", "README.txt": "4 photos of flies"},
    "unpacked on a Mac": photos("export/task/images/{}")
    | each("export/task/labels/{}.txt", yolo, spell=lambda name: unicodedata.normalize("NFD", name))
    | each("export/task/labels/._{}.txt", lambda n: b"\0\5")
    | {"export/task/classes.txt": "fly", "__MACOSX/export/._task": b"", ".DS_Store": b""},
}
APART = (
    photos("images/train/{}", FIRST)
    | photos("images/val/{}", LAST)
    | each("labels/train/{}.txt", yolo, FIRST)
    | each("labels/val/{}.txt", yolo, LAST)
)
SPLIT = {
    "CVAT project, COCO": photos("images/Train/{}", FIRST)
    | photos("images/Validation/{}", LAST)
    | {"annotations/instances_Train.json": coco("{}.jpg", FIRST)}
    | {"annotations/instances_Validation.json": coco("{}.jpg", LAST)},
    "CVAT project, YOLO 1.1": photos("obj_Train_data/{}", FIRST)
    | photos("obj_Validation_data/{}", LAST)
    | each("obj_Train_data/{}.txt", yolo, FIRST)
    | each("obj_Validation_data/{}.txt", yolo, LAST)
    | {"Train.txt": lines("data/obj_Train_data/{}.jpg", FIRST), "obj.names": "fly", "obj.data": ""}
    | {"Validation.txt": lines("data/obj_Validation_data/{}.jpg", LAST)},
    "CVAT project, Ultralytics YOLO": APART
    | {"north.txt": lines("data/images/train/{}.jpg", FIRST)}
    | {"Validation.txt": lines("data/images/val/{}.jpg", LAST)}
    | {"data.yaml": "names: {0: fly}\nnorth: north.txt\nValidation: Validation.txt"},
    "lists of one folder": photos("images/{}")
    | each("labels/{}.txt", yolo)
    | {
        "lists/a.txt": lines("/home/ana/set/images/{}.jpg", FIRST),
        "lists/b.txt": lines("images/{}.jpg", LAST),
    }
    | {"data.yaml": "names: [fly]\ntrain: lists/a.txt\nval: lists/b.txt"},
    "COCO files beside one folder": photos("images/{}")
    | {"train.json": coco("{}.jpg", FIRST), "val.json": coco("{}.jpg", LAST)},
    "paths of a Windows machine": APART
    | {"dataset.yaml": "train: C:\\a\\set\\images\\train\\\nval: C:\\a\\set\\images\\val\nnames: [fly]"},
    "a root on another machine": {f"pests/{name}": content for name, content in APART.items()}
    | {"data.yaml": "path: /content/datasets/pests\ntrain: images/train\nval: images/val\nnames: [fly]"},
    "a YAML with no splits, pasted from a page": APART
    | {"data.yaml": "names:\u00a0\n\u00a0\u00a0- fly\u00a0\n"},
}


def numbers(found):
    """Which photos these are, by their bytes, once their boxes are seen to be right."""
    which = [PHOTOS.index(photo.path.read_bytes()) for photo in found]
    for n, photo in zip(which, found, strict=True):
        np.testing.assert_allclose(photo.xyxy, [box(n)], atol=1e-4)
    return sorted(which)


@pytest.mark.parametrize("layout", [*WHOLE, *SPLIT])
def test_an_export_loads_as_it_comes(layout, tmp_path):
    dataset = load_dataset(put(tmp_path, (WHOLE | SPLIT)[layout]))
    assert (dataset.classes, numbers(dataset.photos("all"))) == (["fly"], [0, 1, 2, 3])
    assert dataset.split_here == (layout in WHOLE)
    assert layout in WHOLE or numbers(dataset.photos("val")) == [3]


@pytest.mark.parametrize("seed", range(8))
def test_photos_of_one_name_keep_their_own_labels(seed, tmp_path):
    rng, files = random.Random(seed), {"classes.txt": "fly"}
    suffix, content = rng.choice([("txt", yolo), ("xml", voc), ("json", labelme)])
    pictures, labels = rng.choice([("images", "labels"), ("JPEGImages", "Annotations"), ("all", "all")])
    for n, place in enumerate(rng.sample(["", "a/", "b/", "a/b/", "b/a/", "a/a/"], 4)):
        files |= {f"{pictures}/{place}1.jpg": PHOTOS[n], f"{labels}/{place}1.{suffix}": content(n)}
    assert numbers(load_dataset(put(tmp_path, files)).photos("all")) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"xml/a.xml": voc(0), "photos/a.jpg": PHOTOS[0], "painted/2/a.jpg": PAINTED},
            r"a\.xml fits both .*painted.2.a\.jpg and .*photos.a\.jpg",
        ),
        (
            {"a.txt": yolo(0), "a.jpg": PHOTOS[0], "a.png": PAINTED, "b.txt": "", "b.jpg": PAINTED},
            "fits both",
        ),
        ({"a.jpg": PAINTED, "images/a.jpg": PHOTOS[0], "set.json": coco("a.jpg", [0])}, "fits both"),
        (
            {"images/a.jpg": PHOTOS[0], "labels/a.txt": yolo(0), "labels/b.txt": yolo(1)},
            r"b\.txt has no photo",
        ),
        ({"a.jpg": PHOTOS[0], "a.json": labelme(0), "b.json": labelme(1)}, r"b\.json has no photo"),
        (
            {"images/x/a.jpg": PHOTOS[0], "labels/x/a.txt": yolo(0), "labels/y/a.txt": yolo(1)},
            r"x.a\.txt and .*y.a\.txt both label",
        ),
        (
            {"images/Train/a.jpg": PHOTOS[0], "annotations/instances_Validation.json": coco("a.jpg", [0])},
            r"a\.jpg is missing",
        ),
        ({"images/a.jpg": PHOTOS[0], "set.json": coco("{}/a.jpg", [0, 1])}, "both lead to"),
        ({"a.json": coco("a.jpg"), "b.json": coco("a.jpg")}, r"both a\.json and b\.json"),
        ({"images/a.jpg": PHOTOS[0], "annotations.xml": "<annotations/>"}, "CVAT's own format"),
        (
            {"images/a.jpg": b"", "data.yaml": "train: /x/images\nval: /x/valid/images"},
            "valid/images' is not found",
        ),
        ({"data.yaml": "names: " + "[" * 3000}, "nested too deeply"),
        ({"a.json": "[" * 100_000}, "repair the JSON"),
        ({"a.jpg": PHOTOS[0], "a.xml": '<?xml version="1.0" encoding="elvish"?><a/>'}, "unknown encoding"),
    ],
)
def test_nothing_is_guessed_or_passed_over(files, cause, tmp_path):
    with pytest.raises(PestwatchError, match=cause):
        load_dataset(put(tmp_path, files | {"classes.txt": "fly"}))


def test_every_mistake_is_listed_at_once(tmp_path):
    files = APART | {"classes.txt": "fly", "labels/train/stray.txt": yolo(0), "images/train/cut.jpg": b"\xff"}
    files[f"labels/train/{NAMES[0]}.txt"] = "3 .5 .5 .1 .1\n0 .5 .5 .1 .1\n0 .5 .5 .1"
    files[f"labels/val/{NAMES[3]}.txt"] = "0 2 2 2 2"
    with pytest.raises(PestwatchError, match="has 5 mistakes") as caught:
        load_dataset(put(tmp_path, files))
    causes = "stray.txt has no photo", "cut.jpg", "line 1: there is no class 3", "line 3: 4 num", "lie in 0-1"
    assert all(cause in line for cause, line in zip(causes, caught.value.details, strict=True))


@pytest.mark.parametrize("encoding", ["GB2312", "Shift_JIS", "UTF-16", "UTF-8"])
def test_xml_is_read_in_the_encoding_that_it_declares(encoding, tmp_path):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + voc(0, "粘虫\u00a0a".replace("\u00a0", "&#160;"))
    assert load_dataset(put(tmp_path, {"a.jpg": PHOTOS[0], "a.xml": text.encode(encoding)})).classes == [
        "粘虫 a"
    ]


def test_labelmes_shapes(tmp_path, caplog):
    def shape(kind, points, label="fly", **more):
        return {"label": label, "shape_type": kind, "points": points, "group_id": None, "flags": {}} | more

    shapes = [
        shape("circle", [[20, 20], [23, 24]]),
        shape("polygon", [[40, 5], [50, 5], [45, 10]], group_id=0),
        shape("polygon", [[55, 20], [60, 20], [58, 30]], group_id=0),
        shape("point", [[45, 7]], "head", group_id=0),
        shape("polygon", [[70, 5], [80, 5], [75, 10]]),
        shape("polygon", [[70, 25], [80, 25], [75, 30]]),
        shape("rectangle", [[0, 0], [9, 9]], "__ignore__"),
    ]
    files = {"a.jpg": PHOTOS[0], "a.json": labelme(0, shapes), "unseen.jpg": PHOTOS[1]}
    (photo,) = load_dataset(put(tmp_path, files)).photos("all")
    np.testing.assert_allclose(
        photo.xyxy, [[15, 15, 25, 25], [40, 5, 60, 30], [70, 5, 80, 10], [70, 25, 80, 30]]
    )
    np.testing.assert_allclose(photo.ignored, [[0, 0, 9, 9]])
    assert "left out: 1" in caplog.text
    with pytest.raises(PestwatchError, match=r"shapes\.0: a point has no area"):
        load_dataset(put(tmp_path, {"a.json": labelme(0, [shape("point", [[4, 4]])])}))


def test_a_box_that_was_turned_in_cvat(tmp_path):
    document = coco("a.jpg", [0])
    document["annotations"][0]["attributes"] = {"occluded": False, "rotation": 90}
    turned = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    for name, labels in (("a.json", document), ("a.xml", voc(0, more=turned))):
        (photo,) = load_dataset(put(tmp_path / name, {"a.jpg": PHOTOS[0], name: labels})).photos("all")
        np.testing.assert_allclose(photo.xyxy, [[15, 0, 25, 20]], atol=1e-4)
