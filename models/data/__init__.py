"""Labelled photos: reading YOLO, COCO, VOC and LabelMe sets, splitting them and describing them."""
