import json

import numpy as np
import pytest
from PIL import ExifTags, Image
from shapes import blotches, shapes_set, write_photo, write_yaml, write_yolo

from pestwatch.edge.capture.photo import read_photo
from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.data.dataset import load_dataset

BLANK = np.zeros((40, 100, 3), np.uint8)


def yolo_photo(folder, text):
    write_yolo(folder / "valid", "a", BLANK, [])
    (folder / "valid/labels/a.txt").write_bytes(text.encode())
    return load_dataset(write_yaml(folder, train=None)).photos("val")[0]


def voc_xml(size=(100, 40), boxes=(("moth", 10, 5, 30, 15),)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2 in boxes
    )
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"
    )


def voc_photos(folder, *documents):
    for number, document in enumerate(documents):
        write_photo(folder / f"valid/{number}.jpg", BLANK)
        (folder / f"valid/{number}.xml").write_text(document)
    return load_dataset(folder).photos("val")


def coco_document(size=(100, 40), bbox=(10, 5, 20, 10), name="a.jpg"):
    return {
        "images": [{"id": 7, "file_name": name, "width": size[0], "height": size[1]}],
        "annotations": [{"id": 0, "image_id": 7, "category_id": 2, "bbox": bbox}],
        "categories": [
            {"id": 0, "name": "pests", "supercategory": "none"},
            {"id": 2, "name": "moth", "supercategory": "pests"},
            {"id": 1, "name": "wasp", "supercategory": "pests"},
        ],
    }


def turned_photo(path, orientation):
    """Stored 100x40, with a white patch at (10, 5, 30, 15)."""
    pixels = BLANK.copy()
    pixels[5:15, 10:30] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(parents=True)
    Image.fromarray(pixels).save(path, exif=exif, quality=100)
    return patch_of(path)


def patch_of(path):
    rows, columns = np.nonzero(read_photo(path)[..., 0] > 128)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_yolo_labels_are_in_the_upright_frame(tmp_path):
    assert turned_photo(tmp_path / "valid/images/a.jpg", 6) == [25, 10, 35, 30]
    (tmp_path / "valid/labels").mkdir()
    (tmp_path / "valid/labels/a.txt").write_text("0 0.75 0.2 0.25 0.2")
    photo = load_dataset(write_yaml(tmp_path, train=None)).photos("val")[0]
    assert (photo.width, photo.height) == (40, 100)
    np.testing.assert_allclose(photo.xyxy, [[25, 10, 35, 30]])


@pytest.mark.parametrize("orientation", [1, 5, 6, 7, 8])
@pytest.mark.parametrize("frame", ["stored", "upright"])
@pytest.mark.parametrize("layout", ["voc", "coco"])
def test_the_declared_size_tells_which_frame_was_labelled(layout, frame, orientation, tmp_path):
    shown = turned_photo(tmp_path / "valid/a.jpg", orientation)
    turned = frame == "upright" and orientation > 4
    size, (x1, y1, x2, y2) = ((40, 100), map(int, shown)) if turned else ((100, 40), (10, 5, 30, 15))
    if layout == "voc":
        (tmp_path / "valid/a.xml").write_text(voc_xml(size, [("moth", x1, y1, x2, y2)]))
    else:
        document = coco_document(size, (x1, y1, x2 - x1, y2 - y1))
        (tmp_path / "valid/_annotations.coco.json").write_text(json.dumps(document))
    np.testing.assert_allclose(load_dataset(tmp_path).photos("val")[0].xyxy, [shown], atol=1e-4)


def test_a_transposed_size_with_no_exif_is_refused(tmp_path):
    with pytest.raises(PestwatchError, match=r"0.xml declares 40x100, but 0.jpg is 100x40"):
        voc_photos(tmp_path, voc_xml((40, 100)))


def test_a_roboflow_download_is_found_from_anywhere(tmp_path, monkeypatch):
    shapes_set(tmp_path / "download", 2, 1)
    shapes_set(tmp_path, 3, 3)  # where the paths lead if taken literally
    write_yaml(tmp_path / "download", train="../train/images", val="../valid/images", test="../test/images")
    monkeypatch.chdir(tmp_path / "train")
    dataset = load_dataset("../download/data.yaml")
    assert {split: len(photos) for split, photos in dataset.splits.items()} == {"train": 2, "val": 1}


