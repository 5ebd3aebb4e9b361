"""Labelled photos: reading YOLO, COCO and VOC sets, splitting them and describing them."""
