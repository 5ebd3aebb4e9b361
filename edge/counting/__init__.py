"""Counters that turn detections into what a grower acts on: catches, visits and numbers present."""