def test_ultralytics_layout_with_lists_and_a_stale_path(tmp_path):
    for split in ("train", "val"):
        write_photo(tmp_path / f"images/{split}/piège 1.jpg", BLANK)
        (tmp_path / f"labels/{split}").mkdir(parents=True)
        (tmp_path / f"labels/{split}/piège 1.txt").write_text("1 .5 .5 .2 .5")
    (tmp_path / "val.txt").write_text(".\\images\\val\\piège 1.jpg\r\n", "utf-8")
    (tmp_path / "set.yml").write_text(
        "\ufeffpath: /content/gone\ntrain: [images/train]\nval: val.txt\ntest:\nnames:\n  0: 007\n  1: no\n",
        "utf-8",
    )
    dataset = load_dataset(tmp_path / "set.yml")
    assert dataset.classes == ["007", "no"]
    assert [photo.labels for photo in dataset.photos("all")] == [("no",), ("no",)]


def test_boxes_and_polygons_mix(tmp_path):
    photo = yolo_photo(tmp_path, "0 0.2 0.25 0.2 0.25\n1 0.5 0.5 0.9 0.25 0.7 1.0\n")
    np.testing.assert_allclose(photo.xyxy, [[10, 5, 30, 15], [50, 10, 90, 40]])
    assert photo.labels == ("red", "blue")


def test_a_label_file_as_editors_save_it(tmp_path):
    photo = yolo_photo(tmp_path, "\ufeff1.0\t0.2  0.25 2e-1 0.25 \r\n\r\n1 0.2 0.25 0.2 0.25")
    np.testing.assert_allclose(photo.xyxy, [[10, 5, 30, 15]])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 .5 .5 .1 .1", "no class 2"),
        ("-1 .5 .5 .1 .1", "no class -1"),
        ("0.5 .5 .5 .1 .1", "no class 0.5"),
        ("0 .5 .5 .1", "4 numbers"),
        ("0 .5 .5 .1 .1 .93", "6 numbers"),
        ("0 50 20 10 10", "must lie in 0-1"),
        ("0 nan .5 .1 .1", "must lie in 0-1"),
        ("0 0,5 0,5 0,1 0,1", "with a point"),
        ("0 .5 .5 0 .1", "no width"),
        ("0 .5 .5 -.1 .1", "no width"),
        ("0 1.2 .5 .1 .1", "outside"),
    ],
)
def test_a_bad_label_names_its_file_and_line(line, cause, tmp_path):
    with pytest.raises(PestwatchError, match=rf"a\.txt, line 3: .*{cause}"):
        yolo_photo(tmp_path, f"0 .5 .5 .1 .1\n\n{line}\n")


def test_one_missing_label_file_is_a_negative_but_all_missing_is_a_mistake(tmp_path):
    data = shapes_set(tmp_path, 2, 2)
    (tmp_path / "valid/labels/0.txt").unlink()
    assert [len(photo.xyxy) for photo in load_dataset(data).photos("val")] == [0, 2]
    (tmp_path / "valid/labels/1.txt").unlink()
    with pytest.raises(PestwatchError, match=r"no photo in .*valid.images has labels"):
        load_dataset(data)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"nc": 3}, "nc is 3, but there are 2 names"),
        ({"names": {0: "a", 2: "b"}}, "gaps"),
        ({"names": ["a", " "]}, "class 1 has no name"),
        ({"names": ["a", "a"]}, "share a name"),
        ({"val": "vaild/images"}, "'vaild/images' is not found"),
        ({"val": "../vaild/images"}, "'../vaild/images' is not found"),
        ({"names": None}, "no class names"),
        ({"split": [1, 0, 1]}, "split.1: Input should be greater than 0"),
    ],
)
def test_a_bad_yaml_names_the_cause(fields, cause, tmp_path):
    with pytest.raises(PestwatchError, match=cause):
        load_dataset(shapes_set(tmp_path, 1, 1, **fields))


def test_voc_takes_decimals_and_keeps_an_empty_card(tmp_path):
    full, empty = voc_photos(tmp_path, voc_xml(boxes=[("moth", 48.5, 5, 60, 15)]), voc_xml(boxes=[]))
    np.testing.assert_allclose(full.xyxy, [[48.5, 5, 60, 15]])
    assert empty.xyxy.shape == (0, 4)


def test_one_class_spelled_two_ways_stays_one(tmp_path):
    spellings = (voc_xml(boxes=[(name, 1, 1, 9, 9)]) for name in ("noctu&#233;lle", " noctue&#769;lle "))
    voc_photos(tmp_path, *spellings)
    assert load_dataset(tmp_path).classes == ["noctuélle"]


def test_a_bad_voc_field_is_named(tmp_path):
    with pytest.raises(PestwatchError, match=r"0\.xml, object 1: <bndbox/ymin> is 'top'"):
        voc_photos(tmp_path, voc_xml(boxes=[("moth", 1, "top", 60, 15)]))
    with pytest.raises(PestwatchError, match=r"0\.xml: .*line 1"):
        voc_photos(tmp_path, voc_xml()[:-5])


def test_vocdevkit_layout(tmp_path):
    (tmp_path / "Annotations").mkdir()
    (tmp_path / "ImageSets/Main").mkdir(parents=True)
    for split, label in (("train", "wasp"), ("val", "moth")):
        write_photo(tmp_path / f"JPEGImages/{label}.jpg", BLANK)
        (tmp_path / f"Annotations/{label}.xml").write_text(voc_xml(boxes=[(label, 1, 1, 9, 9)]))
        (tmp_path / f"ImageSets/Main/{split}.txt").write_text(f"{label}\n")
    dataset = load_dataset(tmp_path)
    assert dataset.classes == ["moth", "wasp"]
    assert [photo.path.name for photo in dataset.photos("val")] == ["moth.jpg"]


def test_coco_layout_and_roboflows_parent_category(tmp_path):
    (tmp_path / "annotations").mkdir()
    for split in ("train2017", "val2017"):
        write_photo(tmp_path / split / "a.jpg", blotches(np.random.default_rng(0), (100, 40)))
        (tmp_path / f"annotations/instances_{split}.json").write_text(json.dumps(coco_document()))
    dataset = load_dataset(tmp_path)
    assert dataset.classes == ["wasp", "moth"]
    assert dataset.photos("val")[0].path == tmp_path / "val2017/a.jpg"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (coco_document(bbox=[1, 2, 3]), "annotations.0.bbox"),
        (coco_document(bbox=[90, 5, 50, 10]), "annotations.0: the box lies outside"),
        (coco_document(name="b.jpg"), "images.0: the photo b.jpg is missing"),
        (coco_document() | {"categories": []}, "category 2 is not listed"),
        ([], "should be COCO JSON"),
    ],
)
def test_a_bad_coco_entry_is_named(document, cause, tmp_path):
    write_photo(tmp_path / "a.jpg", BLANK)
    (tmp_path / "set.json").write_text(json.dumps(document))
    with pytest.raises(PestwatchError, match=cause):
        load_dataset(tmp_path / "set.json")


def test_crowds_and_difficult_objects_are_ignored_regions(tmp_path):
    hard = voc_xml(boxes=[("moth", 10, 5, 30, 15), ("moth", 50, 0, 90, 40)])
    hard = "<difficult>1</difficult></object>".join(hard.rsplit("</object>", 1))
    document = coco_document()
    document["annotations"].append({"image_id": 7, "category_id": 2, "bbox": [50, 0, 40, 40], "iscrowd": 1})
    write_photo(tmp_path / "coco/valid/a.jpg", BLANK)
    (tmp_path / "coco/valid/_annotations.coco.json").write_text(json.dumps(document))
    for photo in (*voc_photos(tmp_path / "voc", hard), *load_dataset(tmp_path / "coco").photos("val")):
        np.testing.assert_allclose(photo.xyxy, [[10, 5, 30, 15]])
        np.testing.assert_allclose(photo.ignored, [[50, 0, 90, 40]])
        found = np.float32([[60, 10, 70, 20], [44, 10, 54, 20], [46, 10, 56, 20]])
        assert photo.excuses(found, ["moth"] * 3).tolist() == [True, False, True]


def test_a_yaml_names_the_classes_to_ignore_and_those_that_are_all_boxed(tmp_path):
    everything = load_dataset(shapes_set(tmp_path, 1, 1)).photos("val")[0]
    dataset = load_dataset(write_yaml(tmp_path, ignore=["red"], only_boxed=["blue"]))
    (photo,) = dataset.photos("val")
    assert (dataset.classes, photo.labels) == (["blue"], ("blue",))
    np.testing.assert_array_equal([*photo.ignored, *photo.xyxy], everything.xyxy)
    assert photo.exhaustive(["insect", "blue"]).tolist() == [False, True]
    assert photo.excuses(photo.xyxy.repeat(2, 0), ["insect", "blue"]).tolist() == [True, False]
    assert everything.exhaustive(["insect", "blue"]).all()
    with pytest.raises(PestwatchError, match="no class 'green'; use one of: red, blue"):
        load_dataset(write_yaml(tmp_path, only_boxed=["green"]))
